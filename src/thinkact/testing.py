"""A scripted model, for testing agents without a real one."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.tool import ToolCall, tool_call
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field

from thinkact.text import one_line

__all__ = ["ScriptedModel", "call"]

Reply = str | ToolCall | list[str | ToolCall] | AIMessage | Exception


def call(tool: str, /, **arguments: Any) -> ToolCall:
    """A step in which the model calls `tool`."""
    return tool_call(name=tool, args=arguments, id=None)


class ScriptedModel(BaseChatModel):
    """Replies with its steps in order, and fails on a request for which it has none.

    A step is an answer, a `call`, a list of a thought and parallel calls, an `AIMessage`, an error
    to raise, or a function from the messages to any of those. As a context manager, it also fails
    if a step is left unused.
    """

    steps: list[Any]
    requests: list[list[BaseMessage]] = Field(default_factory=list)
    """The messages of each request so far."""
    offered: list[list[str]] = Field(default_factory=list)
    """The names of the tools in each request so far."""

    def __init__(
        self, steps: Sequence[Reply | Callable[[list[BaseMessage]], Reply]], **fields: Any
    ) -> None:
        super().__init__(**{"steps": list(steps), **fields})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.assert_finished()

    def assert_finished(self) -> None:
        if unused := self.steps[len(self.requests) :]:
            raise AssertionError(f"{len(unused)} scripted steps were not used; next: {unused[0]!r}")

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(
        self, tools: Sequence[Any], **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(offered=[convert_to_openai_tool(t)["function"]["name"] for t in tools])

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        if len(self.requests) >= len(self.steps):
            raise AssertionError(
                f"The model was asked for step {len(self.requests) + 1}, but its script has "
                f"{len(self.steps)}. The last message: {one_line(messages[-1].text)}"
            )
        step = self.steps[len(self.requests)]
        self.requests.append(messages)
        self.offered.append(kwargs.get("offered", []))
        return ChatResult(generations=[ChatGeneration(message=self._reply(step, messages))])

    def _reply(self, step: Any, messages: list[BaseMessage]) -> AIMessage:
        step = step(messages) if callable(step) else step
        if isinstance(step, Exception):
            raise step
        if isinstance(step, AIMessage):
            return step.model_copy(deep=True)
        parts = step if isinstance(step, list) else [step]
        calls = [part for part in parts if not isinstance(part, str)]
        numbered = [{**c, "id": f"call_{len(self.requests)}_{n}"} for n, c in enumerate(calls)]
        return AIMessage("".join(p for p in parts if isinstance(p, str)), tool_calls=numbered)
