"""Each thing that thinkact.compat assumes of LangGraph and LangChain, tried on their own graphs."""

import asyncio
import re
from typing import Annotated, TypedDict

import httpx
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, wrap_model_call, wrap_tool_call
from langchain.chat_models import init_chat_model
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import StructuredTool
from langchain_core.tools import tool as langchain_tool
from langchain_core.tracers.context import collect_runs
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde import types as serde_types
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import InjectedState, ToolRuntime
from langgraph.types import Command, Interrupt, Send, interrupt

from thinkact import compat
from thinkact.testing import ScriptedModel, call

THREAD = {"configurable": {"thread_id": "t"}}
NO_MESSAGES = {"messages": []}


def graph_of(node, checkpointer=None):
    builder = StateGraph(MessagesState).add_node("node", node).add_edge(START, "node")
    return builder.compile(checkpointer)


def pending_writes(saver):
    return {channel: value for _, channel, value in saver.get_tuple(THREAD).pending_writes}


def test_a_pause_keeps_the_ids_that_we_give_its_questions():
    question, saver = Interrupt("Why?", "a" * 32), InMemorySaver()
    pause = compat.GraphInterrupt([question])

    def ask(state):
        raise pause

    assert graph_of(ask, saver).invoke(NO_MESSAGES, THREAD)["__interrupt__"] == [question]
    assert list(pending_writes(saver)[compat.INTERRUPT_CHANNEL]) == [question]
    assert compat.pending_interrupts(saver.get_tuple(THREAD)) == [question]
    assert list(compat.interrupts_of(pause)) == [question]
    assert isinstance(pause, compat.GraphBubbleUp)
    assert all(map(compat.is_internal_channel, pending_writes(saver)))


def test_an_interrupt_that_was_taken_off_its_checkpoint_is_raised_again():
    saver = InMemorySaver()
    graph = graph_of(lambda state: interrupt("Why?"), saver)
    [question] = graph.invoke(NO_MESSAGES, THREAD)["__interrupt__"]
    saved = saver.get_tuple(THREAD)
    assert compat.writes_that_withdraw(saved, ["another"]) == {}
    [(task_id, writes)] = compat.writes_that_withdraw(saved, [question.id]).items()
    saver.put_writes(saved.config, writes, task_id)
    assert not graph.get_state(THREAD).interrupts
    assert not compat.pending_interrupts(saver.get_tuple(THREAD))
    assert graph.invoke(None, THREAD)["__interrupt__"] == [question]


def test_a_pause_in_a_subgraph_stays_on_the_outer_checkpoint_once_it_is_answered():
    saver = InMemorySaver()
    graph = graph_of(graph_of(lambda state: {"messages": interrupt("Why?")}), saver)
    [question] = graph.invoke(NO_MESSAGES, THREAD)["__interrupt__"]
    graph.invoke(Command(resume="So."), THREAD)
    saved = saver.list({"configurable": {"thread_id": "t", "checkpoint_ns": ""}})
    assert [list(map(list, compat.pauses_of_step(one))) for one in saved] == [[], [[question]], []]


@pytest.mark.parametrize("defer", [False, True])
def test_the_tasks_of_each_step_are_counted_as_langgraph_counts_them(defer):
    builder = StateGraph(MessagesState)
    for name in ("a", "b+", "c", "sent", "skipped", "never"):
        builder.add_node(name, lambda state: None)
    builder.add_node("joined", lambda state: None, defer=defer)
    builder.add_edge(START, "a").add_edge(START, "b+").add_edge("b+", "c")
    builder.add_edge(["a", "b+", "c"], "joined").add_edge(["a", "skipped"], "never")
    builder.add_conditional_edges("joined", lambda state: [Send("sent", state)] * 3)
    graph = builder.compile(saver := InMemorySaver())
    graph.invoke({}, THREAD, durability="sync")
    counted = [compat.count_tasks(saved.checkpoint) for saved in saver.list(THREAD)]
    tasks = [len(state.tasks) for state in graph.get_state_history(THREAD)]
    assert counted[::-1] == tasks[::-1] == [1, 2, 1, 1, 3, 0]


def test_a_nodes_task_is_told_by_its_path():
    paths = {}

    class State(TypedDict):
        by_command: bool
        by_node: bool
        by_sent: bool

    class Saver(InMemorySaver):
        def put_writes(self, config, writes, task_id, task_path=""):
            for channel, _ in writes:
                paths.setdefault(channel, task_path)

    def node(state):
        task(lambda: "Its write is __return__.")().result()
        return Command(update={"by_node": True}, goto=Send("sent", state))

    builder = StateGraph(State).add_node(node).add_edge(START, "node")
    builder.add_node("sent", lambda state: {"by_sent": True})
    builder.compile(Saver()).invoke(Command(update={"by_command": True}, goto="node"), THREAD)
    channels = ("by_command", "by_node", "by_sent", "__return__")
    assert [name for name in channels if compat.is_node_task(paths[name])] == ["by_node", "by_sent"]


def test_a_value_from_before_the_latest_input_is_told_from_a_new_one():
    class State(MessagesState):
        answer: int

    updates = iter([{"answer": 1}, None, {"answer": 1}])
    builder = StateGraph(State).add_node("node", lambda state: next(updates))
    graph = builder.add_edge(START, "node").compile(saver := InMemorySaver())
    for expected in (1, None, 1):
        assert graph.invoke(NO_MESSAGES, THREAD)["answer"] == 1
        assert compat.written_in_latest_run(saver.get_tuple(THREAD), "answer") == expected


def test_the_state_can_be_told_from_the_other_channels():
    graph = graph_of(lambda state: None, InMemorySaver())
    assert [name for name in graph.channels if compat.is_state_channel(name)] == ["messages"]


def test_a_failed_task_leaves_its_error_among_the_pending_writes():
    saver = InMemorySaver()
    with pytest.raises(ZeroDivisionError):
        graph_of(lambda state: 1 / 0, saver).invoke(NO_MESSAGES, THREAD)
    assert "division" in str(pending_writes(saver)[compat.ERROR_CHANNEL])
    assert compat.error_class_name(saver.get_tuple(THREAD)) == "ZeroDivisionError"


def test_an_input_is_stored_before_it_is_applied_and_the_next_one_overwrites_it():
    saver = InMemorySaver()
    graph = graph_of(lambda state: None, saver)
    graph.invoke({"messages": "First."}, THREAD)
    *later, first = saver.list(THREAD)
    assert "First." in str(compat.unapplied_input(first)["messages"])
    assert not any(map(compat.unapplied_input, later))
    assert len(graph.invoke({"messages": "Second."}, first.config)["messages"]) == 1


@pytest.mark.parametrize("by_id", [True, False])
def test_a_resume_map_is_told_from_a_plain_answer_as_langgraph_tells_it(by_id):
    answers = []
    graph = graph_of(lambda state: answers.append(interrupt("Why?")), InMemorySaver())
    [question] = graph.invoke(NO_MESSAGES, THREAD)["__interrupt__"]
    resume = {question.id if by_id else "type": "yes"}
    graph.invoke(Command(resume=resume), THREAD)
    assert compat.is_resume_map(resume) == by_id == (answers == ["yes"])


def test_a_node_can_find_its_checkpointer_and_would_start_a_subgraph():
    seen, saver = [], InMemorySaver()

    def node(state, config):
        seen.append(config["configurable"])

    graph_of(node, saver).invoke(NO_MESSAGES, THREAD)
    assert compat.inherited_checkpointer(seen[0]) is saver
    assert compat.is_subgraph(seen[0])
    assert not compat.is_subgraph(THREAD["configurable"])


def test_a_node_knows_whether_its_graph_runs_inside_another():
    seen = []
    graph = graph_of(lambda state, config: seen.append(compat.is_in_subgraph(config)))
    graph.invoke(NO_MESSAGES)
    graph_of(graph).invoke(NO_MESSAGES)
    assert seen == [False, True]


def test_a_graph_can_be_copied_into_a_subclass_with_its_reducers():
    class Subclass(CompiledStateGraph):
        pass

    copy = compat.copy_as(Subclass, graph_of(lambda state: {"messages": ["Hi."]}))
    assert type(copy) is type(copy.with_config(tags=["a"])) is Subclass
    assert copy.invoke(NO_MESSAGES)["messages"][0].text == "Hi."
    assert compat.reducer_of(copy, "messages") is add_messages


def test_the_nodes_of_langchains_agent_work_in_another_graph():
    def look() -> str:
        """Look."""

    agent = create_agent(ScriptedModel(["Hello."]), [look])
    assert list(compat.tools_of(agent)) == ["look"]
    builder = compat.empty_builder_like(agent)
    compat.copy_node(agent, "model", builder, "planner")
    graph = builder.add_edge(START, "planner").compile()
    [update] = graph.stream({"messages": "Hi."})
    assert update["planner"]["messages"][0].text == "Hello."


def test_hooks_are_nodes_and_run_in_the_order_that_we_list():
    class First(AgentMiddleware):
        def before_model(self, state, runtime):
            pass

        after_model = before_agent = after_agent = before_model

    class Second(First):
        pass

    agent = create_agent(ScriptedModel(["Hello."]), middleware=[First(), Second()])
    ran = [name for update in agent.stream({"messages": "Hi."}) for name in update]
    hooks = ["before_agent", "before_model", "after_model", "after_agent"]
    listed = [name for hook in hooks for name in compat.hook_nodes(agent, hook)]
    assert ran == [*listed[:4], "model", *listed[4:]]
    assert compat.model_node_behind_hooks(agent) == "model"
    assert compat.model_node_behind_hooks(create_agent(ScriptedModel([]))) is None


def test_a_tool_that_nothing_can_run_is_refused_in_langchains_words():
    @wrap_model_call
    def offer(request, handler):
        return handler(request.override(tools=[StructuredTool.from_function(around_call)]))

    message = compat.unknown_tools_message(["around_call"], [])
    with pytest.raises(ValueError, match=re.escape(message)):
        create_agent(ScriptedModel([]), middleware=[offer]).invoke({"messages": "Hi."})


def around_call(function, tool, arguments, checkpointer=None):
    """Run one call in LangChain's own agent, itself a subgraph, with `function` around it."""
    model = ScriptedModel([call(tool.name, **arguments), "Done."])
    agent = create_agent(model, [tool], middleware=[wrap_tool_call(function)])
    options = {"durability": "sync"} if checkpointer else {}
    state = graph_of(agent, checkpointer).invoke({"messages": [("user", "Go.")]}, THREAD, **options)
    return state["messages"][2].text


def test_a_tool_runs_with_the_values_that_were_parsed_beforehand():
    returns = []

    @langchain_tool
    def deploy(state: Annotated[dict, InjectedState], count: int, config: str = "live") -> str:
        """Deploy."""
        return f"{state['messages'][0].text} {count!r} {config}"

    def parse_first(request, handler):
        arguments = {"count": "2", "config": "staging"} | compat.injected_arguments(request)
        values = compat.parse_input(deploy, arguments, request.tool_call["id"])
        stand_in = compat.with_parsed_input(deploy, values, lambda v: returns.append(True) or v)
        return handler(request.override(tool=stand_in))

    assert (around_call(parse_first, deploy, {"count": 9}), returns) == ("Go. 2 staging", [True])


def test_a_call_finds_the_checkpoint_that_its_step_began_at():
    @langchain_tool
    def look() -> str:
        """Look."""

    def name_the_saved_call(request, handler):
        saver, config = compat.checkpoint_of_step(request)
        [saved_call] = (
            saver.get_tuple(config).checkpoint["channel_values"]["messages"][-1].tool_calls
        )
        return ToolMessage(saved_call["name"], tool_call_id=request.tool_call["id"])

    assert around_call(name_the_saved_call, look, {}, InMemorySaver()) == "look"


def test_strict_loading_allows_langgraphs_safe_classes_and_the_listed_ones():
    strict = JsonPlusSerializer(allowed_msgpack_modules=[("shop", "Order")])
    assert compat.may_construct(strict, "uuid", "UUID")
    assert compat.may_construct(strict, "shop", "Order")
    assert not compat.may_construct(strict, "shop", "Other")


def test_the_classes_of_a_transcript_are_known():
    classes = {name: cls for name, cls in vars(serde_types).items() if hasattr(cls, "_fields")}
    values = {name: cls._make(cls._fields) for name, cls in classes.items()}
    assert [name for name in values if not compat.is_transcript(values[name])] == ["_DeltaSnapshot"]
    assert len(values) > 1


def test_a_tools_injected_parameters_are_known_by_name_and_by_type():
    def look(text: str, settings: RunnableConfig, runtime: ToolRuntime, callbacks=None):
        """Look."""

    found = compat.injected_names(StructuredTool.from_function(look))
    assert found == {"settings", "runtime", "callbacks"}


def test_a_configurable_model_tells_its_choices_and_builds_the_chosen_one():
    model = init_chat_model(api_key="none")
    config = {"configurable": {"model": "openai:small", "thread_id": "t"}}
    assert compat.configurable_choices(model, config) == {"model": "openai:small"}
    chosen = compat.configured_model(model, config)
    assert chosen.model_name == "small"
    assert compat.configurable_choices(chosen, config) is None


def test_the_callbacks_of_a_context_can_be_turned_off_for_a_call():
    model = ScriptedModel(["Unseen.", "Seen."])
    with collect_runs() as collected:
        with compat.without_ambient_callbacks():
            model.invoke("Hi.")
        model.invoke("Hi.")
    [run] = collected.traced_runs
    assert "Seen." in str(run.outputs)


def test_a_model_can_tell_whether_its_caller_waits_for_tokens():
    seen = []

    class Noting(FakeMessagesListChatModel):
        def _generate(self, messages, stop=None, run_manager=None):
            seen.append(compat.is_streamed_to_caller(run_manager))
            return super()._generate(messages)

    agent = create_agent(Noting(responses=[AIMessage("Hello.")]))
    for mode in ("updates", "messages"):
        list(agent.stream({"messages": "Hi."}, stream_mode=mode))

    async def read_events():
        return [event async for event in agent.astream_events({"messages": "Hi."})]

    asyncio.run(read_events())
    assert seen == [False, True, True]


def test_chat_openai_is_told_from_a_subclass_and_its_http_client_from_the_users():
    subclass = type("ChatOpenAI", (ChatOpenAI,), {"__module__": __name__})
    plain = ChatOpenAI(api_key="none")
    other = subclass(api_key="none", http_async_client=httpx.AsyncClient())
    assert compat.is_chat_openai(plain)
    assert not compat.is_chat_openai(other)
    assert compat.has_default_http_client(plain.root_async_client)
    assert not compat.has_default_http_client(other.root_async_client)


def test_chat_openai_converts_each_message_by_itself():
    model = ChatOpenAI(model="o3", api_key="none")
    calls = [{"name": "f", "args": {}, "id": "c"}]
    reply = {"role": "ai", "content": "", "tool_calls": calls}
    result = {"role": "tool", "content": "1", "tool_call_id": "c"}
    thread = convert_to_messages([("system", "Be brief."), ("user", "Hi."), reply, result])
    apart = [compat.chat_openai_messages(model, {}, [message])[0] for message in thread]
    assert apart == compat.chat_openai_messages(model, {}, thread)
    assert compat.is_chat_completions_call(model, {})
    assert not compat.is_chat_completions_call(model, {"tools": [{"type": "web_search"}]})
