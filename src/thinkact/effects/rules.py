"""Whether a call would repeat an earlier one. The model can make the same call under a new id."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.messages.tool import ToolCall

from thinkact.effects.calls import outcome_of
from thinkact.effects.marks import NESTED, STAMP, ending_of, mark_of
from thinkact.effects.observations import about
from thinkact.effects.questions import Reason, fingerprint
from thinkact.effects.run import Run
from thinkact.journal.contract import Effect, Status

_ACTED = ("success", "unknown")


@dataclass(frozen=True)
class Verdict:
    answer: Any = None
    """Given to the model in place of running the call."""
    ask: Reason | None = None
    unsettled: list[Effect] = field(default_factory=list)


def run_of(messages: Sequence[BaseMessage]) -> str:
    """A run is named after the user's message that started it."""
    for message in reversed(messages):
        if isinstance(message, HumanMessage):
            return message.id or ""
        if stamp := message.response_metadata.get(STAMP):
            return str(stamp["run"])
    return ""


def judge(effect: Effect, run: Run, messages: Sequence[BaseMessage], is_gated: bool) -> Verdict:
    statuses: list[Status] = [] if effect.kind == "read" else ["started"]
    if effect.kind == "write" or is_gated:
        statuses += ["succeeded", "rejected", "failed"]
    found = run.ledger.alike(run.thread, effect.performs, statuses) if statuses else []
    others = [each for each in found if not _is_same(each, effect)]
    if effect.status in ("new", "waiting") and (answer := _already_refused(effect, others)):
        return Verdict(answer)
    twins = [each for each in others if each.performs == effect.performs]
    if effect.is_repeatable:
        if effect.kind == "idempotent":
            effect.key = _inherited_key(effect, twins, run) or effect.key
        return Verdict()
    calls = calls_of_step(messages)
    own = next((call for call in calls if call["id"] == effect.call_id), None)
    if effect.kind == "write" and own and effect.asked == effect.performs:
        first = next(c for c in calls if (c["name"], c["args"]) == (own["name"], own["args"]))
        if first is not own:
            text = f"Not run: it is the same as the call {first['id']}."
            return Verdict(about(effect, "skipped", text))
    # The same call with other arguments: a middleware, or an edit of the state, changed them.
    versions = [
        e for e in run.ledger.of_call(run.thread, effect.call_id) if e.asked != effect.asked
    ]
    unsettled = [each for each in (*twins, *versions) if each.is_unknown]
    if effect.kind != "write":
        unsettled = [each for each in unsettled if each.call_id not in run.accounted_for]
    if unsettled:
        return Verdict(ask="unknown_outcome", unsettled=unsettled)
    is_rewritten = own is not None and fingerprint(own["name"], own["args"]) != effect.asked
    is_resumed = effect.call_id not in run.accounted_for
    if is_rewritten and is_resumed and any(each.may_have_happened for each in versions):
        return Verdict(ask="repeat")
    if effect.kind == "undeclared":
        return _judge_copy(effect, run)
    done = [each for each in twins if each.may_have_happened]
    return _judge_repeat(effect, done, messages) if done else Verdict()


def was_used_in_earlier_round(tools: set[str], messages: Sequence[BaseMessage]) -> bool:
    """Before this retry or revised plan. A reworded mail has other arguments, and is a repeat."""
    now, succeeded = None, set()
    for message in reversed(messages):
        if isinstance(message, HumanMessage):
            break
        if isinstance(message, ToolMessage):
            if tools & _may_have_acted(message):
                succeeded.add(message.tool_call_id)
        elif calls := getattr(message, "tool_calls", None):
            own = mark_of(message).get("round")
            if not (now := now or own):
                break
            if own != now and any(call["id"] in succeeded for call in calls):
                return True
    return False


def _may_have_acted(result: ToolMessage) -> set[str | None]:
    """The names of such tools, those of a nested agent included."""
    nested = result.response_metadata.get(NESTED)
    names = {result.name} if nested or outcome_of(result) in _ACTED else set()
    due = list(nested["calls"]) if nested else []
    for call in due:
        names |= {call["tool"]} if call["status"] in _ACTED else set()
        due += call.get("calls", ())
    return names


def _inherited_key(effect: Effect, twins: list[Effect], run: Run) -> str | None:
    """The key of this call before a fork, or of a try that was lost and not made good since."""
    for copy in run.ledger.in_forks(run.thread, effect.call_id, effect.asked):
        if copy.performs == effect.performs and copy.key:
            return copy.key
    lost = [e.key for e in twins if e.status == "started" and e.call_id not in run.accounted_for]
    if not lost:
        return None
    made_good = {each.key for each in run.ledger.alike(run.thread, effect.performs, ["succeeded"])}
    return next((key for key in lost if key not in made_good), None)


def _judge_copy(effect: Effect, run: Run) -> Verdict:
    """An undeclared tool may be called twice, but a fork does not make one call a second time."""
    copies = run.ledger.in_forks(run.thread, effect.call_id, effect.asked)
    if not copies:
        return Verdict()
    if copies[-1].result and effect.asked == effect.performs:
        return Verdict(copies[-1].result)
    return Verdict(ask="repeat")


def _is_same(one: Effect, other: Effect) -> bool:
    return (one.thread, one.call_id, one.asked) == (other.thread, other.call_id, other.asked)


def _already_refused(effect: Effect, others: list[Effect]) -> ToolMessage | None:
    for other in others:
        if (other.thread, other.run) != (effect.thread, effect.run):
            continue
        if other.status == "rejected":
            text = "Not run: the user has already rejected this call. Do not make it again."
            return about(effect, "rejected", text)
        if other.asked == effect.asked != other.performs:
            text = "Not run: the user replaced this call with an edited one. Do not make it again."
            return about(effect, "rejected", text)
    return None


def calls_of_step(messages: Sequence[BaseMessage]) -> list[ToolCall]:
    return next((each.tool_calls for each in reversed(messages) if isinstance(each, AIMessage)), [])


def _judge_repeat(effect: Effect, done: list[Effect], messages: Sequence[BaseMessage]) -> Verdict:
    seen: set[str] = set()
    answered: set[str] = set()
    for message in messages:
        if isinstance(message, ToolMessage):
            seen.add(message.tool_call_id)
        elif ending_of(message) == "answered":
            answered |= seen
    if any(
        (each.thread, each.run, each.status) == (effect.thread, effect.run, "succeeded")
        and each.call_id in seen
        for each in done
    ):
        text = "This call has already succeeded in this run, and was not run again. It is done."
        return Verdict(about(effect, "skipped", text))
    # Once a turn has been answered, asking for the same thing again is the user's own word.
    # Not so after a turn that broke off, nor on another branch of the thread's history.
    if all(each.call_id in answered and each.run != effect.run for each in done):
        return Verdict()
    return Verdict(ask="repeat")
