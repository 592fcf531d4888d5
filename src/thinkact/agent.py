"""`create_agent`, and the list of middleware that makes up a step.

A run is LangChain's loop: the model replies, its tool calls run, and so on until it answers. Each
pass is a step. `graph.py` locks the thread around the loop and saves a checkpoint after each node.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

from langchain.agents import create_agent as create_langchain_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import SystemMessage
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.tools import BaseTool

from thinkact.compat import hook_nodes
from thinkact.config import AgentConfig, StepConfig, check_names_differ, resolve_model
from thinkact.errors import SetupError
from thinkact.graph import Graph, durable
from thinkact.limits import Limits
from thinkact.middleware.addresses import ShareAddresses
from thinkact.middleware.base import AnyMiddleware, as_langchain_middleware
from thinkact.middleware.call_ids import KeepCallIds
from thinkact.middleware.changing_tools import RefreshDescriptions
from thinkact.middleware.context_window import FitContextWindow, PrepareMessages
from thinkact.middleware.handover import CheckAddedTools, LeaveRetries, ShowBadReply, StopAtBadReply
from thinkact.middleware.inner_calls import AllowInnerCalls, check_programs_keep_rules
from thinkact.middleware.limits import EnforceLimits, TrackUsage
from thinkact.middleware.loop_detection import DetectLoops
from thinkact.middleware.model import CancellableModelCall, SystemPrompt
from thinkact.middleware.open_calls import CloseOpenCalls, RetryLostCalls
from thinkact.middleware.paging import READ_RESULT, SupplyReadResult
from thinkact.middleware.redaction import KeepRedactions, ShowWholeResult
from thinkact.middleware.stopping import FinalTurn, ReportStopReason
from thinkact.middleware.tools import KeepResultStorable, ReportToolErrors, RunToolCall
from thinkact.middleware.tracing import TraceStep
from thinkact.middleware.wrapping import Model, WrapModel, check_model
from thinkact.middleware.write_order import OrderWrites
from thinkact.models.tool_calling.model import Protocol
from thinkact.patterns.base import Pattern, pattern_named
from thinkact.patterns.roles import RecordNode
from thinkact.patterns.workflow import rewire
from thinkact.subagents import agent_tool
from thinkact.tool_calls.approval import Approve, approval_rule
from thinkact.tool_calls.declaration import Toolable, as_tool, effects_within
from thinkact.tool_calls.program_tools import fit_programs

# Runs are limited by what they use. A caller's own recursion_limit replaces this.
_RECURSION_LIMIT = 1_000_000


def step_middleware(config: StepConfig) -> list[AnyMiddleware]:
    """A step, outermost first. Each model call and each tool call passes down this list."""
    limits = config.limits
    return [
        ReportStopReason(config.ends_on_return_direct),  # Puts `stop_reason` in the state.
        SupplyReadResult(limits),  # Adds the tool that reads the rest of a long result.
        KeepCallIds(),  # Keeps the id that the model gave a call, if it is sure to be unique.
        RecordNode(config.workflow),  # Notes which of a pattern's nodes wrote the reply.
        OrderWrites(config.has_task_per_call),  # Has a write wait for the step's earlier writes.
        KeepResultStorable(),  # Drops an artifact that a checkpoint cannot hold.
        CloseOpenCalls(config.wraps_tool_calls),  # Gives a result to a call that a crash left open.
        TrackUsage(limits),  # Stores in the reply what the run has used.
        TraceStep(),  # Saves the step's spans.
        RetryLostCalls(),  # Skips the model, if a person asked for another try at a call.
        RefreshDescriptions(),  # Tells the model of a file that has appeared in a data folder.
        SystemPrompt(config.prompt),  # Applies the user's prompt, or else gives the date.
        FinalTurn(),  # If one of the next two stops the run, has the model sum up.
        EnforceLimits(limits),  # Stops at a limit of calls, tokens, cost or time.
        DetectLoops(),  # Warns of a repeated call, and stops if the warning does not help.
        AllowInnerCalls(),  # Sends each call that a program makes down the rest of this list.
        ReportToolErrors(),  # Turns a tool's exception into a result for the model.
        *config.pattern_middleware,  # Such as a planner's prompt.
        KeepRedactions(limits),  # Hides from the model what the user's middleware took out.
        StopAtBadReply(),  # Ends the run at a refusal or a cut-off answer.
        *config.middleware,  # The user's own.
        ShowBadReply(),  # Lets that middleware see those two as replies.
        LeaveRetries(config.middleware),  # Does not retry what that middleware retries.
        CheckAddedTools(config.runnable_tools),  # Refuses a tool of theirs that cannot be run.
        ShowWholeResult(),  # Lets that middleware see all of a long result.
        ShareAddresses(),  # Tells subagents the email addresses in the system prompt.
        CancellableModelCall(),  # Lets a cancelled run end without waiting for the model.
        WrapModel(config.protocol),  # Makes any model give whole tool calls or a whole answer.
        FitContextWindow(limits, config.prepare_messages),  # Shortens a long thread.
        # Validates, approves, records and executes a tool call.
        RunToolCall(config.needs_approval, limits, config.has_task_per_call, config.system_prompt),
    ]


def create_agent(
    model: str | Model = "local",
    tools: Sequence[Toolable | dict[str, Any]] | None = None,
    *,
    system_prompt: str | SystemMessage | None = None,
    prompt: str | SystemMessage | Runnable[Any, Any] | Callable[[Any], Any] | None = None,
    approve: Approve = None,
    protocol: Protocol = "auto",
    pattern: str | Pattern = "react",
    limits: Limits | None = None,
    prepare_messages: PrepareMessages | None = None,
    middleware: Sequence[AgentMiddleware[Any, Any, Any]] = (),
    **options: Any,
) -> Graph:
    """Build a ReAct agent, as a compiled LangGraph graph.

    Args:
        model: "local", "local:SOURCE", "provider:name" or any chat model. It may come from
            `with_config`, `bind`, `with_fallbacks` or a configurable `init_chat_model`.
        tools: Plain functions, LangChain tools, and tools made with `thinkact.tool`.
        system_prompt: Replaces the default one, which gives today's date.
        prompt: A system prompt, or a function or runnable from the state to the model's messages.
        approve: Which calls wait for a person: tool names, a predicate, "auto" (writes whose
            destination is not from the user or their data), or a list of these. By default none.
            Waiting needs a `checkpointer`, and ends with `Command(resume=...)`.
        protocol: How the model is asked for calls: "auto", "native", "json", "guided" or "text".
        pattern: How the steps are arranged: a name, or one of `thinkact.patterns` with options.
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
    pattern = pattern if isinstance(pattern, Pattern) else pattern_named(pattern)()

    given = [tool if isinstance(tool, dict) else as_tool(tool) for tool in tools or ()]
    all_tools = [*given, *(tool for owner in middleware for tool in getattr(owner, "tools", ()))]
    check_names_differ(all_tools)
    known = (tool for tool in (*all_tools, *pattern.own_tools()) if isinstance(tool, BaseTool))
    names = [READ_RESULT, *(name for tool in known for name in effects_within(tool))]

    config = AgentConfig(
        needs_approval=approval_rule(approve, names),
        model=resolve_model(model),
        tools=given,
        system_prompt=system_prompt,
        prompt=prompt,
        protocol=protocol,
        limits=limits or Limits(),
        prepare_messages=prepare_messages,
        middleware=middleware,
        options=options,
    )
    # Only these make LangChain warn, and catching warnings affects every thread.
    has_transformers = options.get("transformers") is not None or any(
        getattr(member, "transformers", ()) for member in middleware
    )
    if not has_transformers:
        return _build(pattern.configure(config))
    with warnings.catch_warnings(record=True, action="always") as caught:
        graph = _build(pattern.configure(config))
    for warning in caught:
        warnings.warn(warning.message, stacklevel=2)  # At the user's line, and not at ours.
    return graph


def _build(config: AgentConfig) -> Graph:
    check_model(config.model, config.protocol)
    subagents = [agent_tool(_build(sub), sub.name, sub.description) for sub in config.subagents]
    tools = fit_programs([*subagents, *config.tools])
    added = [tool for owner in config.middleware for tool in getattr(owner, "tools", ())]
    check_names_differ(tools)
    check_programs_keep_rules([*tools, *added], config.middleware)
    if not config.wraps_tool_calls:
        names = {as_tool(tool).name for tool in (*tools, *added) if not isinstance(tool, dict)}
        config = replace(config, runnable_tools=names)
    graph: Graph = create_langchain_agent(
        cast(Any, config.model),  # It only passes the model on to the middleware.
        tools,
        system_prompt=config.system_prompt,
        middleware=as_langchain_middleware(step_middleware(config)),
        **config.options,
    )
    if config.workflow:
        graph = rewire(graph, config.workflow)
    graph = durable(graph.with_config(recursion_limit=_RECURSION_LIMIT), limits=config.limits)
    return graph.copy({"unused_edge": _unused_edge(graph, config)})


def _unused_edge(graph: Graph, config: AgentConfig) -> tuple[str, str] | None:
    """LangChain adds an edge past the tools for middleware that answers calls. Ours never does."""
    may_skip_tools = config.uses_hook("wrap_model_call") or config.options.get("response_format")
    if may_skip_tools or config.workflow:
        return None
    return "model", next(iter(hook_nodes(graph, "before_model")), "model")
