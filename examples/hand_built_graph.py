"""The loop as a StateGraph of your own, with the tools node replaced by one that keeps a log.

python examples/hand_built_graph.py [MODEL]
"""

import sys
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, MessagesState, StateGraph

from thinkact import durable, model_node, open_journal, tools_node
from thinkact.tools import calculate

TOOLS = [calculate]
run_tools = tools_node(TOOLS)


def route(state: MessagesState) -> str:
    return "tools" if getattr(state["messages"][-1], "tool_calls", None) else END


def logged_tools(state: MessagesState, config: RunnableConfig) -> Any:
    update = run_tools.invoke(state, config)
    for result in update["messages"]:
        print(f"log: {result.name} gave {result.text}")
    return update


def main(model: str | BaseChatModel = "local") -> None:
    builder = StateGraph(MessagesState)
    builder.add_node("model", model_node(model, TOOLS))
    builder.add_node("tools", logged_tools)  # In place of run_tools itself.
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", route, ["tools", END])
    builder.add_edge("tools", "model")
    with open_journal("graph.db") as journal:
        graph = durable(builder.compile(checkpointer=journal))
        state = graph.invoke(
            {"messages": [("user", "What is 1234 * 5678?")]}, {"configurable": {"thread_id": "t"}}
        )
    print(state["messages"][-1].text)


if __name__ == "__main__":
    main(*sys.argv[1:])
