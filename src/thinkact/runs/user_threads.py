"""What one user of a server can do. Every thread that it touches is that user's own."""

import hashlib
import json
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from thinkact.errors import SetupError, ThreadBusy
from thinkact.graph import Graph, limits_of
from thinkact.journal.contract import holding
from thinkact.journal.requests import Request
from thinkact.journal.retries import Attempt
from thinkact.journal.saver import Journal
from thinkact.message_size import check_messages
from thinkact.runs.answers import answers_to
from thinkact.runs.errors import Conflict, NotFound, TooManyRuns
from thinkact.runs.fork import fork
from thinkact.runs.history import checkpoint_with, positions_of, state_json
from thinkact.runs.new_run import work_of
from thinkact.runs.ordering import next_request, waiting_for
from thinkact.runs.progress import Event, ThreadState, follow, read_thread_state
from thinkact.runs.result import Result
from thinkact.runs.runner import new_thread_id
from thinkact.runs.searching import search
from thinkact.runs.traces import read_trace
from thinkact.runs.unreported_calls import InnerCalls, unreported_calls
from thinkact.trace.spans import Span


@dataclass
class UserThreads:
    """Methods that begin work store a request for a worker, and return its thread's id."""

    journal: Journal
    agent: Graph
    max_runs: int
    announce: Callable[[str], None]
    user: str | None = None
    """None on a server without keys, whose one user owns the whole journal."""
    idempotency_key: str | None = None
    worker_name: str | None = None
    """If given, only a `Worker` of this name runs what is accepted here."""

    def with_key(self, idempotency_key: str | None) -> "UserThreads":
        return replace(self, idempotency_key=idempotency_key)

    @property
    def prefix(self) -> str:
        """Of this user's threads in the journal. No user's name has a colon, so none can clash."""
        return "" if self.user is None else f"{self.user}:"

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
        return {"step": position, **state_json(checkpoint)}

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
        fingerprint = _digest("start", thread, messages, *([context] if context else []))
        if earlier := self._already_accepted(fingerprint):
            return earlier
        state = self.find(thread) if thread else None
        work["rejects"] = waiting_for(state.result if state else None, rejects)
        return self._accept(thread or new_thread_id(), work, fingerprint)

    def start_or_join(
        self, messages: list[dict[str, Any]], attempt: Attempt, context: Any = None
    ) -> Request:
        """Accept a run on a new thread, unless `attempt` is another try at an earlier one."""
        return self._add(
            new_thread_id(), work_of(messages, self.agent, context), attempt.fingerprint, attempt
        )

    def decide(self, thread: str, decisions: Mapping[str, dict[str, Any]]) -> str:
        """Accept all of the decisions, or none. A key is the id of a call or of its question.

        A decision that names a question, as its key or in `question`, is for that one alone.
        """
        fingerprint = _digest("decide", thread, decisions)
        if earlier := self._already_accepted(fingerprint):
            return earlier
        result = self.get(thread).result
        work = {"decisions": answers_to(result, decisions, self.agent), "run": result.usage.run}
        return self._accept(thread, work, fingerprint, acts_on=result)

    def resume(self, thread: str) -> str:
        fingerprint = _digest("resume", thread)
        if earlier := self._already_accepted(fingerprint):
            return earlier
        result = self.get(thread).result
        if result.status == "running" or result.answer is not None or not result.checkpoint:
            raise Conflict(f"The thread {thread!r} has no run that was broken off.")
        return self._accept(thread, {"run": result.usage.run}, fingerprint, acts_on=result)

    def fork(self, source: str, target: str | None, at: int | None, **edit: Any) -> str:
        fingerprint = _digest("fork", source, target, at, edit)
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
        fork(self.journal, lambda: self.agent, self.prefix + source, name, at, **edit)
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
        self.announce(name)

    def delete(self, thread: str) -> None:
        try:
            if self.get(thread).result.status == "running":
                raise ThreadBusy
            with holding(self.journal.locks, self.prefix + thread, seconds=1):
                self.journal.delete_thread(self.prefix + thread)
        except ThreadBusy:
            raise Conflict(
                "The thread is running, or has queued messages. Cancel that first."
            ) from None

    def earlier_request(self) -> Request | None:
        """The request that was accepted under this idempotency key, if there is one."""
        return self.journal.requests.with_key(self._key) if self._key else None

    def _accept(
        self, thread: str, work: dict[str, Any], fingerprint: bytes, acts_on: Result | None = None
    ) -> str:
        return self._thread_of(self._add(thread, work, fingerprint, acts_on=acts_on), fingerprint)

    def _add(
        self,
        thread: str,
        work: dict[str, Any],
        fingerprint: bytes,
        attempt: Attempt | None = None,
        acts_on: Result | None = None,
    ) -> Request:
        """Store a request. One that `acts_on` a result is refused if another would run first."""

        def check(open_in_thread: list[Request], open_for_user: int) -> None:
            if acts_on and next_request(open_in_thread, acts_on):
                raise Conflict("Another request for this thread came first. Look at it again.")
            # Queued messages must not keep out the decision that they wait for.
            self._check_max_runs(open_for_user - len(open_in_thread) if acts_on else open_for_user)

        if self.worker_name:
            work = work | {"worker": self.worker_name}
        request = self.journal.requests.add(
            self.prefix + thread, work, self._key, fingerprint, self.prefix, check, attempt
        )
        self.announce(request.thread)
        return request

    def _check_max_runs(self, unfinished: int) -> None:
        if unfinished >= self.max_runs:
            raise TooManyRuns(
                f"You have {self.max_runs} unfinished runs, which is the most. Try again shortly."
            )

    @property
    def _key(self) -> bytes | None:
        return _digest(self.user, self.idempotency_key) if self.idempotency_key else None

    def _already_accepted(self, fingerprint: bytes) -> str | None:
        earlier = self.earlier_request()
        return self._thread_of(earlier, fingerprint) if earlier else None

    def _thread_of(self, request: Request, fingerprint: bytes) -> str:
        if request.fingerprint != fingerprint:
            raise SetupError("This Idempotency-Key was used for another request. Use a new one.")
        return request.thread.removeprefix(self.prefix)


def _digest(*values: object) -> bytes:
    return hashlib.blake2b(json.dumps(values, sort_keys=True).encode(), digest_size=16).digest()
