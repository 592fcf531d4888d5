"""A ReAct agent that can be trusted with real tools."""

from typing import TYPE_CHECKING

from thinkact.errors import (
    DecisionError,
    JournalError,
    LockLost,
    OutcomeUnknown,
    SetupError,
    ThinkactError,
    ThreadBusy,
)
from thinkact.lazy import exporter

if TYPE_CHECKING:
    from thinkact.agent import create_agent
    from thinkact.context import current_user
    from thinkact.graph import durable
    from thinkact.journal.saver import open_journal
    from thinkact.limits import Limits
    from thinkact.memory.middleware import MemoryMiddleware
    from thinkact.models.failures import ModelFailure
    from thinkact.models.loading import load_model
    from thinkact.models.tool_calling.model import wrap_model
    from thinkact.nodes import model_node, tools_node
    from thinkact.runs.attaching import attach
    from thinkact.subagents import agent_tool
    from thinkact.tool_calls.declaration import tool
    from thinkact.tool_calls.execution import idempotency_key

__all__ = [
    "DecisionError",
    "JournalError",
    "Limits",
    "LockLost",
    "MemoryMiddleware",
    "ModelFailure",
    "OutcomeUnknown",
    "SetupError",
    "ThinkactError",
    "ThreadBusy",
    "agent_tool",
    "attach",
    "create_agent",
    "current_user",
    "durable",
    "idempotency_key",
    "load_model",
    "model_node",
    "open_journal",
    "tool",
    "tools_node",
    "wrap_model",
]

__getattr__ = exporter(
    __name__,
    Limits="limits",
    MemoryMiddleware="memory.middleware",
    ModelFailure="models.failures",
    agent_tool="subagents",
    attach="runs.attaching",
    create_agent="agent",
    current_user="context",
    durable="graph",
    idempotency_key="tool_calls.execution",
    load_model="models.loading",
    model_node="nodes",
    open_journal="journal.saver",
    tool="tool_calls.declaration",
    tools_node="nodes",
    wrap_model="models.tool_calling.model",
)
