"""The rule, the person, the check for repeats and the tool all get the same arguments."""

import itertools
from datetime import date
from decimal import Decimal
from typing import Annotated

import pydantic.v1
import pytest
from langchain_core.callbacks import BaseCallbackManager, Callbacks
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool
from langchain_core.tools import tool as langchain_tool
from langgraph.prebuilt import InjectedState, ToolRuntime
from langgraph.types import Command
from pydantic import AfterValidator, BaseModel, Field, SecretStr, model_validator

from tests.support.modes import on, says
from tests.tool_calls.world import THREAD, Crash
from thinkact import DecisionError, OutcomeUnknown, tool
from thinkact.journal.contract import LedgerEntry
from thinkact.testing import call
from thinkact.tool_calls.decisions import fingerprint, question
from thinkact.tools.files import file_tools

Cents = Annotated[int, AfterValidator(lambda euros: euros * 100)]


def payer(world, default=500, kind=float):
    @tool(effect="write")
    def pay(to: str, amount: kind = default) -> str:
        world.sent.append((to, amount))
        if world.mishaps:
            raise world.mishaps.pop()

    return pay


def paused(world, declared, **arguments):
    graph = world.graph([call(declared.name, **arguments), "Done."], declared, approve=bool)
    [waiting] = graph.invoke(says("Go."), THREAD)["__interrupt__"]
    return graph, waiting


def answer(waiting, kind="approve", **fields):
    return Command(resume={waiting.id: {"type": kind, **fields}})


def approved(world, declared, **arguments):
    """Returns what the person was shown."""
    graph, waiting = paused(world, declared, **arguments)
    graph.invoke(answer(waiting), THREAD)
    return waiting.value["arguments"]


def test_an_argument_named_config_is_the_tools_own(world, mode):
    @langchain_tool
    def deploy(service: str, run: RunnableConfig, config: str = "production") -> str:
        """Deploy a service."""
        return f"{service} to {config} in {run['configurable']['thread_id']}"

    graph, waiting = paused(world, deploy, service="shop", config="staging")
    mode(graph, answer(waiting), THREAD)
    assert world.told == ["shop to staging in t"]


@pytest.mark.parametrize("name", ["callbacks", "run_manager", "runtime", "args", "kwargs", "self"])
def test_so_is_one_with_any_other_name_that_langchain_uses(world, name):
    names = {}
    exec(f"async def deploy({name}: str = 'production'): return {name}", names)
    assert approved(world, tool(names["deploy"]), **{name: "staging"}) == {name: "staging"}
    assert world.told == ["staging"]


def test_what_the_graph_injects_reaches_the_tool_and_not_the_card(world):
    def look(
        to: str,
        state: Annotated[dict, InjectedState],
        call_id: Annotated[str, InjectedToolCallId],
        runtime: ToolRuntime,
        callbacks: Callbacks = None,
    ) -> str:
        is_wired = call_id == runtime.tool_call_id and isinstance(callbacks, BaseCallbackManager)
        return f"{state['messages'][0].text} {is_wired}"

    assert approved(world, tool(look), to="ann") == {"to": "ann"}
    assert world.told == ["Go. True"]


@pytest.mark.parametrize("kind", [float, Decimal])
def test_the_rule_and_the_card_have_the_default(world, kind):
    steps = [call("pay", to="Bob", amount="20"), call("pay", to="Ann")]
    pay = payer(world, kind(500), kind)
    graph = world.graph(steps, pay, approve=lambda call: call["args"]["amount"] > 100)
    [waiting] = graph.invoke(says("Go."), THREAD)["__interrupt__"]
    assert waiting.value["arguments"] == {"to": "Ann", "amount": 500}
    assert [(to, amount, type(amount)) for to, amount in world.sent] == [("Bob", 20, kind)]


def test_a_rule_cannot_change_what_runs(world):
    steps = [call("pay", to="Ann"), "Done."]
    graph = world.graph(steps, payer(world), approve=lambda call: call["args"].clear())
    graph.invoke(says("Go."), THREAD)
    assert world.sent == [("Ann", 500)]


@pytest.mark.parametrize(
    ("decision", "paid"),
    [({}, ("Ann", 500)), ({"kind": "edit", "arguments": {"to": "Bob"}}, ("Bob", 500))],
)
def test_a_default_that_changes_before_the_resume_does_not_run(world, mode, decision, paid):
    _, waiting = paused(world, payer(world), to="Ann")
    mode(world.graph(["Done."], payer(world, default=900)), answer(waiting, **decision), THREAD)
    assert world.sent == [paid]


def test_a_tool_that_has_gained_an_argument_is_not_run_on_the_old_approval(world):
    def pay(to: str, amount: float = 500, fee: int = 30) -> str:
        world.sent.append(fee)

    _, waiting = paused(world, payer(world), to="Ann")
    world.graph(["Done."], tool(pay, effect="write")).invoke(answer(waiting), THREAD)
    assert (world.sent, "the tool has changed" in world.told[0]) == ([], True)


def test_a_factorys_value_is_fixed_through_a_lost_try_and_does_not_hide_a_repeat(world):
    days = (date(2030, 1, day) for day in itertools.count(1))
    pay = payer(world, Field(default_factory=days.__next__), date)
    world.mishaps = [OutcomeUnknown("the link dropped")]
    graph = world.graph([call("pay", to="Ann")] * 2 + ["Done."], pay, approve=["pay"])
    [waiting] = graph.invoke(says("Go."), THREAD)["__interrupt__"]
    assert waiting.value["arguments"] == {"to": "Ann", "amount": "2030-01-01"}
    [waiting] = graph.invoke(answer(waiting), THREAD)["__interrupt__"]
    graph.invoke(says("Well?"), THREAD)
    [repeat] = graph.invoke(answer(waiting, "retry"), THREAD)["__interrupt__"]
    assert (world.sent, repeat.value["reason"]) == ([("Ann", date(2030, 1, 1))] * 2, "repeat")


@pytest.mark.parametrize(
    ("edit", "paid"),
    [(None, ("Ann", 500)), ({"to": "Bob"}, ("Bob", 500)), ({"amount": 7}, ("Ann", 700))],
)
def test_a_validator_is_applied_once(world, edit, paid):
    graph, waiting = paused(world, payer(world, 0, Cents), to="Ann", amount=5)
    shown = waiting.value["arguments"]
    assert shown == {"to": "Ann", "amount": 500}
    graph.invoke(
        answer(waiting, "edit", arguments=shown | edit) if edit else answer(waiting), THREAD
    )
    assert world.sent == [paid]


def test_what_a_validator_makes_of_one_call_is_not_taken_for_another(world):
    steps = [call("pay", to="Ann", amount=500), call("pay", to="Ann", amount=5), "Done."]
    world.graph(steps, payer(world, 0, Cents)).invoke(says("Go."), THREAD)
    assert world.sent == [("Ann", 50000), ("Ann", 500)]


class Invitation(BaseModel):
    guest: str
    state: Annotated[dict, InjectedState]

    @model_validator(mode="after")
    def is_named_by_the_user(self):
        if self.guest not in self.state["messages"][0].text:
            raise ValueError("the user did not name this guest")
        return self


def test_a_validator_sees_the_state_and_refuses_before_a_person_is_asked(world):
    @tool(effect="write", args_schema=Invitation)
    def invite(guest, state):
        world.sent.append(guest)

    steps = [call("invite", guest="Eve"), call("invite", guest="Ann")]
    graph = world.graph(steps, invite, approve=["invite"])
    [waiting] = graph.invoke(says("Invite Ann."), THREAD)["__interrupt__"]
    assert "did not name this guest" in world.told[0]
    with pytest.raises(DecisionError, match=r"still waits.*did not name this guest"):
        graph.invoke(answer(waiting, "edit", arguments={"guest": "Eve"}), THREAD)
    assert (graph.get_state(THREAD).interrupts, world.sent) == ((waiting,), [])


class Line(BaseModel):
    item: str = Field(alias="sku")
    count: int = 1


class Order(BaseModel):
    from_: str = Field("depot", alias="from")
    lines: list[Line]
    tags: set[str] = {"b", "a"}
    key: SecretStr = SecretStr("open sesame")


def test_aliases_nested_defaults_and_secrets(world, journal):
    @tool(effect="write", args_schema=Order)
    def order(from_, lines, tags, key):
        return f"{from_} {lines[0].count} {lines[0].item} {len(key.get_secret_value())}"

    shown = approved(world, order, from_="shop", lines=[{"sku": "lamp"}])
    assert shown == {"from_": "shop", "lines": [{"sku": "lamp", "count": 1}], "tags": ["a", "b"]}
    assert world.told == ["shop 1 lamp 11"]
    assert "sesame" not in str(journal.ledger.happened("t"))


class OldOrder(pydantic.v1.BaseModel):
    to: str
    count: int = 3


def test_a_schema_of_pydantic_1(world):
    order = StructuredTool(name="order", args_schema=OldOrder, func=lambda to, count: count)
    assert (approved(world, order, to="ann"), world.told) == ({"to": "ann", "count": 3}, ["3"])


def test_the_defaults_of_a_json_schema_and_of_its_function(world):
    options = {"type": "object", "properties": {"speed": {"default": "slow"}}}
    properties = {
        "amount": {"type": "number"},
        "config": {"type": "string", "default": "live"},
        "note": {"type": "string", "default": None},
        "options": options,
    }
    pay = StructuredTool(
        name="pay",
        args_schema={"type": "object", "properties": properties},
        func=lambda amount=500, **others: world.sent.append({"amount": amount, **others}),
    )
    shown = approved(world, pay, options={})
    assert (
        [shown] == world.sent == [{"amount": 500, "config": "live", "options": {"speed": "slow"}}]
    )


def test_a_tool_that_is_a_class_keeps_its_state(world):
    class Counter(BaseTool):
        total: int = 0

        def _run(self, step: int = 2) -> int:
            self.total += step
            return self.total

    counter = Counter(name="count", description="Count.")
    assert (approved(world, counter), counter.total) == ({"step": 2}, 2)


@pytest.mark.parametrize("in_one_step", [True, False])
@pytest.mark.parametrize("order", [1, -1])
def test_a_default_spelled_out_is_the_same_call(world, tmp_path, in_one_step, order):
    line = {"filepath": "log.txt", "content": "41"}
    calls = [call("append_to_file", **line), call("append_to_file", **line, timestamp=False)]
    steps = [calls[::order]] if in_one_step else calls[::order]
    world.graph([*steps, "Done."], file_tools(tmp_path)[0]).invoke(says("Go."), THREAD)
    assert (tmp_path / "log.txt").read_text() == "41\n"


@pytest.mark.parametrize(
    "decision", [{"kind": "reject"}, {"kind": "edit", "arguments": {"to": "B"}}]
)
def test_a_refused_call_is_not_put_again_in_another_spelling(world, decision):
    steps = [call("pay", to="Ann"), call("pay", to="Ann", amount=500.0), "Done."]
    graph = world.graph(steps, payer(world), approve=["pay"])
    [waiting] = graph.invoke(says("Go."), THREAD)["__interrupt__"]
    assert graph.invoke(answer(waiting, **decision), THREAD)["stop_reason"] == "answered"
    assert ("Ann", 500) not in world.sent


def as_in_format_1(world, monkeypatch, **arguments):
    """Store entries as the first release did: with the model's own arguments, and no others."""
    encode, written = world.checkpointer.ledger._encode, fingerprint("pay", arguments)

    def unresolved(entry):
        old = {"arguments": arguments, "run_fingerprint": written, "given": None}
        return LedgerEntry(**vars(entry) | old)

    monkeypatch.setattr(
        world.checkpointer.ledger, "_encode", lambda e, *more: encode(unresolved(e), *more)
    )


def test_a_question_of_format_1_is_answered_under_its_own_id(world, journal, monkeypatch):
    as_in_format_1(world, monkeypatch, to="Ann")
    graph, waiting = paused(world, payer(world), to="Ann")
    monkeypatch.undo()
    [entry] = journal.ledger.of_call("t", waiting.value["call_id"])
    state = graph.invoke(answer(question(entry, "approval")), THREAD)
    assert (world.sent, state["stop_reason"]) == ([("Ann", 500)], "answered")
    assert "changed" not in world.told[0]


SPELLINGS = [{"to": "Ann"}, {"to": "Ann", "amount": 500}]


@pytest.mark.parametrize(("then", "now"), list(itertools.product(SPELLINGS, repeat=2)))
def test_a_write_of_format_1_is_not_repeated(world, journal, monkeypatch, then, now):
    def crash(messages):
        raise Crash

    graph = world.graph(
        [call("pay", **then), crash, *[call("pay", **now)] * 2, "Done."], payer(world)
    )
    as_in_format_1(world, monkeypatch, **then)
    with pytest.raises(Crash):
        graph.invoke(says("Go."), THREAD)
    monkeypatch.undo()
    journal.copy_thread("t", "fork")
    assert graph.invoke(None, on("fork"))["__interrupt__"][0].value["reason"] == "repeat"
    assert graph.invoke(None, THREAD)["stop_reason"] == "answered"
    assert world.sent == [("Ann", 500)]
