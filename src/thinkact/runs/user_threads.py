"""What one user of a server can do: in their own threads, and as an approver."""

from collections.abc import AsyncIterator, Collection, Mapping
from typing import Any

from thinkact.context import with_context
from thinkact.errors import ThreadBusy
from thinkact.graph import limits_of
from thinkact.journal.contract import Decider, holding
from thinkact.journal.decision_log import DecisionLog, NewDecisions, log_under_lock
from thinkact.journal.requests import NewRequest, Request
from thinkact.journal.retries import Attempt
from thinkact.message_size import check_messages
from thinkact.runs.answers import answers_to
from thinkact.runs.audit import decision_json
from thinkact.runs.errors import Conflict, NotFound
from thinkact.runs.events import Event, follow
from thinkact.runs.fork import fork
from thinkact.runs.history import checkpoint_with, positions_of, state_json
from thinkact.runs.new_run import work_of
from thinkact.runs.ordering import waiting_for
from thinkact.runs.progress import ThreadState, read_thread_state
from thinkact.runs.result import Result
from thinkact.runs.runner import new_thread_id
from thinkact.runs.searching import search
from thinkact.runs.traces import read_trace
from thinkact.runs.unreported_calls import InnerCalls, unreported_calls
from thinkact.runs.uploads.agents import agent_for, forget_deleted_files
from thinkact.runs.user_requests import UserRequests, digest
from thinkact.runs.waiting import WaitingThread
from thinkact.runs.withdrawing import withdraw, withdrawals
from thinkact.tool_calls.decisions import logged
from thinkact.trace.spans import Span

Decisions = Mapping[str, dict[str, Any]]
"""A key is the id of a call or of its question."""


class UserThreads(UserRequests):
    """Methods that begin work store a request for a worker, and return its thread's id."""

    def find(self, thread: str) -> ThreadState | None:
        if state := read_thread_state(self.journal, self.prefix + thread):
            state.result.thread = thread
        return state

    def get(self, thread: str) -> ThreadState:
        if state := self.find(thread):
            return state
        raise NotFound(f"There is no thread {thread!r}.")

    def search(
        self, limit: int, cursor: str | None = None, words: str = "", status: str | None = None
    ) -> tuple[list[dict[str, Any]], str | None]:
        """List threads, newest first, with the next page's cursor. A page can be short."""
        return search(self.journal, self.prefix, limit, cursor, words, status)

    def follow(self, thread: str, after: str) -> AsyncIterator[Event]:
        return follow(self.journal, self.prefix + thread, after)

    def trace(self, result: Result) -> list[Span]:
        return read_trace(self.journal, f"{self.prefix}{result.thread}", result.messages)

    def state_at(self, result: Result, position: int) -> dict[str, Any]:
        positions, name = positions_of(result.messages), f"{self.prefix}{result.thread}"
        if position >= len(positions) or not result.checkpoint:
            raise NotFound(f"The thread has no step {position}.")
        checkpoint = checkpoint_with(self.journal, name, result.checkpoint, positions[position][-1])
        return {"step": position, **state_json(checkpoint, result.messages)}

    def effects(self, thread: str) -> list[dict[str, Any]]:
        """What the thread and its forks did, or may have done, to the world."""
        entries = self.journal.ledger.happened(self.prefix + thread)
        effects = [entry.summary() for entry in entries if entry.was_run]
        for effect in effects:
            effect["thread"] = effect["thread"] and effect["thread"].removeprefix(self.prefix)
        return effects

    def unreported_calls(self, result: Result) -> InnerCalls:
        return unreported_calls(self.journal, f"{self.prefix}{result.thread}", result.messages)

    def relatives(self, thread: str) -> dict[str, bool]:
        """The other threads of its family of forks, and whether each is the one it came from."""
        return {
            name.removeprefix(self.prefix): is_origin
            for name, is_origin in self.journal.listing.kin(self.prefix + thread)
            if name.startswith(self.prefix)
        }

    def inbox(self) -> list[WaitingThread]:
        """The threads whose calls wait for this user's decision, newest first."""
        if self.approvers and not self.is_approver:
            return []
        found = self.waiting.find(self.journal, None if self.approvers else self.user)
        return [waiting for waiting in found if self.may_decide_for(waiting.user)]

    def count_waiting(self) -> int:
        return sum(len(waiting.calls) for waiting in self.inbox())

    def decisions(self, thread: str) -> list[dict[str, Any]]:
        """Who decided what in the thread, oldest first."""
        log = self._decision_log.of_thread(self.prefix + thread)
        return [{"call_id": one.call_id, "tool": one.tool, **decision_json(one)} for one in log]

    def start(
        self,
        thread: str | None,
        messages: list[dict[str, Any]],
        rejects: Collection[str] | None = None,
        context: Any = None,
    ) -> str:
        """Accept a run. Each message has a role and content, and may have an id.

        It rejects the calls that wait now, unless `rejects` lacks the id of one. Then it is queued.
        """
        work = work_of(messages, self.agent, context)
        fingerprint = digest("start", thread, messages, *([context] if context else []))
        if earlier := self._already_accepted(fingerprint):
            return earlier
        if not thread:
            return self._accept(new_thread_id(), work, fingerprint)
        name, decisions = self.prefix + thread, None
        latest = self._decision_log.latest(name)
        if state := self.find(thread):
            work["rejects"] = waiting_for(state.result, rejects)
            if work["rejects"] and work["rejects"] == waiting_for(state.result):
                decisions = NewDecisions(withdrawals(name, state.result, self._decider()), latest)
        return self._accept(thread, work, fingerprint, decisions=decisions)

    def start_or_join(
        self, messages: list[dict[str, Any]], attempt: Attempt, context: Any = None
    ) -> Request:
        """Accept a run on a new thread, unless `attempt` is another try at an earlier one."""
        new = self._new_request(new_thread_id(), work_of(messages, self.agent, context))
        return self._add(new, attempt.fingerprint, attempt)

    def decide(self, thread: str, decisions: Decisions) -> str:
        """Accept all of the decisions, or none.

        A decision that names a question, as its key or in `question`, is for that one alone.
        """
        if not self.was_accepted("decide", thread, decisions):
            self.decide_in({(self.user, thread): decisions}, asked=("decide", thread, decisions))
        return thread

    def decide_in(
        self, by_thread: Mapping[tuple[str | None, str], Decisions], asked: tuple[object, ...]
    ) -> None:
        """Accept decisions by user and thread. Every decision that a server takes passes here.

        `asked` is the request, to tell a retry under the same idempotency key by.
        """
        for owner, _ in by_thread:
            self.check_may_decide_for(owner)
        decider = self._decider()
        new = [
            self.of_user(owner)._request_to_decide(thread, decisions, decider)
            for (owner, thread), decisions in by_thread.items()
        ]
        self._accept_all(new, digest(*asked))

    def resume(self, thread: str) -> str:
        fingerprint = digest("resume", thread)
        if earlier := self._already_accepted(fingerprint):
            return earlier
        result = self.get(thread).result
        if result.status == "running" or result.answer is not None or not result.checkpoint:
            raise Conflict(f"The thread {thread!r} has no run that was broken off.")
        return self._accept(thread, {"run": result.usage.run}, fingerprint, acts_on=result)

    def fork(self, source: str, target: str | None, at: int | None, **edit: Any) -> str:
        fingerprint = digest("fork", source, target, at, edit)
        if earlier := self._already_accepted(fingerprint):
            return earlier
        check_messages(edit.get("message") or "", limits_of(self.agent))
        if not self.get(source).result.messages:
            raise Conflict(f"The thread {source!r} has no step to fork at yet.")
        if target and self.find(target):
            raise Conflict(f"The thread {target!r} exists already. Choose another id.")
        self._check_max_runs(self.journal.requests.count_open(self.prefix))
        target = target or new_thread_id()
        name = self.prefix + target
        options: dict[str, Any] = edit | {"has_approvers": bool(self.approvers)}
        fork(self.journal, lambda: self.agent, self.prefix + source, name, at, **options)
        accepted = self._accept(target, {"run": self.get(target).result.usage.run}, fingerprint)
        if accepted != target:  # The same request, sent twice at once.
            self.journal.delete_thread(name)
        return accepted

    def cancel(self, thread: str) -> None:
        name, requests = self.prefix + thread, self.journal.requests
        state = self.get(thread)
        is_served = state.open_requests or requests.last_ended_in(name)
        if state.result.status == "running" and not is_served:
            raise Conflict("This run was not started through a server. Stop it where it runs.")
        requests.cancel(name)
        # The user has no other way to take a waiting call back, since they cannot reject it.
        try:
            if self.approvers:
                withdraw(self.journal, name, self._decider())
        except ThreadBusy:
            raise Conflict("The run has not stopped yet. Cancel it again in a moment.") from None
        finally:
            self.announce(name)

    def delete(self, thread: str) -> None:
        try:
            if (state := self.get(thread)).result.status == "running" or state.open_requests:
                raise ThreadBusy
            name = self.prefix + thread
            with holding(self.journal.locks, name, seconds=1):
                withdrawn = withdrawals(name, state.result, self._decider())
                log_under_lock(self.journal.writer, name, withdrawn)
                self.journal.delete_thread(name)
        except ThreadBusy:
            raise Conflict(
                "The thread is running, or has queued messages. Cancel that first."
            ) from None
        forget_deleted_files(self.agent)

    def _request_to_decide(self, thread: str, decisions: Decisions, decider: Decider) -> NewRequest:
        name = self.prefix + thread
        latest = self._decision_log.latest(name)
        result = self.get(thread).result
        # An edit is checked by the thread's own tools, which its files may have added to.
        has_edit = any(decision.get("type") == "edit" for decision in decisions.values())
        agent = agent_for(self.agent, self.journal, name) if has_edit else self.agent
        with with_context(user=self.owner_of(thread)):  # An edit may name the user's files.
            answers = answers_to(result, decisions, agent)
        log = [logged(name, q, answers[q.id], decider) for q in result.questions if q.id in answers]
        work = {"decisions": answers, "run": result.usage.run}
        return self._new_request(thread, work, result, NewDecisions(log, latest))

    @property
    def _decision_log(self) -> DecisionLog:
        return DecisionLog(self.journal.database)

    def _decider(self) -> Decider:
        return Decider(self.user, self.via)
