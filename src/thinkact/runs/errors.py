"""Why a server refuses a request."""

from thinkact.errors import DecisionError, ThinkactError


class NotFound(ThinkactError):
    """The user has no such thread, or the thread has no such part."""


class Forbidden(ThinkactError):
    """The decision is an approver's to make, and not this user's."""


class Conflict(ThinkactError):
    """The thread is not in the state that the request assumes."""


class TooManyRuns(ThinkactError):
    """The user has as many unfinished runs as the server allows."""


class RefusedDecision(DecisionError):
    """One of a request's decisions cannot be applied, so none is."""

    def __init__(self, message: str, call_id: str) -> None:
        super().__init__(message)
        self.call_id = call_id
