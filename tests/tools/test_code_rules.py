"""`run_python` with the rest of the agent: rules, other kinds of tool, patterns and evaluations."""

import re
import sys
import time
from dataclasses import dataclass
from datetime import date
from typing import Annotated

import pytest
from langchain.agents.middleware import PIIMiddleware, ToolRetryMiddleware, wrap_tool_call
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import InjectedState, ToolRuntime
from langgraph.types import Command

from tests.support.modes import ainvoke, invoke, says
from tests.tool_calls.world import outer_graph
from tests.tools.test_code import ASKING, PEOPLE, REMIND, approving, pending, shop  # noqa: F401
from thinkact import Limits, create_agent, tool
from thinkact.errors import SetupError
from thinkact.evals import evaluate
from thinkact.evals.recording import as_test
from thinkact.patterns import Specialist, Supervisor
from thinkact.testing import ScriptedModel, call
from thinkact.tools import calculate, code_tool, sql_tools

# ruff: noqa: F811


def program(code):
    return call("run_python", code=code)


def told_by(model):
    return model.requests[-1][-1].text


def test_a_predicate_sees_each_call(shop):
    state = shop.run(REMIND, approve=lambda call: "12" in call["args"].get("body", ""))
    assert (len(shop.sent), pending(state)) == (2, [("approval", PEOPLE[2])])


def test_auto_knows_that_the_model_has_seen_data_in_the_description(shop):
    shop.extra = [tool("fetch", effect="read")(lambda url: "A page.")]
    state = shop.run("fetch(url='https://example.com/?q=p0')", approve="auto")
    assert pending(state) == [("approval", None)]


def test_without_a_checkpointer_a_call_that_needs_approval_is_not_made(shop):
    shop.journal = None
    assert (len(pending(shop.run(REMIND, **ASKING))), shop.sent) == (3, [])


def test_a_graph_that_is_not_durable_cannot_ask(shop):
    def plain(model, tools, checkpointer, **options):
        return outer_graph(create_agent(model, tools, **options), checkpointer)

    with pytest.raises(SetupError, match="durable"):
        shop.run(REMIND, shape=plain, **ASKING)
    assert not shop.sent


def test_a_program_has_only_the_tools_that_a_supervisor_leaves_its_agent():
    send = tool("send", effect="write")(lambda: pytest.fail("It was sent."))
    tools = [send, calculate, code_tool([send, calculate])]
    for specialist, steps in [
        (Specialist("mailer", "Mails.", ["send"]), []),
        (Specialist("coder", "Codes.", ["run_python", "calculate"]), [call("coder", task="Go.")]),
    ]:
        model = ScriptedModel([*steps, program("calculate('1')\nsend()"), "No.", "No."])
        create_agent(model, tools, pattern=Supervisor([specialist])).invoke(says("Go."))
        assert "NameError: name 'send'" in model.requests[len(steps) + 1][-1].text


def test_redaction_covers_the_rows_that_a_model_would_not_be_shown(shop):
    shop.change(
        "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 99) "
        "INSERT INTO clients SELECT '', i, iif(i = 99, 'secret', '') FROM n"
    )

    @wrap_tool_call
    def redact(request, handler):
        result = handler(request)
        return result.model_copy(update={"content": result.text.replace("secret", "xxx")})

    shop.run("run_sql(query='SELECT note FROM clients')[-1]['note'].upper()", middleware=[redact])
    assert shop.told.endswith("Value: XXX")


def test_redaction_of_the_thread_alone_is_refused():
    rule = PIIMiddleware("email", apply_to_tool_results=True)
    with pytest.raises(SetupError, match="wrap_tool_call"):
        create_agent(ScriptedModel([]), [code_tool([calculate])], middleware=[rule])


def test_a_middleware_that_raises_ends_the_run_as_for_a_direct_call(shop):
    @wrap_tool_call
    def guard(request, handler):
        if request.tool_call["args"].get("to") == PEOPLE[1]:
            raise PermissionError("Not that one.")
        return handler(request)

    with pytest.raises(PermissionError):
        shop.run(REMIND, middleware=[guard])
    shop.resume(None, middleware=[ToolRetryMiddleware(initial_delay=0), guard])
    assert "Calls of send_email: 1 done; 1 failed." in shop.told
    assert len(shop.sent) == 1


def test_a_retrying_middleware_retries_a_read_and_never_a_write(shop):
    outcomes = iter([0, 1])
    shop.extra = [tool("flaky", effect="read")(lambda: 1 / next(outcomes))]
    shop.mishaps = {2: ValueError("busy")}
    shop.run(f"flaky(){REMIND}", middleware=[ToolRetryMiddleware(initial_delay=0)])
    assert "Calls of flaky: 1 done." in shop.told
    assert [to for to, _ in shop.sent] == PEOPLE[:2]


@pytest.mark.parametrize("mode", [invoke, ainvoke])
def test_other_kinds_of_tool(shop, mode):
    async def later(state: Annotated[dict, InjectedState], runtime: ToolRuntime) -> list[int]:
        return [len(state["messages"]), runtime.tool_call_id.count(".")]

    @tool(response_format="content_and_artifact")
    def blocks():
        image = {"type": "image", "url": "https://example.com/a"}
        return [{"type": "text", "text": "A"}, image], None

    @tool("filter", response_format="content_and_artifact")
    def remote():
        return "Two.", {"kind": "thinkact.mcp", "structured_content": {"result": [1, 2]}}

    def replies(call_id: Annotated[str, InjectedToolCallId], stop: bool):
        update = {"messages": [ToolMessage("B", tool_call_id=call_id)]}
        return Command(update=update | ({"stop_reason": "answered"} if stop else {}))

    shop.extra = [later, blocks, remote, replies]
    (shop.folder / "work").mkdir()
    (shop.folder / "work" / "a.txt").write_text("line\n" * 9000)
    code = "print(later(), blocks(), filter_(), replies(False), len(read_file('a.txt').split()))"
    shop.run(f"{code}\nreplies(True)", mode=mode)
    assert shop.told.startswith("Error: replies ran, but its change to the graph's state")
    assert shop.told.endswith("[2, 1] A [1, 2] B 9000")


def test_a_function_gives_the_value_that_it_returned(shop):
    @dataclass
    class Order:
        day: date

    values = [["a", "b"], [], [{"type": "file"}], Order(date(2025, 1, 2)), None, 1e-7, "1.10"]
    shop.extra = [tool("get", effect="read")(lambda n: values[n])]
    shop.run(f"[get(n) for n in range({len(values)})]")
    assert shop.told.endswith(repr([*values[:3], {"day": "2025-01-02"}, *values[4:]]))


def test_an_agent_that_a_tool_starts_is_no_part_of_the_program(shop):
    inner = ScriptedModel([call("run_sql", query="SELECT owes FROM clients"), "Three."])
    helper = create_agent(inner, sql_tools(shop.folder / "shop.db"))
    shop.extra = [tool("ask", effect="read")(lambda: helper.invoke(says("Go."))["stop_reason"])]
    shop.run("ask()")
    assert told_by(inner).startswith("3 rows")


DOUBLING = "x = ['a']\nfor _ in range(60): x = [x, x]\n"


@pytest.mark.parametrize(
    ("code", "told"),
    [
        (f"{DOUBLING}x", "too large to show"),
        (f"{DOUBLING}calculate(x)", "cannot be passed"),
        (f"class A: pass\n{DOUBLING}a = A()\na.x = x\na", "too large to show"),
        ("while True: print('a' * 1000)", "may print 1,000,000"),
        ("print('a' * 10**6)\nsend_email('a@example.com', '', '')", "may print 1,000,000"),
        ("while True:\n  try: calculate('1' * 999)\n  except BaseException: pass", "in all"),
        ("while True:\n  try:\n    while True: pass\n  except BaseException: pass", "time limit"),
        ("x = []\nwhile True: x.append('a' * 10**7 + str(len(x)))", "memory"),
    ],
)
def test_limits(shop, monkeypatch, code, told):
    monkeypatch.setattr("thinkact.tools.code.program.MAX_DATA_CHARS", 5000)
    monkeypatch.setattr("thinkact.tools.code.values.MAX_OUTPUT_CHARS", 5000)
    if told == "time limit":
        monkeypatch.setattr("thinkact.tools.code.sandbox.MAX_SECONDS", 0.1)
    shop.run(code)
    assert told in shop.told
    assert not shop.sent


def test_the_time_limit_of_the_run_holds_after_a_resume(shop, monkeypatch):
    now, passed = time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: now() + sum(passed))
    shop.extra = [tool("slow", effect="write", timeout=1000)(lambda n: passed.append(60))]
    options = {"approve": ["slow"], "limits": Limits(seconds=100)}
    state = shop.run("for n in range(5): slow(n)", **options)
    state = shop.resume(approving(state), **options)
    assert (len(passed), state["stop_reason"]) == (2, "seconds")


def test_a_tool_that_the_agent_has_itself_is_described_once(shop):
    tools = sql_tools(shop.folder / "shop.db")
    renamed = tool("script")(code_tool([*tools, calculate]))
    graph = create_agent(ScriptedModel([]), [*tools, renamed])
    description = graph.nodes["tools"].bound.tools_by_name["script"].description
    assert "def run_sql" in description
    assert "clients" not in description
    assert calculate.description in description


def test_without_the_extra_only_the_call_fails(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("thinkact.tools.code.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.delitem(sys.modules, "thinkact.tools.code")
    monkeypatch.delattr("thinkact.tools.code")
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    from thinkact.tools import code_tool

    with pytest.raises(SetupError, match=re.escape("thinkact[code]")):
        code_tool([])


def test_rewoo_passes_on_the_output_and_puts_no_result_into_code(shop):
    sent = []
    send = tool("send", effect="write")(lambda body: sent.append(body))

    def plan(*items):
        steps = [{"tool": name, "arguments": arguments} for name, arguments in items]
        return call("submit_plan", steps=steps)

    into_code = plan(("calculate", {"expression": "1"}), ("run_python", {"code": "print('#E1')"}))
    good = plan(("run_python", {"code": "calculate('6 * 7')"}), ("send", {"body": "It is #E1."}))
    model = ScriptedModel([into_code, good, "Sent."])
    tools = [calculate, send, code_tool([calculate])]
    create_agent(model, tools, pattern="rewoo").invoke(says("Go."))
    assert "cannot take #E1" in str(model.requests[1])
    assert sent == ["It is 42."]


def test_an_evaluation_judges_the_inner_calls_and_sends_nothing(shop):
    graph = shop.graph(program(REMIND), **ASKING)
    expected = [{"tool": "send_email", "arguments": {"to": to}} for to in PEOPLE[:2]]
    [case] = evaluate(graph, [{"task": "Go.", "must_call": expected}])["cases"]
    [fault] = case["faults"]
    assert fault.startswith("nobody asked for send_email")
    assert not shop.sent


def test_a_thread_with_a_program_replays_as_a_test(shop, monkeypatch):
    shop.resume(approving(shop.run(REMIND, **ASKING)), **ASKING)
    graph = shop.graph(**ASKING).copy({"checkpointer": InMemorySaver()})
    monkeypatch.setattr("thinkact.evals.replaying.load_agent", lambda *_: graph)
    names = {}
    exec(as_test(shop.journal, "t", "shop:agent"), names)
    names["test_the_agent_does_as_it_did"]()
    assert len(shop.sent) == 3


def test_the_export_after_a_resume_has_the_calls_under_the_program(shop, monkeypatch):
    from thinkact.trace import otlp
    from thinkact.trace.spans import tree

    exported = []
    monkeypatch.setattr(otlp, "is_enabled", lambda: True)
    monkeypatch.setattr(otlp, "export", lambda _, spans: exported.append(tree(spans)))
    shop.resume(approving(shop.run(REMIND, **ASKING)), **ASKING)
    [run] = exported[-1]
    [outer] = [span for _, span in run.walk() if span.name == "run_python"]
    assert [span.kind for span in outer.children] == ["wait"] * 3 + ["tool"] * 3
    assert not any(span.content for span in outer.children)
