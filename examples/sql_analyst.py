"""Query a table, recover from a wrong column name, and mail the result once it is approved.

python examples/sql_analyst.py [MODEL]
"""

import sys
from pathlib import Path

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from thinkact import create_agent, open_journal
from thinkact.tools import email_tool, sql_tools

CLIENTS = Path(__file__).parent / "clients.csv"
# The table has no such column. The error lists those that it has, and the model tries again.
TASK = "Run SELECT max(balance) FROM clients and email the number to finance@example.com"


def main(model: str | BaseChatModel = "local") -> None:
    tools = [*sql_tools(CLIENTS), email_tool(outbox="outbox")]
    with open_journal("analyst.db") as journal:
        agent = create_agent(model, tools, checkpointer=journal, approve=["send_email"])
        thread: RunnableConfig = {"configurable": {"thread_id": "analyst"}}
        state = agent.invoke({"messages": [("user", TASK)]}, thread)
        while waiting := state.get("__interrupt__"):
            call = waiting[0].value
            agrees = input(f"{call['tool']} {call['arguments']}? [y/N] ").strip().lower() == "y"
            decision = {"type": "approve" if agrees else "reject"}
            state = agent.invoke(Command(resume={waiting[0].id: decision}), thread)
    for message in state["messages"]:
        message.pretty_print()


if __name__ == "__main__":
    main(*sys.argv[1:])
