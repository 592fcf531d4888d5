"""Running any agent with its model or its tools left out, for evaluations and replays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.tool import ToolCall


@dataclass(frozen=True)
class Rehearsal:
    skips_effects: bool = False
    """A call that is declared to change something passes the gate, and is then only recorded."""
    model: BaseChatModel | None = None
    """Stands for a model that is given by name, so that it is not loaded."""
    reply: Callable[[list[BaseMessage], list[object]], AIMessage] | None = None
    """In place of the model. It gets the prompt and the tools."""
    result: Callable[[ToolCall, bool], ToolMessage] | None = None
    """In place of the gate and the tool. It gets the call, and whether that needs approval."""

    @contextmanager
    def staged(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Rehearsal] = ContextVar("thinkact_rehearsal")
_FOR_REAL = Rehearsal()


def rehearsal() -> Rehearsal:
    return _current.get(_FOR_REAL)
