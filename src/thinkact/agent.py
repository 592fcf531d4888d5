"""`create_agent`: LangChain's agent, assembled from thinkact's parts."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from langchain import agents
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.tools import BaseTool

from thinkact.effects.declare import Toolable, as_tool
from thinkact.effects.gate import Approve, Gate, approval_rule
from thinkact.effects.graph import Graph, durable
from thinkact.errors import SetupError
from thinkact.loop.limits import Limits
from thinkact.loop.steps import Loop
from thinkact.loop.window import Prepare, Window
from thinkact.models.spec import load_model
from thinkact.protocols.model import Protocol

# Runs are limited by what they use. A caller's own recursion_limit replaces this.
_GRAPH_STEPS = 1_000_000


def create_agent(
    model: str | BaseChatModel = "local",
    tools: Sequence[Toolable | dict[str, Any]] | None = None,
    *,
    system_prompt: str | SystemMessage | None = None,
    prompt: str | SystemMessage | Runnable[Any, Any] | Callable[[Any], Any] | None = None,
    approve: Approve = None,
    protocol: Protocol = "auto",
    limits: Limits | None = None,
    prepare_messages: Prepare | None = None,
    middleware: Sequence[AgentMiddleware[Any, Any, Any]] = (),
    **options: Any,
) -> Graph:
    """Build a ReAct agent, as a compiled LangGraph graph.

    Args:
        model: "local", "local:SOURCE", "provider:name" or any chat model.
        tools: Plain functions, LangChain tools, and tools made with `thinkact.tool`.
        system_prompt: Replaces the default one, which gives today's date.
        prompt: A system prompt, or a function or runnable from the state to the model's messages.
        approve: The names of the tools that wait for a person, or a predicate on the call.
        protocol: How the model is asked for a step: "auto", "native", "json" or "text".
        limits: What one run may use.
        prepare_messages: Changes the messages before each model call; the thread keeps its own.
        middleware: LangChain middleware.
        options: Any other argument of LangChain's `create_agent`, such as `checkpointer`.
    """
    if prompt is not None and system_prompt is not None:
        raise SetupError("Pass prompt or system_prompt, not both.")
    if isinstance(prompt, str | SystemMessage):
        system_prompt, prompt = prompt, None
    elif prompt is not None and not isinstance(prompt, Runnable):
        prompt = RunnableLambda(prompt)
    limits = limits or Limits()
    loop, window = Loop(limits, prompt), Window(protocol, limits, prepare_messages)

    offered = [each if isinstance(each, dict) else as_tool(each) for each in tools or ()]
    added = [each for owner in (loop, *middleware) for each in getattr(owner, "tools", ())]
    names = [each.name for each in (*offered, *added) if isinstance(each, BaseTool)]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise SetupError(f"Two tools are named {repeated[0]!r}. Rename one of them.")
    needs_approval = approval_rule(approve, names)
    gate = Gate(needs_approval, limits.tool_seconds, limits.result_chars, task_per_call=True)

    if isinstance(model, str):
        model = load_model(model)
    window.wrapped(model)  # A wrong model or protocol fails here, not in the first run.
    graph = agents.create_agent(
        model,
        offered,
        system_prompt=system_prompt,
        middleware=[loop, *middleware, window, gate],
        **options,
    )
    return durable(graph.with_config(recursion_limit=_GRAPH_STEPS))
