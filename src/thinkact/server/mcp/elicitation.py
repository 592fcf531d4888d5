"""Asking the client's user about waiting calls. The client shows a form, which its model does not.

A form's key is its question's id, which is a hash of the call as it was shown.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from mcp import types
from mcp.server import ServerRequestContext
from mcp.server.session import ServerSession
from mcp.shared.exceptions import MCPError
from pydantic import BaseModel, Field, ValidationError

from thinkact.errors import SetupError
from thinkact.runs.errors import Conflict
from thinkact.text import printable
from thinkact.views.call_text import question_text

if TYPE_CHECKING:
    from thinkact.runs.result import Result
    from thinkact.runs.user_threads import UserThreads

MAX_ROUNDS = 10
"""In one tool call. The SDKs' clients give up after as many."""
_MAX_FORMS = 10
"""More calls are better read as one table, on the page or at the terminal."""
_SHOWS_FORMS = types.ClientCapabilities(
    elicitation=types.ElicitationCapability(form=types.FormElicitationCapability())
)
# It has a required field with no default, since a client may accept an empty form unseen.
_FORM = {
    "type": "object",
    "properties": {
        "approve": {"type": "boolean", "title": "Run this call"},
        "reason": {"type": "string", "title": "If not, why (optional)"},
    },
    "required": ["approve"],
}

Forms = dict[str, types.ElicitRequest]


class State(BaseModel):
    """What a client sends back with the answers, so that any server can take them.

    It needs no seal: it only names a thread, which is looked up among the user's own.
    """

    thread: str = Field(max_length=200, pattern=r"^[^\x00]+$")
    rounds: int = 0

    @classmethod
    def parse(cls, text: str) -> "State":
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            raise SetupError("This requestState is not one that the server gave.") from None


def forms_for(result: "Result", session: ServerSession, threads: "UserThreads") -> Forms:
    """A form for each waiting call, or none if this client's user cannot settle them all."""
    questions = result.questions
    if threads.approvers or not session.check_client_capability(_SHOWS_FORMS):
        return {}
    if len(questions) > _MAX_FORMS or not all(_takes_yes_or_no(q.value) for q in questions):
        return {}
    return {question.id: _form(question.value) for question in questions}


def _takes_yes_or_no(question: dict[str, Any]) -> bool:
    if "choices" in question:  # The graph's own interrupt.
        return {"approve", "reject"} <= set(question["choices"])
    return question["reason"] in ("approval", "repeat")


def _form(question: dict[str, Any]) -> types.ElicitRequest:
    message = printable(question_text(question))
    return types.ElicitRequest(
        params=types.ElicitRequestFormParams(message=message, requested_schema=_FORM)
    )


async def ask_now(context: ServerRequestContext[Any], forms: Forms) -> types.InputResponses:
    """Ask within the tool call, as protocol versions before 2026-07-28 do."""
    answers: types.InputResponses = {}
    with suppress(MCPError, ValidationError):  # The calls that have no answer go on waiting.
        for key, form in forms.items():
            answers[key] = await context.session.elicit_form(
                form.params.message, _FORM, context.request_id
            )
    return answers


def apply_answers(threads: "UserThreads", thread: str, answers: Mapping[str, object]) -> bool:
    """Decide as the person has answered. Return whether that settles every waiting call."""
    waiting = threads.get(thread).result.questions
    decisions = {q.id: decision for q in waiting if (decision := _decision(answers.get(q.id)))}
    if not decisions:
        return False
    try:
        threads.decide(thread, decisions)
    except Conflict:  # Someone has decided elsewhere just now.
        return False
    return len(decisions) == len(waiting)


def _decision(answer: object) -> dict[str, Any] | None:
    if not isinstance(answer, types.ElicitResult) or answer.action == "cancel":
        return None
    fields = answer.content or {}
    if answer.action == "decline" or fields.get("approve") is False:
        return {"type": "reject", "reason": str(fields.get("reason") or "")}
    return {"type": "approve"} if fields.get("approve") is True else None
