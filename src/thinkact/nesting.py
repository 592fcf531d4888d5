"""Any agent as another's tool."""

import math
import re
from typing import Annotated, Any

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.errors import GraphBubbleUp
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolRuntime

from thinkact import flow
from thinkact.effects.calls import calls_in
from thinkact.effects.declare import INNER_TOOLS, tool
from thinkact.effects.gate import messages_in
from thinkact.effects.graph import Graph, tools_of
from thinkact.effects.marks import NESTED
from thinkact.effects.observations import error_text, observation
from thinkact.effects.rules import calls_of_step
from thinkact.effects.run import current_run
from thinkact.errors import SetupError, ThinkactError
from thinkact.flow import Flow, Source
from thinkact.loop.allowance import Allowance, allowance, limits_of_caller
from thinkact.loop.limits import Limits, Spent
from thinkact.loop.steps import STOP_REASONS
from thinkact.protocols.addresses import vouching_for

_Task = Annotated[str, "What to do, with every name and number that it needs."]


def agent_tool(agent: Graph, name: str, description: str) -> BaseTool:
    """A tool that gives `agent` a task, and returns its answer.

    The agent runs on its caller's thread, so its calls are approved, recorded and resumed there.
    """
    if not isinstance(agent, CompiledStateGraph) or "messages" not in agent.channels:
        raise SetupError("agent_tool takes a graph with `messages`. Make it with create_agent.")
    if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        raise SetupError(f"An agent's name is up to 64 letters, digits, _ and -, not {name!r}.")

    if isinstance(agent.checkpointer, bool):
        # False could not pause for an approval, and True would carry one task into the next.
        agent = agent.copy({"checkpointer": None})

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
    yield from flow.offload(_count_finished, own.parallel_calls)
    given = HumanMessage(task, id=f"task-{call_id}", response_metadata=vouching_for(outer))
    token = allowance.set(own)
    try:
        state, failure = yield from _last_state(agent, given)
    finally:
        allowance.reset(token)
    messages = state["messages"]
    text, why = str(messages[-1].text), STOP_REASONS.get(state.get("stop_reason") or "")
    if why and why not in text:
        text += f"\n\n[Stopped: {why}.]"
    result = observation(call_id, name, "error" if why or failure else "success", failure or text)
    # Without their results, which the inner agent's own checkpoints hold.
    calls = [{**each, "result": None} for each in calls_in(messages)]
    result.response_metadata[NESTED] = {"usage": Spent.in_run(messages).usage(), "calls": calls}
    result.response_metadata |= vouching_for(messages)
    return result


def _last_state(agent: Graph, task: BaseMessage) -> Flow[tuple[dict[str, Any], str | None]]:
    """And the error, if it broke: what it wrote and spent until then must still be told."""
    state = given = {"messages": [task]}
    states = Source[Any](
        lambda: agent.stream(given, stream_mode="values"),
        lambda: agent.astream(given, stream_mode="values"),
    )
    try:
        while (latest := (yield from states.next())) is not Source.END:
            state = {**state, **latest}
    except (GraphBubbleUp, ThinkactError):
        raise  # A pause, or a model that is down. A resume goes on inside the agent.
    except Exception as error:
        return state, error_text(error)
    finally:
        yield from states.close()
    return state, None


def _count_finished(call_ids: list[str]) -> None:
    """Agents of this step that ended before a pause or a crash are not run again to say so."""
    run = current_run()
    for call_id in call_ids:
        for effect in run.ledger.of_call(run.thread, call_id):
            if nested := getattr(effect.result, "response_metadata", {}).get(NESTED):
                run.spent_inside[call_id] = nested["usage"]
