"""Any agent as another's tool."""

import math
import re
from typing import Annotated, Any

from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolRuntime

from thinkact import flow
from thinkact.effects.declare import INNER_TOOLS, tool
from thinkact.effects.gate import messages_in
from thinkact.effects.graph import Graph, tools_of
from thinkact.effects.marks import NESTED
from thinkact.effects.observations import calls_in, observation
from thinkact.effects.rules import calls_of_step
from thinkact.errors import SetupError
from thinkact.flow import Flow
from thinkact.loop.allowance import Allowance, allowance, limits_of_caller
from thinkact.loop.limits import Limits, Spent
from thinkact.loop.steps import STOP_REASONS

_Task = Annotated[str, "What to do, with every name and number that it needs."]


def agent_tool(agent: Graph, name: str, description: str) -> BaseTool:
    """A tool that gives `agent` a task, and returns its answer.

    The agent runs on its caller's thread, so its calls are approved, recorded and resumed there.
    """
    if not isinstance(agent, CompiledStateGraph) or "messages" not in agent.channels:
        raise SetupError("agent_tool takes a graph with `messages`. Make it with create_agent.")
    if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        raise SetupError(f"An agent's name is up to 64 letters, digits, _ and -, not {name!r}.")

    def hand_over(task: _Task, runtime: ToolRuntime) -> ToolMessage:
        return flow.run(_run(agent, name, task, runtime))

    async def ahand_over(task: _Task, runtime: ToolRuntime) -> ToolMessage:
        return await flow.arun(_run(agent, name, task, runtime))

    made = StructuredTool.from_function(hand_over, ahand_over, name, description)
    made.metadata = {INNER_TOOLS: {each.name: _summary(each) for each in tools_of(agent).values()}}
    # Run again, it goes on from its last step. A timeout would leave it at work unwatched.
    return tool(made, effect="idempotent", timeout=math.inf)


def _summary(inner: BaseTool) -> dict[str, Any]:
    return {k: v for k, v in (inner.metadata or {}).items() if k in ("effect", INNER_TOOLS)}


def _run(agent: Graph, name: str, task: str, runtime: ToolRuntime) -> Flow[ToolMessage]:
    call_id, outer = runtime.tool_call_id or "", messages_in(runtime.state)
    own = Allowance(
        call_id,
        [call["id"] or "" for call in calls_of_step(outer)],
        limits_of_caller.get(Limits(model_calls=None)),
        Spent.in_run(outer, is_under_way=True),
        allowance.get(),
    )
    given = {"messages": [HumanMessage(task, id=f"task-{call_id}")]}
    token = allowance.set(own)
    try:
        state = yield from flow.wait(lambda: agent.invoke(given), lambda: agent.ainvoke(given))
    finally:
        allowance.reset(token)
    messages = state["messages"]
    text, why = str(messages[-1].text), STOP_REASONS.get(state.get("stop_reason") or "")
    if why and why not in text:
        text += f"\n\n[Stopped: {why}.]"
    result = observation(call_id, name, "error" if why else "success", text)
    # Without their results, which the inner agent's own checkpoints hold.
    calls = [{**each, "result": None} for each in calls_in(messages)]
    result.response_metadata[NESTED] = {"usage": Spent.in_run(messages).usage(), "calls": calls}
    return result
