"""The innermost model middleware: it fits the thread to the window and wraps the model."""

import logging
import math
import threading
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages

from thinkact import flow
from thinkact.effects.rehearsal import rehearsal
from thinkact.effects.run import current_run
from thinkact.errors import SetupError
from thinkact.flow import Flow
from thinkact.loop.compaction import Compaction
from thinkact.loop.limits import Limits
from thinkact.loop.paging import PAGER
from thinkact.loop.view import VIEW, Shown, View
from thinkact.models.failures import ModelFailure
from thinkact.protocols.model import Protocol, StepModel, wrap_model
from thinkact.protocols.schemas import schema_of
from thinkact.protocols.usage import Meter, PromptNotes, current_meter, prompt_tokens
from thinkact.text import one_line

Prepare = Callable[[list[BaseMessage]], Any]

LAST_WORDS = "thinkact_last_words"
"""A model setting: the instruction to add after the view, for a run's last turn."""
_SCALE = "token_scale"
_SHRINKS = 4
_WRAPPED_MODELS = 16

log = logging.getLogger("thinkact")


class Window(AgentMiddleware[Any, Any]):
    """Innermost, so that other middleware sees the whole thread and may swap the model."""

    def __init__(self, protocol: Protocol, limits: Limits, prepare: Prepare | None) -> None:
        self.protocol, self.limits, self.prepare = protocol, limits, prepare
        self._wrapped: dict[int, tuple[BaseChatModel, StepModel]] = {}

    @property
    def name(self) -> str:
        return "thinkact.window"

    def wrapped(self, model: BaseChatModel) -> StepModel:
        if not (known := self._wrapped.get(id(model))):
            if len(self._wrapped) >= _WRAPPED_MODELS:
                self._wrapped.clear()
            known = self._wrapped[id(model)] = model, wrap_model(model, self.protocol)
        return known[1]

    def wrap_model_call(self, request: ModelRequest[Any], handler: Any) -> Any:
        if threading.current_thread() is threading.main_thread():
            return flow.run(self._fit(request, handler))  # Here Ctrl-C breaks a request off.
        # Elsewhere a blocking request cannot be broken off, so a cancelled run leaves it behind.
        work = flow.in_daemon_thread(lambda: flow.run(self._fit(request, handler)))
        current_run().wait_for(work)
        return work.result()

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Any) -> Any:
        return await flow.arun(self._fit(request, handler))

    def _fit(self, request: ModelRequest[Any], handler: Any) -> Flow[ModelResponse[Any]]:
        model = self.wrapped(request.model)
        with current_run().memos.using(self, Shown) as shown:
            if replayed := rehearsal().reply:
                shown.change_to(View(), request.messages)
                final = self._final(request, model, shown)
                prompt: list[BaseMessage] = [*filter(None, [final.system_message]), *final.messages]
                return ModelResponse([replayed(prompt, list(final.tools))])
            shown.follow(request.messages)
            return (yield from self._ask(request, handler, model, shown))

    def _ask(
        self, request: ModelRequest[Any], handler: Any, model: StepModel, shown: Shown
    ) -> Flow[ModelResponse[Any]]:
        yield from model.traits.ask_server()
        messages, meter = request.messages, current_meter.get() or Meter()
        window = self.limits.context_tokens or model.traits.window
        system = [request.system_message] if request.system_message else []
        fixed = prompt_tokens(system, (s.as_function() for s in map(schema_of, request.tools) if s))
        last = next((each for each in reversed(messages) if isinstance(each, AIMessage)), None)
        scale = last.response_metadata.get(_SCALE, 1) if last else 1
        budget, refused = _budget(window) / scale, None
        if shown.view.learned_budget and shown.view.learned_for == model.traits.name:
            budget = min(budget, shown.view.learned_budget)
        for shrinks in count():
            size = fixed + shown.tokens
            if size > budget and messages:
                compaction = Compaction(model, messages, budget - fixed, self._prepared)
                shown.change_to((yield from compaction.of(shown.view)), messages)
                if refused and fixed + shown.tokens >= size:
                    raise refused
                size = fixed + shown.tokens
            if not self.prepare:
                meter.prompt = PromptNotes(size, shown.memos, not shown.holds_system)
            try:
                response = yield from flow.call(handler, self._final(request, model, shown))
                break
            except ModelFailure as failure:
                if failure.cause != "context" or shrinks == _SHRINKS:
                    raise
                log.warning("The prompt was too long for the model; shortening it.")
                refused, budget = failure, min(size * 0.7, _budget(failure.window))
                view = replace(
                    shown.view, learned_budget=int(budget), learned_for=model.traits.name
                )
                shown.change_to(view, messages)
            finally:
                meter.prompt = None
        notes = response.result[0].response_metadata
        if shown.view != shown.stored:
            notes[VIEW] = shown.view.stored()
        # Digits and some scripts take more tokens than estimated. The server's count tells.
        measured = meter.charges[-1].usage["input_tokens"] / size if meter.charges else 1
        if measured > 1.1 and size > budget / 4:
            notes[_SCALE] = round(min(measured, 3), 2)
        result: ModelResponse[Any] = response
        return result

    def _final(
        self, request: ModelRequest[Any], model: StepModel, shown: Shown
    ) -> ModelRequest[Any]:
        settings, seen = dict(request.model_settings), shown.messages
        changes: dict[str, Any] = {"model": model, "messages": seen, "model_settings": settings}
        # The pager is offered only once there is something to page, which keeps the list short.
        if not shown.is_partial:
            changes["tools"] = [t for t in request.tools if getattr(t, "name", None) != PAGER]
        if self.prepare:
            system = [request.system_message] if request.system_message else []
            changes.update(system_message=None, messages=self._prepared([*system, *seen]))
        if last_words := settings.pop(LAST_WORDS, None):
            changes["messages"] = [*changes["messages"], last_words]
        return request.override(**changes)

    def _prepared(self, messages: list[BaseMessage]) -> list[BaseMessage]:
        if not self.prepare:
            return messages
        # Deep copies, so that a hook which edits in place cannot change the thread.
        made = self.prepare([each.model_copy(deep=True) for each in messages])
        if not isinstance(made, list | tuple) or not made:
            raise SetupError(
                "prepare_messages must return the list of messages to send, "
                f"not {one_line(repr(made), 60)}. It is a plain function in async runs too."
            )
        return convert_to_messages(made)


def _budget(window: int | None) -> float:
    """What is left for the prompt, after room for the reply."""
    return window - min(window // 5, 16_000) if window else math.inf
