"""Search this project's manual, then save the finding. The second turn remembers the first.

python examples/search_and_save.py [MODEL]
"""

import sys
from pathlib import Path

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig

from thinkact import create_agent, open_journal
from thinkact.tools import document_tools, file_tools

MANUAL = Path(__file__).parent.parent / "docs"


def main(model: str | BaseChatModel = "local") -> None:
    Path("notes").mkdir(exist_ok=True)
    tools = [*document_tools(MANUAL), *file_tools("notes")]
    with open_journal("notes.db") as journal:
        agent = create_agent(model, tools, checkpointer=journal)
        thread: RunnableConfig = {"configurable": {"thread_id": "notes"}}
        for turn in (
            "Search the documents: how many characters may a calculator expression have?",
            "Append that answer to the file limits.txt.",
        ):
            state = agent.invoke({"messages": [("user", turn)]}, thread)
            print(state["messages"][-1].text)


if __name__ == "__main__":
    main(*sys.argv[1:])
