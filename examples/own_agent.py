"""An agent of your own, with a review, a question, a runtime context and a structured answer.

OPENAI_API_KEY=... thinkact serve --agent examples/own_agent.py:agent
"""

from dataclasses import dataclass
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import BaseChatModel
from langgraph.types import interrupt
from pydantic import BaseModel

from thinkact import current_user


@dataclass
class Context:
    shop: str = "main"


class Outcome(BaseModel):
    """How the request ended."""

    order: str
    was_refunded: bool


@tool
def ask_user(question: str) -> str:
    """Ask the user for something that the request leaves out."""
    return str(interrupt(question))


@tool
def refund(order: str, runtime: ToolRuntime[Context]) -> str:
    """Refund an order."""
    shop = (runtime.context or Context()).shop
    return f"Refunded {order} at the {shop} shop, for {current_user() or 'the local user'}."


def agent(model: str | BaseChatModel = "openai:gpt-5-mini") -> Any:
    return create_agent(
        model,
        [ask_user, refund],
        middleware=[HumanInTheLoopMiddleware({"refund": True})],
        response_format=ToolStrategy(Outcome),
        context_schema=Context,
    )
