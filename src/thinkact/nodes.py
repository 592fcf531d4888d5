"""The agent's two nodes, for a graph built by hand. Compile it, then wrap it in `durable`."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest

from thinkact import flow
from thinkact.effects.declare import Toolable, as_tool
from thinkact.effects.gate import Approve, Gate, approval_rule, messages_in
from thinkact.effects.marks import PATTERN, mark_of
from thinkact.effects.rehearsal import rehearsal
from thinkact.effects.run import active_run, current_run
from thinkact.errors import SetupError
from thinkact.flow import Flow
from thinkact.loop.limits import Limits
from thinkact.loop.paging import PAGER, pager
from thinkact.loop.steps import Loop, observed
from thinkact.loop.window import Prepare, Window
from thinkact.models.spec import load_model
from thinkact.protocols.model import Protocol, wrap_model

_raised: ContextVar[list[Exception]] = ContextVar("thinkact_raised")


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
    system = SystemMessage(system_prompt) if system_prompt else None
    return step_node(model, tools, system, protocol, limits or Limits(), prepare_messages)


def model_for(model: str | BaseChatModel) -> BaseChatModel:
    return (rehearsal().model or load_model(model)) if isinstance(model, str) else model


def check_names_differ(tools: Sequence[object]) -> None:
    names = Counter([PAGER, *(each.name for each in tools if isinstance(each, BaseTool))])
    if repeated := [name for name, times in names.items() if times > 1]:
        raise SetupError(f"Two tools are named {repeated[0]!r}. Rename one of them.")


def step_node(
    model: str | BaseChatModel,
    tools: Sequence[Toolable],
    system: SystemMessage | None,
    protocol: Protocol,
    limits: Limits,
    prepare_messages: Prepare | None,
    *,
    name: str = "model",
    around: Callable[[ModelRequest[Any], Any], Flow[Any]] = lambda r, ask: flow.call(ask, r),
) -> Runnable[Any, dict[str, Any]]:
    """`around` works like a middleware, between the limits and the window."""
    loop, window = Loop(limits), Window(protocol, limits, prepare_messages)
    wrapped, offered = wrap_model(model_for(model), protocol), [*map(as_tool, tools), *loop.tools]

    def request_for(state: Any) -> ModelRequest[Any]:
        messages: Any = list(messages_in(state))
        return ModelRequest(
            model=wrapped,
            messages=messages,
            system_message=system,
            tools=list(offered),
            state={"messages": messages},
        )

    def ask(request: ModelRequest[Any]) -> Flow[ModelResponse[Any]]:
        bound = request.model.bind_tools(
            request.tools, tool_choice=request.tool_choice, **request.model_settings
        )
        prompt = [*filter(None, [request.system_message]), *request.messages]
        reply = yield from flow.wait(lambda: bound.invoke(prompt), lambda: bound.ainvoke(prompt))
        return ModelResponse([reply])

    def step(state: Any) -> dict[str, Any]:
        fitted = partial(window.wrap_model_call, handler=lambda each: flow.run(ask(each)))
        made = loop.wrap_model_call(request_for(state), lambda r: flow.run(around(r, fitted)))
        return _as_update(made, name)

    async def astep(state: Any) -> dict[str, Any]:
        fitted = partial(window.awrap_model_call, handler=lambda each: flow.arun(ask(each)))
        request = request_for(state)
        made = await loop.awrap_model_call(request, lambda r: flow.arun(around(r, fitted)))
        return _as_update(made, name)

    return RunnableLambda(step, astep, name=name)


def _as_update(response: ExtendedModelResponse[Any], node: str) -> dict[str, Any]:
    reply = response.model_response.result[-1]
    if node != "model":  # For a fork, which goes on from the node that wrote its last step.
        reply.response_metadata[PATTERN] = {**mark_of(reply), "node": node}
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
        try:
            _check_id_is_new(request)
            return (yield from observed(request, gate.admit(request, handler), limits))
        except Exception as error:
            _raised.get().append(error)
            return ToolMessage("", tool_call_id=request.tool_call["id"] or "")

    return _PatientToolNode(
        offered,
        wrap_tool_call=lambda request, handler: flow.run(admit(request, handler)),
        awrap_tool_call=lambda request, handler: flow.arun(admit(request, handler)),
    )


class _PatientToolNode(ToolNode):
    """Lets every call end before one pauses the graph, and puts all of their questions at once."""

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return flow.run(_gathered(partial(super().invoke, input, config, **options)))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **opts: Any) -> Any:
        return await flow.arun(_gathered(partial(super().ainvoke, input, config, **opts)))


def _gathered(run_calls: Callable[[], Any]) -> Flow[Any]:
    raised: list[Exception] = []
    tokens = _raised.set(raised), active_run.set(current_run())
    try:
        results = yield from flow.call(run_calls)
    finally:
        _raised.reset(tokens[0])
        active_run.reset(tokens[1])
    for error in raised:
        if not isinstance(error, GraphInterrupt):
            raise error
    if raised:
        questions = {each.id: each for pause in raised for each in pause.args[0]}
        raise GraphInterrupt([questions[address] for address in sorted(questions)])
    return results


def _check_id_is_new(request: ToolCallRequest) -> None:
    """The ledger would answer a call with the result of an earlier one that had its id."""
    call_id = request.tool_call["id"]
    steps = (each for each in messages_in(request.state) if isinstance(each, AIMessage))
    if not call_id or sum(c["id"] == call_id for step in steps for c in step.tool_calls) > 1:
        raise SetupError(
            f"The call id {call_id!r} is not unique in this thread. Use thinkact.model_node or "
            "thinkact.wrap_model, which give each call an id of its own."
        )
