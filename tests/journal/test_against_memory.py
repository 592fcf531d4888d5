"""Whatever is done to a thread, the journal reads back what LangGraph's InMemorySaver does."""

import itertools

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from langchain_core.messages import (
    AIMessage,
    ChatMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from tests.journal.graphs import row_counts
from tests.support.modes import on

# 8 and 64 messages each fill a level of the stored tree.
ACTIONS = st.lists(
    st.tuples(
        st.sampled_from(
            ["add", "add", "edit", "edit_in_place", "remove", "replace", "branch", "copy", "note"]
        ),
        st.sampled_from([0, 1, 2, 7, 8, 9, 63, 65]),
        st.text(max_size=8) | st.just("long " * 200),
    ),
    min_size=3,
    max_size=8,
)
numbers = itertools.count()


class State(MessagesState):
    action: tuple
    notes: dict


def message(number, text, id):
    calls = [{"name": "look", "args": {"for": [text, number, None]}, "id": f"call-{id}"}]
    return [
        HumanMessage([{"type": "text", "text": text}], id=id, name="user"),
        AIMessage(text, id=id, tool_calls=calls, response_metadata={"number": number}),
        ToolMessage(text, id=id, tool_call_id="call", status="error", artifact={1: b"\xff"}),
        SystemMessage(text, id=id, an_extra_field=number),
        ChatMessage(text, id=id, role="critic"),
    ][number % 5]


def act(state, config):
    kind, number, text = state["action"]
    messages, step = state["messages"], config["metadata"]["langgraph_step"]
    new = [message(n, text, f"{step}-{n}") for n in range(number + 1)]
    if kind == "note":
        return {"notes": {"text": text, "drafts": new}}
    if kind == "replace":
        return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *messages[:number:-1]]}
    if kind in ("edit", "edit_in_place", "remove") and messages:
        chosen = messages[number % len(messages)]
        if kind == "edit_in_place":
            chosen.additional_kwargs.setdefault("notes", []).append(text)
            return {"messages": [chosen]}
        edited = message(number, text, chosen.id)
        return {"messages": [edited if kind == "edit" else RemoveMessage(chosen.id)]}
    return {"messages": new}


def history(graph, thread):
    states = list(graph.get_state_history(on(thread)))
    position = {each.config["configurable"]["checkpoint_id"]: n for n, each in enumerate(states)}
    return [
        (
            each.values,
            each.next,
            (each.metadata["source"], each.metadata["step"]),
            each.parent_config and position[each.parent_config["configurable"]["checkpoint_id"]],
            [task.result for task in each.tasks],
        )
        for each in states
    ]


@seed(3)
@settings(
    max_examples=12,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(actions=ACTIONS)
def test_every_checkpoint_reads_back_as_from_memory(journal, actions):
    builder = StateGraph(State).add_node(act).add_edge(START, "act")
    ours, theirs = builder.compile(journal), builder.compile(InMemorySaver())
    thread = reference = f"thread-{next(numbers)}"
    for action in actions:
        if action[0] == "copy":
            # The copy must stand on its own once its source is gone.
            journal.copy_thread(thread, f"{thread}+")
            journal.delete_thread(thread)
            thread += "+"
        for graph, config in ((ours, on(thread)), (theirs, on(reference))):
            if action[0] == "branch" and (states := list(graph.get_state_history(config))):
                config = states[action[1] % len(states)].config
            graph.invoke({"action": list(action)}, config, durability="sync")
    assert history(ours, thread) == history(theirs, reference)

    journal.prune([thread])
    assert ours.get_state(on(thread)).values == theirs.get_state(on(reference)).values
    journal.delete_thread(thread)
    assert set(row_counts(journal).values()) == {0}
