"""Several waiting calls: their table, its dialogue, `--approve-all`, and programs."""

import json
import random
import re
import shlex
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from rich.cells import cell_len

from tests.support.terminal import Terminal
from thinkact.cli.batch_table import batch_lines
from thinkact.provenance.source import NOWHERE
from thinkact.testing import call
from thinkact.text import printable_json

ASKS = "[l]ater:"
PEOPLE = [f"p{number}@example.com" for number in range(1, 7)]
REMIND = """\
for row in run_sql(query="SELECT email, owes FROM clients ORDER BY email"):
    send_email(to=row["email"], subject="Reminder", body=f"You owe {row['owes']}.")
"""
# Without a database, which takes longer to open than the rest of a test.
LOOP = f"for to in {PEOPLE}: send_email(to=to, subject='Hi', body=f'Dear {{to[:2]}}.')\n"


def program(code):
    return call("run_python", code=code)


def mail(to, body="Hello."):
    return call("send_email", to=to, subject="Hi", body=body)


@pytest.fixture
def arguments(thinkact, model, smtp):
    rows = (f"{address},{110 + number}\n" for number, address in enumerate(PEOPLE, 1))
    Path("clients.csv").write_text("email,owes\n" + "".join(rows))

    def for_replies(*replies):
        flags = ["--code", "--smtp", smtp.url, "--workdir", "work"]
        flags += ["--data", "clients.csv"] if "SELECT" in str(replies) else []
        flags += [*model.flags, "--protocol", "native", "--thread", "t", "--journal", "j.db"]
        return ["run", model.task("Go.", *replies, "Done."), *flags]

    return for_replies


@pytest.fixture
def run(thinkact, arguments):
    return lambda *replies, flags=(): thinkact(*arguments(*replies), "--json", *flags)


@pytest.fixture
def resume(thinkact):
    return lambda *flags: thinkact("resume", "t", "--journal", "j.db", "--json", *flags)


@pytest.fixture
def terminal(arguments):
    with ExitStack() as stack:
        yield lambda *replies, early="": Terminal(stack, arguments(*replies), early)


def sent(smtp):
    return [message["To"] for message in smtp.mails]


def reasons(ran):
    return [question["reason"] for question in ran.json["pending"]]


def table(arguments, width=80, **more):
    question = {"call_id": "c", "tool": "t", "reason": "approval", "sources": []}
    rows = {n: {**question, "arguments": row} for n, row in enumerate(arguments, 1)}
    rows[1] |= more
    return "\n".join(text for text, _ in batch_lines(rows, width))


def test_a_program_pauses_with_one_table_and_approve_all_sends_it(run, resume, smtp, thinkact):
    ran = run(program(REMIND))
    assert (ran.code, reasons(ran), sent(smtp)) == (3, ["approval"] * 6, [])
    assert '  2 |     send_email(to=row["email"], subject="Reminder"' in ran.stderr
    assert ran.stderr.count('subject: "Reminder"') == 1
    assert "thinkact resume t --journal j.db --approve-all" in ran.stderr
    inner = [(call["tool"], call["status"]) for call in ran.json["calls"][0]["calls"]]
    assert inner == [("run_sql", "success"), *[("send_email", "pending")] * 6]
    shown = thinkact("threads", "show", "t", "--journal", "j.db").stdout
    ids = re.findall(r'^ +\d +(\w+) +"p\d@example.com" +"You owe 11\d."$', shown, re.MULTILINE)
    assert len(ids) == 6

    edit = json.dumps({"to": "ann@example.com", "subject": "S", "body": "B"})
    whole_id = ran.json["pending"][1]["call_id"]
    assert "two decisions" in resume("--approve", whole_id, "--reject", ids[1]).stderr
    assert resume("--approve-all", "--reject", "misspelt").code == 2
    assert (resume("--approve-all", "--edit", ids[2], "{}").code, sent(smtp)) == (2, [])
    ran = resume("--approve-all", "--reject", ids[1], "--edit", ids[2], edit)
    assert (ran.code, sent(smtp)) == (0, [PEOPLE[0], "ann@example.com", *PEOPLE[3:]])
    assert "Calls of send_email: 5 done; 1 rejected." in ran.stderr
    statuses = Counter(call["status"] for call in ran.json["calls"][0]["calls"])
    assert statuses == {"success": 6, "rejected": 1}
    traced = thinkact("trace", "t", "--journal", "j.db").stdout
    assert "tool send_email (5 times)" in traced


def test_approve_all_serves_parallel_calls_and_none_that_comes_later(run, resume, smtp):
    run([mail(PEOPLE[0]), mail(PEOPLE[1])], mail(PEOPLE[2]))
    assert (reasons(resume("--approve-all")), sent(smtp)) == (["approval"], PEOPLE[:2])


def test_approve_all_decides_no_unknown_outcome(run, resume, smtp):
    run(program(LOOP))
    smtp.drops_link_after_data = True
    assert reasons(resume("--approve-all")) == ["unknown_outcome"]
    smtp.drops_link_after_data = False
    ran = resume("--approve-all")
    assert (reasons(ran), sent(smtp)) == (["unknown_outcome"], PEOPLE[:1])
    assert resume("--approve-all", "--done", ran.json["pending"][0]["call_id"]).code == 0
    assert sent(smtp) == PEOPLE


FAILS_AFTER_TWO = (
    program(LOOP.replace("]:", "][:2]:") + "1 / 0"),
    program(LOOP.replace("Dear", "Hello")),
)


def test_approve_all_decides_no_repeat(run, resume, smtp):
    run(*FAILS_AFTER_TWO)
    ran = resume("--approve-all")
    assert reasons(ran) == ["repeat"] * 2 + ["approval"] * 4
    assert "May be repeats, so asked about one by one: 2 calls" in ran.stderr
    assert (reasons(resume("--approve-all")), sent(smtp)) == (["repeat"] * 2, PEOPLE[:2])


def test_approve_all_overwrites_only_what_was_shown(run, resume):
    Path("work").mkdir()
    for name in "ab":
        Path(f"work/{name}.csv").write_text("old")
    saves = [call("save_table", query="SELECT 1 AS n", filepath=f"{name}.csv") for name in "ab"]
    assert '! row 2: overwrites "b.csv"' in run(saves).stderr
    Path("work/b.csv").write_text("newer")
    assert reasons(resume("--approve-all")) == ["approval"]
    assert [Path(f"work/{name}.csv").read_text()[-2:] for name in "ab"] == ["1\n", "er"]


def test_a_note_on_the_data_comes_before_the_approval(run):
    query = call("run_sql", query="SELECT email, owes FROM clients ORDER BY email")
    with Path("clients.csv").open("a") as file:
        file.write("Total,681\n")
    notes = run(query, flags=("--thread", "plain")).json["notes"]
    assert run(program(REMIND)).json["notes"] == notes


def test_rows_are_left_out_and_edited_at_a_terminal(terminal, smtp):
    session = terminal(program(LOOP), early="a\n")
    for keys in ("y", "0", "5-7", "4-2", "1,3 - 5", "u 1", "s 6"):
        session.answer(ASKS, f"{keys}\r")
    edit = json.dumps({"to": "ann@example.com", "subject": "S", "body": "B"})
    session.answer(ASKS, "e 2\r").answer("Arguments:", "\x15{}\r")
    session.answer(ASKS, "s 2\r")
    assert "the edit is not valid" in session.screen
    session.answer(ASKS, "e 2\r").answer("Arguments:", f"\x15{edit}\r")
    assert sent(smtp) == []
    assert session.answer("[a]pprove 3 of 6", "a\r").exit_code() == 0
    assert sent(smtp) == [PEOPLE[0], "ann@example.com", PEOPLE[5]]
    assert "Left out: rows 3-5. Edited: row 2." in session.screen
    assert session.screen.count("names no rows") == 3


def test_all_are_rejected_with_one_reason(terminal, smtp, model):
    session = terminal([mail(PEOPLE[0]), mail(PEOPLE[1])])
    assert session.answer(ASKS, "r\r").answer("Why", "Not now.\r").exit_code() == 0
    told = [message["content"] for message in model.requests[-1]["messages"][-2:]]
    assert (sent(smtp), [text[-8:] for text in told]) == ([], ["Not now."] * 2)


def test_one_by_one_keeps_the_answers_so_far(terminal, smtp, resume):
    session = terminal(program(LOOP)).answer(ASKS, "2\r").answer(ASKS, "o\r")
    session.answer("Run it?", "e\r").answer("Arguments:", "\x15[]\r")
    for keys in "yyl":
        session.answer("Run it?", f"{keys}\r")
    assert (session.exit_code(), sent(smtp)) == (3, [PEOPLE[0], PEOPLE[2]])
    assert [question["arguments"]["to"] for question in resume().json["pending"]] == PEOPLE[3:]


def test_later_decides_nothing_and_prints_the_changes_as_a_command(terminal, smtp, thinkact):
    session = terminal(program(LOOP)).answer(ASKS, "2-6\r").answer(ASKS, "l\r")
    assert (session.exit_code(), sent(smtp), session.screen.count("Dear p6")) == (3, [], 1)
    command = re.search(r"thinkact (resume .* --approve-all --reject .*)\r", session.screen)[1]
    assert (thinkact(*shlex.split(command)).code, sent(smtp)) == (0, PEOPLE[:1])


def test_all_leaves_out_the_repeats_at_a_terminal(terminal, smtp):
    session = terminal(*FAILS_AFTER_TWO).answer("[a]pprove all 2", "a\r")
    session.answer("[a]pprove 4 of 6", "a\r").answer(ASKS, "a\r").answer(ASKS, "1-2\r")
    assert (session.exit_code(), sent(smtp)) == (0, PEOPLE)


def test_an_answer_does_not_hold_for_a_question_that_has_changed(terminal, resume):
    Path("work").mkdir()
    Path("work/a.csv").write_text("old")
    session = terminal(call("save_table", query="SELECT 1 AS n", filepath="a.csv"))
    session.answer(ASKS, "\r")
    Path("work/a.csv").write_text("newer")
    resume("--approve-all")
    assert session.answer(ASKS, "y\r").answer(ASKS, "l\r").exit_code() == 3
    assert "has changed since it was shown" in session.screen
    assert Path("work/a.csv").read_text() == "newer"


def test_the_table_loses_no_character_at_any_width():
    chance, signs = random.Random(1), "αβγ漢字😀$%&"
    for _ in range(40):
        names, width = "abcdefghij"[: chance.randint(1, 10)], chance.randint(5, 120)
        rows = [
            {name: "".join(chance.choices(signs + " ", k=chance.randint(9, 70))) for name in names}
            for _ in range(2)
        ]
        text, whole = table(rows, width), Counter(printable_json(rows))
        assert [text.count(sign) for sign in signs] == [whole[sign] for sign in signs]
        assert max(map(cell_len, text.split("\n")[1:])) <= max(width, 40)


def test_text_in_the_table_stays_text():
    forged = "\x1b[2J[red]:smile:\n  3  forged\u202e"
    text = table([{"a": forged, forged: 1}, {"a": "x", forged: True}], 200)
    assert r'"\u001b[2J[red]:smile:\n  3  forged\u202e"' in text
    assert (len(text.splitlines()), "\x1b" in text, "true" in text) == (5, False, True)


def test_doubts_and_attachments_are_marked_in_their_row():
    file = {"path": "a.pdf", "use": "attach", "bytes": 5, "sha256": "ab" * 32}
    doubt = NOWHERE.as_source("to", "x", "destination")
    lines = table([{"to": "x"}, {"to": "y"}], sources=[doubt], files=[file]).splitlines()
    assert lines[3:5] == ['!+1  "x"', '  2  "y"']
    assert lines[-2:] == [
        '+ row 1: attaches "a.pdf" (5 bytes, SHA-256 abababababab)',
        f'! row 1: to "x": {NOWHERE.where} (doubtful)',
    ]


def test_a_doubtful_figure_has_a_lesser_mark_and_an_address_is_not_broken():
    rows = [
        {"to": f"a.customer.with.a.long.name{n}@example.com", "body": "word " * 30 + n}
        for n in "12"
    ]
    text = table(rows, sources=[NOWHERE.as_source("body", "1", "figure")])
    assert f'? 1  "{rows[0]["to"]}"  "word word' in text


def test_only_limits_the_tools_of_a_program_too(run, model, smtp):
    ran = run(program(REMIND), flags=("--only", "run_sql", "--yes"))
    offered = [tool["function"]["name"] for tool in model.requests[0]["tools"]]
    assert (offered, sent(smtp)) == (["run_sql", "run_python"], [])
    assert "send_email" in ran.json["calls"][0]["result"]


def test_doctor_runs_a_program_and_names_a_missing_extra(thinkact, model, run, monkeypatch):
    def check():
        checks = thinkact("doctor", "--code", *model.flags, "--json").json["checks"]
        return next(f"{c['status']}: {c['text']}" for c in checks if c["subject"] == "code")

    assert check().startswith("ok: ")
    for name in [name for name in sys.modules if name.startswith("thinkact.tools.code.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    assert check().endswith("pip install 'thinkact[code]'")
    ran = run()
    assert (ran.code, ran.stderr.count("\n")) == (2, 1)
    assert ran.stderr.endswith("pip install 'thinkact[code]'\n")
