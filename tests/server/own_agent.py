"""LangChain's own agent, for `serve --agent`."""

from dataclasses import dataclass

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime, tool
from langgraph.types import interrupt
from pydantic import BaseModel

from tests.server.in_process import Obedient


@dataclass
class Shop:
    shop: str


class Verdict(BaseModel):
    score: int


@tool
def pay(amount: int) -> str:
    """Pay."""
    return f"paid {amount}"


@tool
def wipe() -> str:
    """Wipe."""
    return "wiped"


@tool
def book(runtime: ToolRuntime) -> str:
    """Book seats."""
    seats = interrupt({"question": "<b>Seats?</b>", "free": [1, 2]})
    return f"{seats} for {runtime.server_info.user.identity} at {runtime.context.shop}"


rules = {"pay": True, "wipe": {"allowed_decisions": ["reject"], "description": "For good."}}
agent = create_agent(
    Obedient(),
    [pay, wipe, book],
    middleware=[HumanInTheLoopMiddleware(rules)],
    response_format=ToolStrategy(Verdict),
    context_schema=Shop,
)
