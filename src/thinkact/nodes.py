"""The agent's two nodes, for a graph built by hand. They run the middleware of `agent.py`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest

from thinkact import flow
from thinkact.agent import step_middleware
from thinkact.compat import GraphInterrupt, interrupts_of
from thinkact.config import StepConfig, resolve_model
from thinkact.context import current_context, with_context
from thinkact.errors import SetupError
from thinkact.flow import Flow
from thinkact.invocation import current_invocation
from thinkact.limits import Limits
from thinkact.middleware.base import MiddlewareChain
from thinkact.middleware.context_window import PrepareMessages
from thinkact.middleware.paging import READ_RESULT
from thinkact.middleware.wrapping import Model, check_model
from thinkact.models.tool_calling.model import Protocol
from thinkact.tool_calls.approval import Approve, approval_rule
from thinkact.tool_calls.declaration import Toolable, as_tool, effects_within
from thinkact.tool_calls.outcomes import messages_in
from thinkact.tool_calls.program_tools import fit_programs


def model_node(
    model: str | Model,
    tools: Sequence[Toolable] = (),
    *,
    system_prompt: str | None = None,
    protocol: Protocol = "auto",
    limits: Limits | None = None,
    prepare_messages: PrepareMessages | None = None,
) -> Runnable[Any, dict[str, Any]]:
    """A node that adds the model's next reply to `messages`, within limits and the window."""
    chain = _chain(limits, protocol=protocol, prepare_messages=prepare_messages)
    resolved: Any = resolve_model(model)
    check_model(resolved, protocol)
    offered = fit_programs(list(map(as_tool, tools)))

    def reply(state: Any) -> Flow[dict[str, Any]]:
        messages: Any = list(messages_in(state))
        request: ModelRequest[Any] = ModelRequest(
            model=resolved,
            messages=messages,
            system_message=SystemMessage(system_prompt) if system_prompt else None,
            tools=list(offered),
            state={"messages": messages},
        )
        response = yield from chain.model_call(request, _invoke_model)
        update = response.command.update if response.command else {}
        return {"messages": response.model_response.result, **update}

    async def areply(state: Any) -> dict[str, Any]:
        return await flow.arun(reply(state))

    return RunnableLambda(lambda state: flow.run(reply(state)), areply, name="model")


def tools_node(
    tools: Sequence[Toolable], *, approve: Approve = None, limits: Limits | None = None
) -> ToolNode:
    """A node that runs the last message's calls, under the rules for effects."""
    offered = list(map(as_tool, tools))
    names = [READ_RESULT, *(name for tool in offered for name in effects_within(tool))]
    chain = _chain(limits, needs_approval=approval_rule(approve, names))

    def run_call(request: ToolCallRequest, handler: Any) -> Flow[Any]:
        try:
            _check_id_is_new(request)
            return (yield from chain.tool_call(request, partial(flow.call, handler)))
        except Exception as error:
            if (deferred := current_context().deferred_errors) is None:
                raise
            deferred.append(error)
            return ToolMessage("", tool_call_id=request.tool_call["id"] or "")

    return _DeferringToolNode(
        offered,
        wrap_tool_call=lambda request, handler: flow.run(run_call(request, handler)),
        awrap_tool_call=lambda request, handler: flow.arun(run_call(request, handler)),
    )


def _chain(limits: Limits | None, **options: Any) -> MiddlewareChain:
    config = StepConfig(
        limits=limits or Limits(), ends_on_return_direct=False, has_task_per_call=False, **options
    )
    middleware: Any = step_middleware(config)
    return MiddlewareChain(middleware)


def _invoke_model(request: ModelRequest[Any]) -> Flow[ModelResponse[Any]]:
    bound = request.model.bind_tools(request.tools, **request.model_settings)
    prompt = [*filter(None, [request.system_message]), *request.messages]
    reply = yield from flow.wait(lambda: bound.invoke(prompt), lambda: bound.ainvoke(prompt))
    return ModelResponse([reply])


class _DeferringToolNode(ToolNode):
    """Lets every call end before one pauses the graph, and then asks all questions at once."""

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return flow.run(_deferring_errors(partial(super().invoke, input, config, **options)))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **opts: Any) -> Any:
        return await flow.arun(_deferring_errors(partial(super().ainvoke, input, config, **opts)))


def _deferring_errors(run_calls: Callable[[], Any]) -> Flow[Any]:
    errors: list[Exception] = []
    with with_context(deferred_errors=errors, invocation=current_invocation()):
        results = yield from flow.call(run_calls)
    for error in errors:
        if not isinstance(error, GraphInterrupt):
            raise error
    if errors:
        # Calls end in any order, but a program's questions keep theirs.
        pauses = sorted(map(interrupts_of, errors), key=lambda pause: [q.id for q in pause])
        raise GraphInterrupt(list({q.id: q for pause in pauses for q in pause}.values()))
    return results


def _check_id_is_new(request: ToolCallRequest) -> None:
    """Refuse a reused id: the ledger would answer the call with the earlier one's result."""
    call_id = request.tool_call["id"]
    replies = (message for message in messages_in(request.state) if isinstance(message, AIMessage))
    if not call_id or sum(c["id"] == call_id for reply in replies for c in reply.tool_calls) > 1:
        raise SetupError(
            f"The call id {call_id!r} is not unique in this thread. Use thinkact.model_node or "
            "thinkact.wrap_model, which give each call an id of its own."
        )
