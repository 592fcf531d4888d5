"""Who a server's user is, whose calls they may decide, and how their requests are accepted."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from thinkact.errors import SetupError
from thinkact.graph import Graph
from thinkact.journal.decision_log import NewDecisions
from thinkact.journal.requests import NewRequest, Request
from thinkact.journal.retries import Attempt
from thinkact.journal.saver import Journal
from thinkact.runs.errors import Conflict, Forbidden, TooManyRuns
from thinkact.runs.ordering import next_request
from thinkact.runs.result import Result
from thinkact.runs.uploads.agents import recipe_of
from thinkact.runs.waiting import WaitingThreads, prefix_of
from thinkact.tool_calls.approval import WRITES_NEED_APPROVAL
from thinkact.tool_calls.results import HAS_APPROVERS


@dataclass
class UserRequests:
    journal: Journal
    agent: Graph
    max_runs: int
    announce: Callable[[str], None]
    user: str | None = None
    """None on a server without keys, whose one user owns the whole journal."""
    idempotency_key: str | None = None
    worker_name: str | None = None
    """If given, only a `Worker` of this name runs what is accepted here."""
    via: str = "server"
    """The front end, which is logged with each decision."""
    approvers: frozenset[str] = frozenset()
    """If there are any, only they decide, and never on their own calls."""
    waiting: WaitingThreads = field(default_factory=WaitingThreads)

    def with_key(self, idempotency_key: str | None) -> Self:
        return replace(self, idempotency_key=idempotency_key)

    def of_user(self, user: str | None) -> Self:
        return replace(self, user=user, idempotency_key=None)

    @property
    def prefix(self) -> str:
        return prefix_of(self.user)

    @property
    def is_approver(self) -> bool:
        return self.user in self.approvers

    @property
    def other_approvers(self) -> list[str] | None:
        """Who decides on this user's calls. None if that is the user."""
        return sorted(self.approvers - {self.user}) if self.approvers else None

    def owner_of(self, thread: str) -> str | None:
        """As `current_user()` in its runs. A server without keys sees every user's threads."""
        return self.user or self.journal.threads.user_of(thread)

    def may_decide_for(self, owner: str | None) -> bool:
        """Whether this user decides on the calls in `owner`'s threads."""
        return self.is_approver and owner != self.user if self.approvers else owner == self.user

    def check_may_decide_for(self, owner: str | None) -> None:
        if self.may_decide_for(owner):
            return
        if self.is_approver:
            raise Forbidden("Nobody decides on their own calls here. Another approver must.")
        raise Forbidden("Only an approver may do this. You can cancel your own run.")

    def check_is_approver(self) -> None:
        """Without approvers, each user is their own."""
        if not self.is_approver:
            self.check_may_decide_for(self.user)

    def earlier_request(self) -> Request | None:
        """The request that was accepted under this idempotency key, if there is one."""
        return self.journal.requests.with_key(self._key) if self._key else None

    def was_accepted(self, *asked: object) -> bool:
        return self._already_accepted(digest(*asked)) is not None

    def _accept(
        self,
        thread: str,
        work: dict[str, Any],
        fingerprint: bytes,
        acts_on: Result | None = None,
        decisions: NewDecisions | None = None,
    ) -> str:
        request = self._add(self._new_request(thread, work, acts_on, decisions), fingerprint)
        return self._thread_of(request, fingerprint)

    def _accept_all(self, new: list[NewRequest], fingerprint: bytes) -> None:
        self._thread_of(self.journal.requests.add_all(new, self._key, fingerprint), fingerprint)
        for request in new:
            self.announce(request.thread)

    def _add(self, new: NewRequest, fingerprint: bytes, attempt: Attempt | None = None) -> Request:
        request = self.journal.requests.add(new, self._key, fingerprint, attempt)
        self.announce(request.thread)
        return request

    def _new_request(
        self,
        thread: str,
        work: dict[str, Any],
        acts_on: Result | None = None,
        decisions: NewDecisions | None = None,
    ) -> NewRequest:
        """One that `acts_on` a result is refused if another would run first."""

        def check(open_in_thread: list[Request], open_for_user: int) -> None:
            if acts_on and next_request(open_in_thread, acts_on):
                raise Conflict("Another request for this thread came first. Look at it again.")
            if self.approvers and "decisions" in work:
                return  # An approver does not answer for how many runs the user has.
            # Queued messages must not keep out the decision that they wait for.
            self._check_max_runs(open_for_user - len(open_in_thread) if acts_on else open_for_user)

        if self.worker_name:
            work = work | {"worker": self.worker_name}
        if self.approvers:
            work = work | {HAS_APPROVERS: True}
        # In the user's own graph, that graph says which calls wait.
        if self.approvers and recipe_of(self.agent):
            work = work | {WRITES_NEED_APPROVAL: True}
        return NewRequest(self.prefix + thread, work, self.prefix, check, decisions)

    def _check_max_runs(self, unfinished: int) -> None:
        if unfinished >= self.max_runs:
            raise TooManyRuns(
                f"You have {self.max_runs} unfinished runs, which is the most. Try again shortly."
            )

    @property
    def _key(self) -> bytes | None:
        return digest(self.user, self.idempotency_key) if self.idempotency_key else None

    def _already_accepted(self, fingerprint: bytes) -> str | None:
        earlier = self.earlier_request()
        return self._thread_of(earlier, fingerprint) if earlier else None

    def _thread_of(self, request: Request, fingerprint: bytes) -> str:
        if request.fingerprint != fingerprint:
            raise SetupError("This Idempotency-Key was used for another request. Use a new one.")
        return request.thread.removeprefix(self.prefix)


def digest(*values: object) -> bytes:
    return hashlib.blake2b(json.dumps(values, sort_keys=True).encode(), digest_size=16).digest()
