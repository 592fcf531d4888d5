"""Taking back a thread's waiting calls, so that nobody can approve them any more."""

from dataclasses import replace

from langgraph.types import Interrupt

from thinkact.journal.contract import NO_RUN, Decider, LoggedDecision, holding
from thinkact.journal.decision_log import log_under_lock
from thinkact.journal.requests import NewRequest
from thinkact.journal.saver import Journal
from thinkact.runs.interrupts import withdraw_questions
from thinkact.runs.result import Result, find_result
from thinkact.tool_calls.decisions import logged
from thinkact.tool_calls.results import TEXTS, result_for

_WITHDRAW = {"type": "withdraw"}
_STOP_SECONDS = 5
"""How long a cancelled run may take to let go of its thread."""


def withdrawals(thread: str, result: Result, decider: Decider) -> list[LoggedDecision]:
    """What a new message does to the calls that wait. It settles no unknown outcome."""
    questions = (q for q in result.questions if q.value["reason"] != "unknown_outcome")
    return [logged(thread, question, _WITHDRAW, decider) for question in questions]


def withdraw(journal: Journal, thread: str, decider: Decider) -> None:
    """End a paused run as cancelled. A call that may have taken effect still has to be settled."""
    with holding(journal.locks, thread, _STOP_SECONDS):
        result = find_result(journal, thread, with_interrupts=True)
        questions = _withdrawable(journal, result) if result else []
        # First, since it turns away a decision that was checked before the thread was locked.
        withdrawn = [logged(thread, question, _WITHDRAW, decider) for question in questions]
        log_under_lock(journal.writer, thread, withdrawn)
        for entry in journal.ledger.not_begun(thread):
            answer = result_for(entry, "rejected", TEXTS["withdrawn"])
            # In no run, so that a later one may ask for the same call.
            journal.ledger.record(replace(entry, status="rejected", run=NO_RUN, result=answer))
        if result and questions:
            if saved := journal.get_tuple({"configurable": {"thread_id": thread}}):
                withdraw_questions(journal, saved, result.messages)
                journal.threads.set_interrupts(thread, 0)
            _end_as_cancelled(journal, thread)


def _withdrawable(journal: Journal, result: Result) -> list[Interrupt]:
    unknown = {entry.call_id for entry in journal.ledger.unknown(result.thread or "")}
    return [question for question in result.questions if question.value["call_id"] not in unknown]


def _end_as_cancelled(journal: Journal, thread: str) -> None:
    """A thread's status comes from its latest request, so the cancel is stored as one."""
    result = find_result(journal, thread)
    journal.requests.add(NewRequest(thread, {}))
    outcome = {"is_cancelled": True, "checkpoint": result and result.checkpoint}
    for request in journal.requests.open_in(thread):
        journal.requests.end(request, outcome)
