"""Deciding on the calls in a user's Inbox, whichever threads they are in."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from thinkact.journal.decision_log import DecisionLog
from thinkact.runs.errors import Conflict, RefusedDecision
from thinkact.runs.user_threads import Decisions, UserThreads
from thinkact.runs.waiting import WaitingThread
from thinkact.tool_calls.decisions import fingerprint

_Call = tuple[WaitingThread, dict[str, Any]]


def decide_in_inbox(
    threads: UserThreads, decisions: Decisions, user: str | None = None, thread: str | None = None
) -> None:
    """Accept all of the decisions, or none. A key is the id of a call or of its question.

    `user` and `thread` narrow down where the calls are looked for.
    """
    threads.check_is_approver()
    if threads.was_accepted("inbox", user, thread, decisions):
        return
    by_key: dict[str, list[_Call]] = defaultdict(list)
    # With an approver's own, so that deciding on one of them is refused for what it is.
    for waiting in threads.waiting.find(
        threads.journal, None if threads.approvers else threads.user
    ):
        if user in (None, waiting.user) and thread in (None, waiting.thread):
            for call in waiting.calls:
                for key in {call["call_id"], call["question"]}:
                    by_key[key].append((waiting, call))
    by_thread: dict[tuple[str | None, str], dict[str, dict[str, Any]]] = defaultdict(dict)
    for key, decision in decisions.items():
        waiting, call = _only_match(threads, key, decision, by_key[key])
        if not ("question" in decision or key == call["question"]):
            _check_no_namesake_was_settled(threads, waiting, call, in_any_thread=not thread)
        of_thread = by_thread[waiting.user, waiting.thread]
        if call["question"] in of_thread:
            call_id = call["call_id"]
            raise RefusedDecision(f"There are two decisions on the call {call_id}.", call_id)
        of_thread[call["question"]] = decision
    threads.decide_in(by_thread, asked=("inbox", user, thread, decisions))


def _only_match(
    threads: UserThreads, key: str, decision: Mapping[str, Any], found: list[_Call]
) -> _Call:
    found = [pair for pair in found if decision.get("question") in (None, pair[1]["question"])]
    if not found:
        raise Conflict(f"The call {key} is not waiting for this decision.")
    offered = [pair for pair in found if threads.may_decide_for(pair[0].user)]
    if len(offered) > 1:
        raise Conflict(
            f"Calls with the id {key} wait in {len(offered)} threads. Name it by its `question`, "
            "or add ?user=...&thread=... to the address."
        )
    return (offered or found)[0]


def _check_no_namesake_was_settled(
    threads: UserThreads, waiting: WaitingThread, call: dict[str, Any], *, in_any_thread: bool
) -> None:
    """The user may have read another call of this id, which has left the Inbox since."""
    content = fingerprint(call["tool"], call["arguments"])
    readable = "" if threads.approvers else threads.prefix
    for earlier in DecisionLog(threads.journal.database).with_call_id(call["call_id"]):
        is_in_thread = earlier.thread == waiting.info.name
        # After an edit, a call may wait again with its new arguments, as for an unknown outcome.
        was_edited = is_in_thread and earlier.type == "edit" and call["reason"] != "approval"
        is_other_call = earlier.fingerprint != content and not was_edited
        could_be_read = is_in_thread or (in_any_thread and earlier.thread.startswith(readable))
        is_known = earlier.by == threads.user and earlier.type != "withdraw"
        if is_other_call and could_be_read and not is_known:
            raise Conflict(
                f"Another call with the id {call['call_id']} has been settled, and this one has "
                "other arguments. Read it, and name it by its `question`."
            )
