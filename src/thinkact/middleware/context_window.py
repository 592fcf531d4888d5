"""Fitting the thread into the model's context window."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any, cast

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_core.tools import BaseTool

from thinkact.context import current_context, with_context
from thinkact.errors import SetupError
from thinkact.flow import Flow
from thinkact.invocation import current_invocation
from thinkact.limits import Limits
from thinkact.metadata import TOKEN_SCALE, VIEW
from thinkact.middleware.base import CallModel, Middleware, Request, Response
from thinkact.middleware.compaction import Compaction
from thinkact.middleware.context_view import View, VisibleMessages
from thinkact.middleware.paging import read_result_tool
from thinkact.models.failures import ModelFailure
from thinkact.models.tokens import PromptInfo, prompt_tokens
from thinkact.models.tool_calling.model import ToolCallingModel
from thinkact.models.tool_calling.schemas import schema_of
from thinkact.text import one_line

PrepareMessages = Callable[[list[BaseMessage]], Any]

_MAX_SHRINKS = 4

log = logging.getLogger("thinkact")


class FitContextWindow(Middleware):
    """Shows the model a view of the thread that fits. Earlier middleware sees the whole thread."""

    def __init__(self, limits: Limits, prepare: PrepareMessages | None) -> None:
        self.limits, self.prepare = limits, prepare
        self.read_result = read_result_tool(limits.result_chars)

    def model_call(self, request: Request, call_next: CallModel) -> Flow[Response]:
        with current_invocation().cache.using(self, VisibleMessages) as visible:
            if replay := current_context().dry_run.reply:
                visible.change_to(View(), request.messages)
                final = self._final_request(request, visible)
                return ModelResponse([replay([*_system(final), *final.messages], [*final.tools])])
            visible.follow(request.messages)
            return (yield from self._fit_and_call(request, call_next, visible))

    def _fit_and_call(
        self, request: Request, call_next: CallModel, visible: VisibleMessages
    ) -> Flow[Response]:
        model, messages = cast(ToolCallingModel, request.model), request.messages
        yield from model.info.ask_server()
        schemas = map(schema_of, self._all_tools(request))
        fixed = prompt_tokens(_system(request)) + sum(schema.tokens for schema in schemas if schema)
        last_reply = next((m for m in reversed(messages) if isinstance(m, AIMessage)), None)
        budget = _prompt_budget(self.limits.context_tokens or model.info.window)
        budget /= TOKEN_SCALE.get(last_reply) or 1
        if visible.view.learned_budget and visible.view.learned_for == model.info.name:
            budget = min(budget, visible.view.learned_budget)
        too_long = None
        for shrinks in count():
            size = fixed + visible.tokens
            if size > budget and messages:
                compaction = Compaction(model, messages, budget - fixed, self._prepared)
                visible.change_to((yield from compaction.shrink(visible.view)), messages)
                if too_long and fixed + visible.tokens >= size:
                    raise too_long
                size = fixed + visible.tokens
            info = PromptInfo(size, visible.cache, not visible.has_system_message)
            try:
                with with_context(prompt_info=None if self.prepare else info):
                    response = yield from call_next(self._final_request(request, visible))
                break
            except ModelFailure as failure:
                if failure.cause != "context" or shrinks == _MAX_SHRINKS:
                    raise
                log.warning("The prompt was too long for the model; shortening it.")
                too_long, budget = failure, min(size * 0.7, _prompt_budget(failure.window))
                learned: Any = {"learned_budget": int(budget), "learned_for": model.info.name}
                visible.change_to(replace(visible.view, **learned), messages)
        if visible.view != visible.stored_view:
            VIEW.set(response.result[0], visible.view.stored())
        # Digits and some scripts take more tokens than estimated. The server's count tells.
        meter = current_context().meter
        scale = meter.charges[-1].usage["input_tokens"] / size if meter and meter.charges else 1
        if scale > 1.1 and size > budget / 4:
            TOKEN_SCALE.set(response.result[0], round(min(scale, 3), 2))
        return response

    def _final_request(self, request: Request, visible: VisibleMessages) -> Request:
        changes: dict[str, Any] = {"messages": visible.messages}
        # Offered only once there is something more to read, which keeps the list short.
        if visible.is_partial:
            changes["tools"] = self._all_tools(request)
        if self.prepare:
            prepared = self._prepared([*_system(request), *visible.messages])
            changes.update(system_message=None, messages=prepared)
        if instruction := current_context().final_instruction:
            changes["messages"] = [*changes["messages"], instruction]
        return request.override(**changes)

    def _all_tools(self, request: Request) -> list[Any]:
        """With `read_result`, unless the model is to answer or to fill in a form."""
        has_tools = any(isinstance(tool, BaseTool) for tool in request.tools)
        return [self.read_result, *request.tools] if has_tools else request.tools

    def _prepared(self, messages: list[BaseMessage]) -> list[BaseMessage]:
        if not self.prepare:
            return messages
        # Deep copies, so that a hook which edits in place cannot change the thread.
        made = self.prepare([message.model_copy(deep=True) for message in messages])
        if not isinstance(made, list | tuple) or not made:
            raise SetupError(
                "prepare_messages must return the list of messages to send, "
                f"not {one_line(repr(made), 60)}. It is a plain function in async runs too."
            )
        return convert_to_messages(made)


def _system(request: Request) -> list[BaseMessage]:
    return [request.system_message] if request.system_message else []


def _prompt_budget(window: int | None) -> float:
    """The tokens that are left for the prompt, after room for the reply."""
    return window - min(window // 5, 16_000) if window else math.inf
