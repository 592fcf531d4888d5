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
    from thinkact.effects.declare import tool
    from thinkact.effects.execute import idempotency_key
    from thinkact.effects.graph import durable
    from thinkact.journal.saver import open_journal
    from thinkact.loop.limits import Limits
    from thinkact.models.failures import ModelFailure
    from thinkact.models.spec import load_model
    from thinkact.nesting import agent_tool
    from thinkact.nodes import model_node, tools_node
    from thinkact.protocols.model import wrap_model

__all__ = [
    "DecisionError",
    "JournalError",
    "Limits",
    "LockLost",
    "ModelFailure",
    "OutcomeUnknown",
    "SetupError",
    "ThinkactError",
    "ThreadBusy",
    "agent_tool",
    "create_agent",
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
    Limits="loop.limits",
    ModelFailure="models.failures",
    agent_tool="nesting",
    create_agent="agent",
    durable="effects.graph",
    idempotency_key="effects.execute",
    load_model="models.spec",
    model_node="nodes",
    open_journal="journal.saver",
    tool="effects.declare",
    tools_node="nodes",
    wrap_model="protocols.model",
)
