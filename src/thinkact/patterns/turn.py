"""What a pattern's node sees of the thread, and the messages that it can add."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from thinkact import flow
from thinkact.effects.calls import calls_in
from thinkact.effects.marks import PATTERN, mark_of, note_of
from thinkact.flow import Flow
from thinkact.loop.steps import stopped_text
from thinkact.loop.window import LAST_WORDS
from thinkact.patterns.briefing import briefed
from thinkact.protocols.addresses import vouching_for
from thinkact.protocols.model import StepModel
from thinkact.protocols.usage import current_meter
from thinkact.text import one_line

_RESULT_CHARS = 600


@dataclass
class Progress:
    """A thread, split at the user's latest message. A pattern keeps no other state."""

    earlier: list[BaseMessage]
    """Requests and answers, without the work between them."""
    task: BaseMessage
    work: list[BaseMessage]
    thread: Sequence[BaseMessage]

    @classmethod
    def of(cls, messages: Sequence[BaseMessage]) -> "Progress":
        at = max((n for n, m in enumerate(messages) if isinstance(m, HumanMessage)), default=0)
        earlier = [
            each
            for each in messages[:at]
            if not (isinstance(each, ToolMessage) or getattr(each, "tool_calls", None))
            and not note_of(each)
        ]
        task = messages[at] if messages else HumanMessage("")
        return cls(earlier, task, list(messages[at + 1 :]), messages)

    def notes(self, *headings: str) -> list[BaseMessage]:
        return [each for each in self.work if note_of(each) in headings]

    @property
    def latest_note(self) -> BaseMessage | None:
        return next(filter(note_of, reversed(self.work)), None)

    def since(self, note: BaseMessage | None) -> list[BaseMessage]:
        start = next((n + 1 for n, each in enumerate(self.work) if each is note), 0)
        return self.work[start:]

    def prompt(self, *parts: str, with_task: bool = True) -> list[BaseMessage]:
        """The talk so far, and the task with `parts` under it."""
        task = self.task.content if with_task else ""
        content: Any
        if isinstance(task, str):
            content = "\n\n".join(filter(None, (task, *parts)))
        else:
            content = [*task, *({"type": "text", "text": each} for each in parts if each)]
        # Steps and lessons are a model's words, though they are shown as the user's.
        about = vouching_for(self.thread)
        return [*self.earlier, HumanMessage(content, id=self.task.id, response_metadata=about)]


def calls_told(messages: Sequence[BaseMessage]) -> str:
    """Calls and the start of their results, for a model that is not shown the messages."""
    calls = {call["id"]: call for each in messages for call in getattr(each, "tool_calls", ())}
    return "\n".join(
        f"{each.name}({one_line(', '.join(map(str, calls[each.tool_call_id]['args'].values())))})"
        f" gave: {one_line(each.text, _RESULT_CHARS)}"
        for each in messages
        if isinstance(each, ToolMessage) and each.tool_call_id in calls
    )


def has_rejection(messages: Sequence[BaseMessage]) -> bool:
    """Whether a person rejected one of these calls, or one of an agent that they called."""
    calls = calls_in(messages)
    for call in calls:
        calls += call.get("calls", ())
    return any(call["status"] == "rejected" for call in calls)


def marked(message: AIMessage, **mark: Any) -> AIMessage:
    metadata = {**message.response_metadata, PATTERN: {**mark_of(message), **mark}}
    return message.model_copy(update={"response_metadata": metadata})


@dataclass
class Turn(Progress):
    """One visit to a node. It may ask the model once."""

    request: ModelRequest[Any]
    handler: Callable[[ModelRequest[Any]], Any]
    reply: AIMessage | None = None

    @property
    def model(self) -> StepModel:
        return cast(StepModel, self.request.model)

    def ask(
        self,
        messages: Sequence[BaseMessage],
        *,
        with_tools: bool = False,
        is_aside: bool = True,
        **changes: Any,
    ) -> Flow[AIMessage]:
        """The text of an aside streams as a thought, since it is not for the user."""
        if meter := current_meter.get():
            meter.is_aside = is_aside
        given: dict[str, Any] = {} if with_tools else {"tools": []}
        given |= {"messages": list(messages), **changes}
        response = yield from flow.call(self.handler, self.request.override(**given))
        reply: AIMessage = response.result[0]
        self.reply = reply
        return reply

    def fill_in(
        self, messages: Sequence[BaseMessage], name: str, description: str, **fields: Any
    ) -> Flow[list[dict[str, Any]]]:
        """The arguments of each call of a tool that is only a form. Any protocol can ask that."""
        parameters = {"type": "object", "properties": fields, "required": list(fields)}
        form = {"name": name, "description": description, "parameters": parameters}
        tools = [{"type": "function", "function": form}]
        reply = yield from self.ask(messages, tools=tools, tool_choice="any")
        return [call["args"] for call in reply.tool_calls if call["name"] == name]

    def note(self, heading: str, text: str, **mark: Any) -> AIMessage:
        message = marked(self._message(text), note=heading, **mark)
        message.id = self.reply.id if self.reply else message.id
        return message

    def answer(self, text: str, thought: str = "", **mark: Any) -> AIMessage:
        # Under a new id, or a stream that had the reply's chunks would leave it out.
        message = marked(self._message(text), **mark)
        message.additional_kwargs = {"reasoning_content": thought} if thought else {}
        return message

    def stop(self, reason: str, text: str) -> AIMessage:
        return self.answer(stopped_text(reason, text), ending=reason)

    def _message(self, text: str) -> AIMessage:
        if not self.reply:
            return AIMessage(text)
        about, usage = self.reply.response_metadata, self.reply.usage_metadata
        return AIMessage(text, response_metadata=about, usage_metadata=usage)


Role = Callable[[Turn], Flow[AIMessage] | AIMessage]


def play(role: Role, request: ModelRequest[Any], handler: Any) -> Flow[ModelResponse[Any]]:
    if LAST_WORDS in request.model_settings:
        without_notes = [each for each in request.messages if not note_of(each)]
        last: ModelResponse[Any] = yield from flow.call(
            handler, request.override(messages=without_notes)
        )
        return last
    turn = Turn(**vars(Progress.of(request.messages)), request=request, handler=handler)
    made = role(turn)
    message = made if isinstance(made, AIMessage) else (yield from made)
    # A replay needs the model's own reply, and to know where there was none.
    if not turn.reply:
        message = marked(message, reply=None)
    elif (turn.reply.text, turn.reply.tool_calls) != (message.text, message.tool_calls):
        calls = [dict(call) for call in turn.reply.tool_calls]
        message = marked(message, reply={"content": str(turn.reply.text), "tool_calls": calls})
    return briefed(request, ModelResponse([message]))
