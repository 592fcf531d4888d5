"""`create_agent` does what LangChain's does."""

import inspect
import threading
from dataclasses import dataclass
from datetime import date
from typing import Annotated

import pytest
from langchain import agents
from langchain.agents.middleware import ModelFallbackMiddleware, PIIMiddleware, dynamic_prompt
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import SystemMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from pydantic import BaseModel

from tests.support.modes import on, says
from tests.support.provider import Provider
from thinkact import SetupError, create_agent, open_journal, tool
from thinkact.testing import ScriptedModel, call


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def texts(state):
    return [each.text for each in state["messages"]]


def test_a_run_thinks_acts_and_answers(mode):
    with ScriptedModel([["I will add.", call("add", a=1, b=2)], "Three."]) as model:
        agent = create_agent(model, [add])
        state = mode(agent, says("1 + 2?"))
    assert isinstance(agent, CompiledStateGraph)
    assert texts(state) == ["1 + 2?", "I will add.", "3", "Three."]
    assert state["stop_reason"] == "answered"
    assert set(agent.get_graph().nodes) == {"__start__", "model", "tools", "__end__"}


def test_every_argument_of_langchains_function_is_taken():
    theirs = list(inspect.signature(agents.create_agent).parameters.values())[2:]
    agent = create_agent(ScriptedModel(["Hi."]), **{each.name: each.default for each in theirs})
    assert texts(agent.invoke(says("Hello."))) == ["Hello.", "Hi."]


def test_the_default_prompt_gives_the_date():
    model = ScriptedModel(["Hi."])
    create_agent(model).invoke(says("Hello."))
    assert date.today().isoformat() in model.requests[0][0].text


@pytest.mark.parametrize(
    "given",
    [
        {"system_prompt": "Be brief."},
        {"prompt": SystemMessage("Be brief.")},
        {"prompt": lambda state: [SystemMessage("Be brief."), *state["messages"]]},
        {"middleware": [dynamic_prompt(lambda request: "Be brief.")]},
    ],
)
def test_a_prompt_replaces_the_default(given, mode):
    model = ScriptedModel(["Hi."])
    mode(create_agent(model, **given), says("Hello."))
    assert [each.text for each in model.requests[0]] == ["Be brief.", "Hello."]


def test_a_tools_error_goes_back_to_the_model(mode):
    def divide(a: int, b: int) -> float:
        """Divide."""
        return a / b

    state = mode(
        create_agent(ScriptedModel([call("divide", a=1, b=0), "No."]), [divide]), says("?")
    )
    assert state["messages"][2].status == "error"
    assert "division by zero" in texts(state)[2]


def test_independent_calls_run_at_once(mode):
    both = threading.Barrier(2, timeout=20)

    def meet(name: str) -> str:
        """Wait for the other."""
        both.wait()
        return name

    model = ScriptedModel([[call("meet", name="a"), call("meet", name="b")], "Met."])
    assert texts(mode(create_agent(model, [meet]), says("Meet.")))[2:4] == ["a", "b"]


def test_the_three_kinds_of_stream():
    with Provider([call("add", a=1, b=2), "One and two make three."]) as provider:
        agent = create_agent(provider.model(), [add])
        events = list(agent.stream(says("1 + 2?"), stream_mode=["values", "updates", "messages"]))
    of = {kind: [e for k, e in events if k == kind] for kind in ("values", "updates", "messages")}
    assert [len(each["messages"]) for each in of["values"]] == [1, 2, 3, 4]
    assert [next(iter(each)) for each in of["updates"]] == ["model", "tools", "model"]
    chunks = [
        m.text for m, where in of["messages"] if where["langgraph_node"] == "model" and m.text
    ]
    assert len(chunks) > 1
    assert "".join(chunks) == "One and two make three."


@pytest.mark.parametrize("saver", ["memory", "journal"])
def test_checkpointers_remember_and_interrupt_before(saver, mode, tmp_path):
    checkpointer = InMemorySaver() if saver == "memory" else open_journal(tmp_path / "j.db")
    model = ScriptedModel([call("add", a=1, b=2), "Three.", "Still three."])
    agent = create_agent(model, [add], checkpointer=checkpointer, interrupt_before=["tools"])
    assert len(mode(agent, says("1 + 2?"), on("t"))["messages"]) == 2
    assert agent.get_state(on("t")).next == ("tools",)
    assert texts(mode(agent, None, on("t")))[2:] == ["3", "Three."]
    mode(agent, says("Sure?"), on("t"))
    assert [each.text for each in model.requests[-1][-3:]] == ["3", "Three.", "Sure?"]


class Sum(BaseModel):
    total: int


@pytest.mark.parametrize("response_format", [Sum, ToolStrategy(Sum)])
def test_a_structured_response_is_checked_and_returned(response_format, mode):
    model = ScriptedModel([call("add", a=1, b=2), call("Sum", total="many"), call("Sum", total=3)])
    state = mode(create_agent(model, [add], response_format=response_format), says("1 + 2?"))
    assert (state["structured_response"], state["stop_reason"]) == (Sum(total=3), "answered")


def test_a_return_direct_tool_ends_the_run(mode):
    agent = create_agent(ScriptedModel([call("add", a=1, b=2)]), [tool(add, return_direct=True)])
    state = mode(agent, says("1 + 2?"))
    assert (texts(state)[-1], state["stop_reason"]) == ("3", "answered")


def test_langchains_middleware_works(mode):
    spare = ScriptedModel(["Noted."])
    middleware = [PIIMiddleware("email"), ModelFallbackMiddleware(spare)]
    agent = create_agent(ScriptedModel([RuntimeError("down")]), middleware=middleware)
    assert texts(mode(agent, says("I am a@example.com")))[-1] == "Noted."
    assert "example.com" not in spare.requests[0][-1].text


def test_tools_reach_the_context_the_store_and_the_state(mode):
    @dataclass
    class Context:
        user: str

    class State(agents.AgentState):
        seen: str

    def remember(
        runtime: ToolRuntime[Context], call_id: Annotated[str, InjectedToolCallId]
    ) -> Command:
        """Remember the user."""
        runtime.store.put(("users",), runtime.context.user, {})
        return Command(
            update={"seen": "yes", "messages": [ToolMessage("ok", tool_call_id=call_id)]}
        )

    store, model = InMemoryStore(), ScriptedModel([call("remember"), "Done."])
    agent = create_agent(model, [remember], store=store, state_schema=State, context_schema=Context)
    assert mode(agent, says("Hi."), context=Context("u1"))["seen"] == "yes"
    assert store.get(("users",), "u1")


def test_callbacks_see_each_call_once():
    seen = []

    class Watcher(BaseCallbackHandler):
        def on_llm_end(self, *_, **__):
            seen.append("model")

        def on_tool_end(self, *_, **__):
            seen.append("tool")

    agent = create_agent(ScriptedModel([call("add", a=1, b=2), "Three."]), [add])
    agent.invoke(says("1 + 2?"), {"callbacks": [Watcher()]})
    assert seen == ["model", "tool", "model"]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"tools": [add, add]}, "Two tools are named 'add'"),
        ({"tools": [add], "approve": ["ad"]}, "'ad'"),
        ({"tools": [lambda: 1]}, "named function"),
        ({"protocol": "xml"}, "native"),
        ({"prompt": "a", "system_prompt": "b"}, "not both"),
    ],
)
def test_a_wrong_argument_fails_at_once(given, said):
    with pytest.raises(SetupError, match=said):
        create_agent(ScriptedModel([]), **given)


def test_the_scripted_model_is_strict():
    with pytest.raises(AssertionError, match="not used"), ScriptedModel(["a", "b"]) as model:
        create_agent(model).invoke(says("Hi."))
    with pytest.raises(AssertionError, match="asked for step 1"):
        create_agent(ScriptedModel([])).invoke(says("Hi."))
