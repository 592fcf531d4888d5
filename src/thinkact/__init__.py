"""A ReAct agent that can be trusted with real tools."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from thinkact.errors import (
    DecisionError,
    JournalError,
    LockLost,
    OutcomeUnknown,
    SetupError,
    ThinkactError,
    ThreadBusy,
)

if TYPE_CHECKING:
    from thinkact.agent import create_agent
    from thinkact.effects.declare import tool
    from thinkact.effects.execute import idempotency_key
    from thinkact.effects.graph import durable
    from thinkact.journal.saver import open_journal
    from thinkact.loop.limits import Limits
    from thinkact.models.failures import ModelFailure
    from thinkact.models.spec import load_model
    from thinkact.nodes import model_node, tools_node
    from thinkact.protocols.model import wrap_model

# Imported on first use, so that `thinkact --help` does not wait for LangChain.
_HOMES = {
    "Limits": "loop.limits",
    "ModelFailure": "models.failures",
    "create_agent": "agent",
    "durable": "effects.graph",
    "idempotency_key": "effects.execute",
    "load_model": "models.spec",
    "model_node": "nodes",
    "open_journal": "journal.saver",
    "tool": "effects.declare",
    "tools_node": "nodes",
    "wrap_model": "protocols.model",
}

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


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'thinkact' has no attribute {name!r}")
    return getattr(import_module(f"thinkact.{_HOMES[name]}"), name)
