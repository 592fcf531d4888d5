"""Any agent as another's tool."""

import math
import re
from typing import Annotated, Any

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolRuntime
from pydantic_core import to_json

from thinkact import flow
from thinkact.compat import GraphBubbleUp, tools_of
from thinkact.context import current_context, with_context
from thinkact.errors import SetupError, ThinkactError
from thinkact.flow import Flow, Source
from thinkact.graph import Graph
from thinkact.invocation import Invocation, current_invocation
from thinkact.limits import STOP_REASONS, Budget, Limits, Usage
from thinkact.metadata import SUBAGENT, SUBAGENT_EVIDENCE, SUBAGENT_OUTPUTS
from thinkact.models.tool_calling.addresses import address_metadata
from thinkact.provenance.evidence import for_caller
from thinkact.resources import works_on
from thinkact.tool_calls.declaration import INNER_TOOLS, tool
from thinkact.tool_calls.outcomes import calls_in, latest_calls, messages_in
from thinkact.tool_calls.outputs import stored_outputs
from thinkact.tool_calls.results import error_text, tool_result

_Task = Annotated[str, "What to do, with every name and number that it needs."]


def agent_tool(agent: Graph, name: str, description: str) -> BaseTool:
    """A tool that gives `agent` a task, and returns its answer, as JSON if it is structured.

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
    made.metadata = {INNER_TOOLS: {key: _effects(inner) for key, inner in tools_of(agent).items()}}
    # Run again, it goes on from its last step. A timeout would leave it at work unwatched.
    return tool(works_on(agent)(made), effect="idempotent", timeout=math.inf)


def _effects(inner: BaseTool) -> dict[str, Any]:
    return {k: v for k, v in (inner.metadata or {}).items() if k in ("effect", INNER_TOOLS)}


def _run(agent: Graph, name: str, task: str, runtime: ToolRuntime) -> Flow[ToolMessage]:
    call_id, outer = runtime.tool_call_id or "", messages_in(runtime.state)
    context, invocation = current_context(), current_invocation()
    budget = Budget(
        call_id=call_id,
        parallel_calls=[call["id"] or "" for call in latest_calls(outer)],
        usage_by_call=invocation.subagent_usage,
        limits=context.caller_limits or Limits(model_calls=None),
        used_before=Usage.in_run(outer, is_under_way=True),
        outer=context.caller_budget,
    )
    yield from flow.offload(_count_finished, invocation, budget.parallel_calls)
    given = HumanMessage(task, id=f"task-{call_id}", response_metadata=address_metadata(outer))
    with with_context(caller_budget=budget):
        state, failure = yield from _last_state(agent, given)
    messages = state["messages"]
    structured = None if failure else state.get("structured_response")
    text = str(messages[-1].text) if structured is None else _as_json(structured)
    why = STOP_REASONS.get(state.get("stop_reason") or "")
    if why and why not in text:
        text += f"\n\n[Stopped: {why}.]"
    result = tool_result(call_id, name, "error" if why or failure else "success", failure or text)
    if structured is not None:
        # One level down, so that a model's own "kind" cannot pass for a built-in tool's.
        result.artifact = {"kind": "thinkact.agent", "structured_response": structured}
    # Without their results, which the inner agent's own checkpoints hold.
    calls = [{**call, "result": None} for call in calls_in(messages)]
    SUBAGENT.set(result, {"usage": Usage.in_run(messages).amounts(), "calls": calls})
    SUBAGENT_EVIDENCE.set(result, for_caller(messages, text))
    SUBAGENT_OUTPUTS.set(result, stored_outputs(messages))
    result.response_metadata |= address_metadata(messages)
    return result


def _as_json(structured: Any) -> str:
    return to_json(structured, serialize_unknown=True).decode()


def _last_state(agent: Graph, task: BaseMessage) -> Flow[tuple[dict[str, Any], str | None]]:
    """Run the agent. Returns its state and any error: what it did before one still counts."""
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


def _count_finished(invocation: Invocation, call_ids: list[str]) -> None:
    """Read from the ledger what the step's subagents used that ended before a pause or a crash."""
    for call_id in call_ids:
        for entry in invocation.ledger.of_call(invocation.thread, call_id):
            if isinstance(entry.result, ToolMessage) and (report := SUBAGENT.get(entry.result)):
                invocation.subagent_usage[call_id] = report["usage"]
