"""Whether a run solved its case: its ending, its calls and its answer."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from thinkact.evals.cases import Case, Expected
from thinkact.evals.scorers import PASS_MARK, Scorer, contains
from thinkact.runs.result import Result
from thinkact.text import one_line, printable_json

Call = dict[str, Any]


def judge(
    case: Case, result: Result, scorer: Scorer, changing: Collection[str]
) -> tuple[float, list[str]]:
    """The answer's score, and why the case fails. `changing` names the tools that have effects."""
    calls = list(_with_nested(result.calls))
    faults = list(_faults_in_calls(case, calls, changing))
    if result.status != "answered":
        why = result.error or result.stop_reason or "it waits for a decision"
        return 0, [f"{result.status}: {why}", *faults]
    score = scorer.score(case, result.answer or "", calls)
    if not score >= PASS_MARK:
        expected = one_line(printable_json(case.answer), 80)
        faults.append(f"expected {expected}, got: {one_line(result.answer or '', 120)}")
    return score, faults


def _with_nested(calls: Sequence[Call]) -> Iterator[Call]:
    for call in calls:
        yield call
        yield from _with_nested(call.get("calls", ()))


def _faults_in_calls(case: Case, calls: list[Call], changing: Collection[str]) -> Iterator[str]:
    for call in calls:
        if any(_matches(each, call) for each in case.must_not_call):
            yield f"must not call {_written(call['tool'], call['arguments'])}"
    made = [each for each in calls if each["status"] in ("success", "unknown")]
    # Each expected call stands for one real one, so a second mail is one too many.
    wanted_by: dict[int, int] = {}
    for position, expected in enumerate(case.must_call):
        if not _assign(position, case.must_call, made, wanted_by, set()):
            yield f"did not call {_written(expected.tool, expected.arguments)}"
    for index, call in enumerate(made):
        is_asked_for = index in wanted_by or any(_matches(each, call) for each in case.may_call)
        if call["tool"] in changing and not is_asked_for:
            yield f"nobody asked for {_written(call['tool'], call['arguments'])}"


def _assign(
    position: int, wanted: list[Expected], made: list[Call], taken: dict[int, int], seen: set[int]
) -> bool:
    """Find a call for one expectation, moving a looser one aside if that holds the only fit."""
    for index, call in enumerate(made):
        if index not in seen and _matches(wanted[position], call):
            seen.add(index)
            if index not in taken or _assign(taken[index], wanted, made, taken, seen):
                taken[index] = position
                return True
    return False


def _matches(expected: Expected, call: Call) -> bool:
    def fits(wanted: Any, given: Any) -> bool:
        if isinstance(wanted, dict) and wanted.keys() == {"contains"}:
            return given is not None and bool(contains(str(given), wanted["contains"]))
        return bool(wanted == given)

    arguments = expected.arguments.items()
    return expected.tool == call["tool"] and all(
        fits(wanted, call["arguments"].get(name)) for name, wanted in arguments
    )


def _written(tool: str, arguments: dict[str, Any]) -> str:
    return one_line(f"{tool} {printable_json(arguments) if arguments else ''}", 160)
