"""`run_python`: a program's calls are ordinary calls, and wait for a person as one batch."""

import sqlite3
from contextlib import closing

import pytest
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ToolCallLimitMiddleware,
    wrap_tool_call,
)
from langgraph.types import Command, interrupt

from tests.support.modes import invoke, on, says
from tests.tool_calls.world import Crash, agent, hand_built, nested
from thinkact import create_agent, open_journal, tool
from thinkact.errors import SetupError
from thinkact.runs.result import read_result
from thinkact.testing import ScriptedModel, call
from thinkact.tools import calculate, code_tool, email_tool, file_tools, sql_tools
from thinkact.trace.spans import tree

PEOPLE = [f"p{number}@example.com" for number in range(3)]
REMIND = """
for row in run_sql(query="SELECT email, owes FROM clients ORDER BY email"):
    send_email(to=row["email"], subject="Reminder", body=f"You owe {row['owes']}.")
"""


class Shop:
    def __init__(self, folder, journal):
        self.folder, self.journal, self.sent, self.mishaps = folder, journal, [], {}
        self.change("CREATE TABLE clients (email TEXT, owes INTEGER, note TEXT)")
        for number, address in enumerate(PEOPLE):
            self.change(f"INSERT INTO clients VALUES ('{address}', {10 + number}, 'x@evil.test!')")
        self.extra = []

    def change(self, script):
        with closing(sqlite3.connect(self.folder / "shop.db")) as database:
            database.executescript(script)

    def graph(self, *steps, shape=agent, **options):
        """Each is built anew, and shares nothing with the last but the journal."""
        real = email_tool(outbox=self.folder / "mail")

        def send(to, subject, body, cc=""):
            self.sent.append((to, body))
            if mishap := self.mishaps.pop(len(self.sent), None):
                raise mishap
            return real.func(to, subject, body)

        tools = [
            *sql_tools(self.folder / "shop.db"),
            real.model_copy(update={"func": send}),
            *file_tools(self.folder / "work"),
            calculate,
            *self.extra,
        ]
        self.model = ScriptedModel([*steps, "Done."])
        return shape(self.model, [code_tool(tools)], self.journal, **options)

    def run(self, *programs, mode=invoke, **options):
        steps = [call("run_python", code=code) for code in programs]
        return mode(self.graph(*steps, **options), says("Go."), on("t"))

    def resume(self, decisions, *steps, mode=invoke, **options):
        given = Command(resume=decisions) if decisions else None
        return mode(self.graph(*steps, **options), given, on("t"))

    @property
    def told(self):
        return self.model.requests[-1][-1].text


@pytest.fixture
def shop(tmp_path):
    with open_journal(tmp_path / "journal.db") as journal:
        yield Shop(tmp_path, journal)


ASKING = {"approve": ["send_email", "append_to_file"]}


def pending(state):
    return [(q.value["reason"], q.value["arguments"].get("to")) for q in state["__interrupt__"]]


def approving(state):
    return {question.id: {"type": "approve"} for question in state["__interrupt__"]}


def test_tools_return_data_and_the_result_has_the_value_and_the_output(shop):
    shop.change(
        "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000) "
        "INSERT INTO clients SELECT i, i, '' FROM n"
    )

    def rate(currency: str) -> dict[str, float]:
        """Look up a rate."""
        return {currency: 2.0}

    shop.extra = [rate]
    shop.run(
        "rows = run_sql(query='SELECT owes FROM clients')\nprint(len(rows))\n"
        "look_up = rate\ncalculate('1 + 2') * look_up(currency='EUR')['EUR']"
    )
    assert shop.told.endswith("Value: 6.0\nPrinted:\n2003")


def test_the_model_is_shown_typed_signatures(shop):
    description = code_tool([*sql_tools(shop.folder / "shop.db"), calculate]).description
    assert "def run_sql(*, query: str) -> list[dict[str, Any]]:" in description
    assert "clients" in description


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("x = 1\nx / 0", "ZeroDivisionError: division by zero\nAt line 2: x / 0"),
        ("x = 1\ndef (", "At line 2"),
        ("run_sql(query='SELECT nope FROM clients')", "RuntimeError: run_sql: "),
        ("send_email(to='a@example.com')", "subject"),
        ("run_sql(query='SELECT email, email FROM clients')", "Rename one"),
        ("open('/etc/hostname').read()", "PermissionError"),
        ("import os\nos.environ", "not supported"),
        ("import socket", "No module named 'socket'"),
        ("'a' * 10**10", "memory limit"),
        ("def f(): f()\nf()", "RecursionError"),
        ("while True: print('a' * 1000)", "limit"),
        ("while True: pass", "time limit"),
        ("while True: calculate('1')", "may make 20 calls"),
    ],
)
def test_an_error_or_a_limit_ends_in_a_clear_result(shop, monkeypatch, code, told):
    monkeypatch.setattr("thinkact.tools.code.sandbox.MAX_SECONDS", 0.3)
    monkeypatch.setattr("thinkact.tools.code.program.MAX_CALLS", 20)
    shop.run(code)
    assert shop.told.startswith("Error: ")
    assert told in shop.told


@pytest.mark.parametrize("shape", [agent, hand_built, nested])
def test_a_loop_pauses_once_and_what_was_shown_is_sent(shop, shape, mode):
    options = {"shape": shape, "mode": mode, **ASKING}
    state = shop.run(REMIND, **options)
    assert (pending(state)[:3], shop.sent) == ([("approval", to) for to in PEOPLE], [])
    shop.change("UPDATE clients SET owes = 99")
    assert "__interrupt__" not in shop.resume(approving(state), **options)
    assert shop.sent == [(to, f"You owe {10 + n}.") for n, to in enumerate(PEOPLE)]


def test_single_rows_are_edited_or_left_out(shop):
    state = shop.run(REMIND, **ASKING)
    first, second, _ = state["__interrupt__"]
    edit = {"type": "edit", "arguments": second.value["arguments"] | {"body": "Hello."}}
    shop.resume(approving(state) | {first.id: {"type": "reject"}, second.id: edit}, **ASKING)
    assert shop.sent == [(PEOPLE[1], "Hello."), (PEOPLE[2], "You owe 12.")]
    assert "Calls of send_email: 1 rejected; 2 done." in shop.told
    assert "changed by the user" in shop.told


def test_a_decision_on_a_later_row_waits_for_the_earlier_ones(shop):
    state = shop.run(REMIND, **ASKING)
    state = shop.resume({state["__interrupt__"][2].id: {"type": "approve"}}, **ASKING)
    assert (pending(state), shop.sent) == ([("approval", to) for to in PEOPLE[:2]], [])
    shop.resume(approving(state), **ASKING)
    assert [to for to, _ in shop.sent] == PEOPLE


@pytest.mark.parametrize(
    "body", ["saved", "f'It said {saved}'", "saved.upper()", "read_file(filepath='a.txt')"]
)
def test_a_write_that_depends_on_a_write_is_asked_about_when_that_is_done(shop, body):
    code = "saved = append_to_file(filepath='a.txt', content='a.txt')\n"
    state = shop.run(f"{code}send_email(to='a@example.com', subject='', body={body})", **ASKING)
    assert pending(state) == [("approval", None)]
    [question] = shop.resume(approving(state), **ASKING)["__interrupt__"]
    assert "a.txt" in question.value["arguments"]["body"].lower()


def test_the_result_of_a_rejected_call_goes_nowhere(shop):
    code = "r = append_to_file(filepath='a', content='b')\nsend_email('a@example.com', '', f'{r}')"
    options = {"approve": ["append_to_file"]}
    [question] = shop.run(code, **options)["__interrupt__"]
    shop.resume({question.id: {"type": "reject"}}, **options)
    assert not shop.sent
    assert "was rejected" in shop.told


def test_auto_lets_cells_through_and_asks_about_an_address_from_free_text(shop):
    code = REMIND + "note = run_sql(query='SELECT note FROM clients')[0]['note']\n"
    state = shop.run(code + "send_email(to=note[:-1], subject='', body='')", approve="auto")
    assert [to for to, _ in shop.sent] == PEOPLE
    assert pending(state) == [("approval", "x@evil.test")]


def test_after_a_crash_only_the_write_in_flight_is_asked_about(shop):
    code = "import random, time\nstamp = f'{random.random()} {time.time()}'\n"
    code += f"for to in {PEOPLE}: send_email(to=to, subject='', body=stamp)"
    state, shop.mishaps = shop.run(code, **ASKING), {2: Crash()}
    with pytest.raises(Crash):
        shop.resume(approving(state), **ASKING)
    [question] = read_result(shop.journal, "t").questions
    assert question.value["reason"] == "unknown_outcome"
    assert "__interrupt__" not in shop.resume({question.id: {"type": "done"}}, **ASKING)
    assert shop.sent == [
        (to, state["__interrupt__"][0].value["arguments"]["body"]) for to in PEOPLE
    ]


def test_a_program_that_is_written_again_does_not_send_again(shop):
    faulty = REMIND + "    1 / (row['owes'] - 11)"
    shop.run(faulty, REMIND)
    assert [to for to, _ in shop.sent] == PEOPLE
    assert "2 done before, not repeated; 1 done" in shop.told


def test_nor_does_it_send_in_other_words_unasked(shop):
    state = shop.run(REMIND + "    1 / (row['owes'] - 11)", REMIND.replace("You owe", "Pay"))
    assert pending(state) == [("repeat", to) for to in PEOPLE[:2]]
    assert len(shop.sent) == 2


def test_middleware_sees_each_call_and_what_it_hides_stays_hidden(shop):
    seen = []

    @wrap_tool_call
    def redact(request, handler):
        seen.append((request.tool_call["name"], request.runtime.tool_call_id))
        result = handler(request)
        is_query = request.tool_call["name"] == "run_sql"
        return result.model_copy(update={"content": "hidden"}) if is_query else result

    shop.run("run_sql(query='SELECT email FROM clients')", middleware=[redact])
    assert [name for name, _ in seen] == ["run_python", "run_sql"]
    assert seen[0][1] != seen[1][1]
    assert "run_sql gave no rows, but this: hidden" in shop.told


@pytest.mark.parametrize(
    "rule",
    [HumanInTheLoopMiddleware({"calculate": True}), ToolCallLimitMiddleware(run_limit=3)],
    ids=lambda rule: type(rule).__name__,
)
def test_a_rule_that_a_program_would_get_round_is_refused(rule):
    with pytest.raises(SetupError, match="would not see a program's calls of calculate"):
        create_agent(ScriptedModel([]), [code_tool([calculate])], middleware=[rule])


def test_a_tool_with_a_question_of_its_own_is_refused(shop):
    shop.extra = [tool("confirm", effect="read")(lambda: interrupt("Sure?"))]
    assert "__interrupt__" not in shop.run("confirm()")
    assert "Call it directly" in shop.told


def test_the_calls_are_traced_under_the_program(shop):
    shop.run(REMIND)
    [run] = tree(shop.journal.spans.of("t"))
    [program] = [span for _, span in run.walk() if span.name == "run_python"]
    assert [span.name for span in program.children] == ["run_sql", *["send_email"] * 3]
