"""A request's condition. The model takes it apart, and the program tests it on the data."""

import operator
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from decimal import Decimal

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.messages.tool import ToolCall

from thinkact.artifacts import Cell, Table, cell_text
from thinkact.flow import Flow
from thinkact.metadata import CONDITION
from thinkact.models.tool_calling.caller import ModelCaller
from thinkact.models.tool_calling.grammar import exact_object
from thinkact.models.tool_calling.guided import keywords
from thinkact.models.tool_calling.guided.available_tools import available_reads
from thinkact.models.tool_calling.guided.destinations import still_to_write
from thinkact.models.tool_calling.guided.exchanges import Exchange
from thinkact.models.tool_calling.guided.grounding import as_number, numbers_in
from thinkact.models.tool_calling.guided.job import Job
from thinkact.models.tool_calling.guided.prompting import ask_json, prompt
from thinkact.models.tool_calling.guided.queries import ask_query
from thinkact.models.tool_calling.guided.tool_choice import choose
from thinkact.models.tool_calling.guided.transcript import choosing_turns

_COMPARISONS: dict[str, tuple[str, Callable[[Decimal, Decimal], bool]]] = {
    "<": ("less than", operator.lt),
    "<=": ("at most", operator.le),
    ">": ("more than", operator.gt),
    ">=": ("at least", operator.ge),
    "=": ("equal to", operator.eq),
}
_COUNTS = re.compile(r"(?i)SELECT\s+COUNT\(")
_TEST = r"x (<|<=|>|>=|=) (-?[0-9]{1,15}(?:\.[0-9]{1,9})?)"


@dataclass(frozen=True)
class Verdict:
    is_met: bool | None
    """None if it could not be tested."""
    reason: str
    passing_rows: list[int] | None = None
    """The positions of the rows that meet it, where several were tested."""


_UNTESTED = Verdict(None, "I found no value to test it with")


@dataclass
class Condition:
    text: str
    """As the request words it."""
    question: str
    """Asks for the quantity alone. A query that held the limit would count what passes it."""
    comparison: str | None = None
    limit: str = ""
    verdict: Verdict | None = None
    tested_call: str | None = None
    """The id of the call whose result gave the verdict."""

    def keep_with(self, message: AIMessage) -> None:
        CONDITION.set(message, asdict(self))

    def judge(self, table: Table) -> Verdict:
        if self.comparison:
            if table.unknown_value:
                return Verdict(None, f"the data has no {table.unknown_value}")
            return self._compare(table.rows, self.comparison) if table.is_whole else _UNTESTED
        cells = [cell for row in table.rows for cell in row]
        if keywords.compares(self.text) and cells not in ([], [True], [False]):
            return _UNTESTED  # The query gave the values, and left the comparing undone.
        reason = "the data shows it" if any(cells) else "the data does not show it"
        return Verdict(any(cells) != keywords.is_negated(self.text), reason)

    def _compare(self, rows: list[list[Cell]], comparison: str) -> Verdict:
        """With several rows, any one may meet it."""
        columns = ([as_number(cell_text(c)) for c in cells] for cells in zip(*rows, strict=True))
        numeric = [column for column in columns if any(value is not None for value in column)]
        if not numeric:
            return _UNTESTED
        # Names and ids come before the quantity.
        values = {row: value for row, value in enumerate(numeric[-1]) if value is not None}
        words, compare = _COMPARISONS[comparison]
        is_negated = keywords.is_negated(self.text)
        if passing := [row for row in values if compare(values[row], Decimal(self.limit))]:
            return Verdict(not is_negated, f"{values[passing[0]]} is {words} {self.limit}", passing)
        first, *others = values.values()
        subject = f"none of {len(values)} values is" if others else f"{first} is not"
        return Verdict(is_negated, f"{subject} {words} {self.limit}")

    def counting_read(self, job: Job) -> Exchange | None:
        """The read that gave the verdict, if it only counted records to see that there are any."""
        if keywords.compares(self.text) or numbers_in(self.text):
            return None
        tested = (done for done in job.reads if done.call["id"] == self.tested_call)
        return next((done for done in tested if _COUNTS.search(str(done.call["args"]))), None)

    def branch(self, job: Job) -> Job | None:
        """The job with only the part of its request that the verdict leaves, and only its rows."""
        if not self.verdict or self.verdict.is_met is None:
            return None
        then, otherwise = keywords.branches(job.request.text)
        if not self.verdict.is_met:
            other = job.with_request(otherwise)
            return other if other.writes or still_to_write(other) else None
        job = job.with_request(then)
        if (count := self.counting_read(job)) and count is not job.reads[-1]:
            return job.with_rows(count.call["id"] or "", [])  # The records have been read since.
        rows = self.verdict.passing_rows
        return job.with_rows(self.tested_call, rows) if rows and self.tested_call else job


def condition_of(job: Job, caller: ModelCaller) -> Flow[Condition | None]:
    """The condition on the request's writes. The model is asked about it only once."""
    for message in reversed(job.since):
        if stored := CONDITION.get(message):
            verdict = stored["verdict"] and Verdict(**stored["verdict"])
            return replace(Condition(**stored), verdict=verdict)
    request, _ = keywords.branches(job.request.text)
    clause = keywords.condition_in(request)
    if not (clause and job.write_tools and job.read_tools) or job.writes:
        return None
    # Where the limit is the request's only number, the question can be kept from holding it.
    words = r'[^"0-9?？]' if len(numbers_in(request)) < 2 else r'[^"?？]'
    schema = exact_object(
        test={"type": "string", "pattern": f"^({_TEST.replace('?:', '')}|none)$"},
        question={"type": "string", "pattern": f"^{words}{{1,150}}[?？]$"},
    )
    asked = prompt("condition_of", request=request, condition=clause)
    messages = [SystemMessage(prompt("condition")), HumanMessage(asked)]
    _, fields = yield from ask_json(job, caller, messages, schema)
    if test := re.fullmatch(_TEST, str(fields.get("test"))):
        return Condition(clause, str(fields.get("question")), test[1], test[2])
    question = "find_truth" if keywords.compares(clause) else "find_records"
    return Condition(clause, prompt(question, condition=clause))


def settle(job: Job, caller: ModelCaller, condition: Condition) -> Flow[list[ToolCall]]:
    """The next reads for the condition, or none once its verdict is set."""
    turns = [*job.earlier, HumanMessage(condition.question), *job.since]
    is_begun = any(map(CONDITION.get, job.since))
    last = job.reads[-1] if is_begun and job.reads else None
    if last and not last.has_failed:
        table = last.table or (yield from _value_in_text(job, caller, condition, turns))
        condition.verdict, condition.tested_call = condition.judge(table), last.call["id"]
        return []
    turns += [HumanMessage(prompt("retry"))] if last else []
    tools = [tool for tool in available_reads(job) if job.language_of(tool.name) != "arithmetic"]
    choice = yield from choose(job, caller, turns, tools, may_answer=bool(last))
    if choice.tool and (
        query := (yield from ask_query(job, caller, choice.tool, condition.question))
    ):
        return [query]
    if not choice.calls:
        condition.verdict = _UNTESTED
    return choice.calls


def _value_in_text(
    job: Job, caller: ModelCaller, condition: Condition, turns: list[BaseMessage]
) -> Flow[Table]:
    """The model picks the number to compare. A condition with no number it must judge itself."""
    if condition.comparison:
        numbers: list[Cell] = [str(number) for number in numbers_in(job.reads[-1].result.text)]
        if len(numbers) < 2:
            return Table(["answer"], [numbers])
        asked, form = condition.question, exact_object(answer={"enum": numbers})
    else:
        asked = prompt("is_it_so", condition=condition.text)
        form = exact_object(answer={"type": "boolean"})
    _, fields = yield from ask_json(
        job, caller, choosing_turns(job, [*turns, HumanMessage(asked)]), form
    )
    return Table(["answer"], [[fields.get("answer")]])
