"""The agent's two nodes, for a graph built by hand. Compile it, then wrap it in `durable`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_core.runnables import Runnable, RunnableLambda
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest

from thinkact import flow
from thinkact.effects.declare import Toolable, as_tool
from thinkact.effects.gate import Approve, Gate, approval_rule, messages_in
from thinkact.effects.run import active_run, current_run
from thinkact.flow import Flow
from thinkact.loop.limits import Limits
from thinkact.loop.paging import pager
from thinkact.loop.steps import Loop, observed
from thinkact.loop.window import Prepare, Window
from thinkact.protocols.model import Protocol, wrap_model


def model_node(
    model: str | BaseChatModel,
    tools: Sequence[Toolable] = (),
    *,
    system_prompt: str | None = None,
    protocol: Protocol = "auto",
    limits: Limits | None = None,
    prepare_messages: Prepare | None = None,
) -> Runnable[Any, dict[str, Any]]:
    """A node that adds the model's next step to `messages`, within limits and the window."""
    limits = limits or Limits()
    loop, window = Loop(limits), Window(protocol, limits, prepare_messages)
    wrapped, offered = wrap_model(model, protocol), [*map(as_tool, tools), *loop.tools]

    def request_for(state: Any) -> ModelRequest[Any]:
        messages: Any = list(messages_in(state))
        return ModelRequest(
            model=wrapped,
            messages=messages,
            system_message=SystemMessage(system_prompt) if system_prompt else None,
            tools=list(offered),
            state={"messages": messages},
        )

    def ask(request: ModelRequest[Any]) -> Flow[ModelResponse[Any]]:
        bound = request.model.bind_tools(request.tools)
        prompt = [*filter(None, [request.system_message]), *request.messages]
        reply = yield from flow.wait(lambda: bound.invoke(prompt), lambda: bound.ainvoke(prompt))
        return ModelResponse([reply])

    def step(state: Any) -> dict[str, Any]:
        fitted = partial(window.wrap_model_call, handler=lambda each: flow.run(ask(each)))
        return _as_update(loop.wrap_model_call(request_for(state), fitted))

    async def astep(state: Any) -> dict[str, Any]:
        fitted = partial(window.awrap_model_call, handler=lambda each: flow.arun(ask(each)))
        return _as_update(await loop.awrap_model_call(request_for(state), fitted))

    return RunnableLambda(step, astep, name="model")


def _as_update(response: ExtendedModelResponse[Any]) -> dict[str, Any]:
    news = response.command.update if response.command else None
    return {"messages": response.model_response.result, **(news or {})}


def tools_node(
    tools: Sequence[Toolable], *, approve: Approve = None, limits: Limits | None = None
) -> ToolNode:
    """A node that runs the last message's calls in parallel, under the rules for effects."""
    limits = limits or Limits()
    offered = [*map(as_tool, tools), pager(limits.result_chars)]
    needs_approval = approval_rule(approve, [each.name for each in offered])
    gate = Gate(needs_approval, limits.tool_seconds, limits.result_chars, task_per_call=False)

    def admit(request: ToolCallRequest, handler: Any) -> Flow[Any]:
        token = active_run.set(current_run())
        try:
            return (yield from observed(request, gate.admit(request, handler)))
        finally:
            active_run.reset(token)

    return ToolNode(
        offered,
        wrap_tool_call=lambda request, handler: flow.run(admit(request, handler)),
        awrap_tool_call=lambda request, handler: flow.arun(admit(request, handler)),
    )
