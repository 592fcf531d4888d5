"""SIGKILL at every commit of a program that mails each row of a query, after one approval."""

import json
import sqlite3
from contextlib import closing
from functools import cache

from langgraph.types import Command

from tests.support.modes import on, says
from tests.tool_calls.killing import killed_runs
from tests.tool_calls.world import agent
from thinkact.runs.result import find_result
from thinkact.testing import ScriptedModel, call
from thinkact.tools import code_tool, email_tool, sql_tools

ANN, BOB, CY = "ann@example.com", "bob@example.com", "cy@example.com"
PROGRAM = """
import random, time
for row in run_sql(query="SELECT email, owes FROM clients ORDER BY email"):
    body = f"You owe {row['owes']}. Code {random.random()}, at {time.time()}."
    send_email(to=row["email"], subject=SUBJECT, body=body)
"""


def programmer(messages):
    """A model that passes on what it is told of its program."""
    if messages[-1].type == "tool":
        return messages[-1].text
    return call("run_python", code=PROGRAM.replace("SUBJECT", repr(messages[-1].text)))


@cache
def tools_for(folder, smtp_url):
    return [code_tool([*sql_tools(folder / "shop.db"), email_tool(smtp=smtp_url)])]


def reminder(journal, folder, smtp_url):
    tools = tools_for(folder, smtp_url)
    return agent(ScriptedModel([programmer] * 2), tools, journal, approve=["send_email"])


def change_table(folder, script="UPDATE clients SET owes = owes + 1"):
    with closing(sqlite3.connect(folder / "shop.db")) as database:
        database.executescript(f"PRAGMA synchronous = OFF; {script}")


def decide(questions, shown_file, delivered=()):
    """A person who leaves Bob out, notes what was shown, and looks into the mailbox if asked."""
    answers = {}
    for question in questions:
        to, body = (question.value["arguments"][name] for name in ("to", "body"))
        with shown_file.open("a") as shown:
            print(json.dumps([to, body]), file=shown)
        kinds = {
            "approval": "reject" if to == BOB else "approve",
            "unknown_outcome": "done" if to in delivered else "retry",
        }
        answers[question.id] = {"type": kinds[question.value["reason"]]}
    return Command(resume=answers) if answers else None


def remind(journal, thread, folder, smtp_url):
    graph = reminder(journal, folder, smtp_url)
    decisions = decide(graph.invoke(says(thread), on(thread))["__interrupt__"], folder / thread)
    change_table(folder)
    graph.invoke(decisions, on(thread))


def test_wherever_a_program_is_killed_each_mail_goes_once(journal_location, smtp, tmp_path):
    rows = f"('{ANN}', 10), ('{BOB}', 20), ('{CY}', 30)"
    change_table(tmp_path, f"CREATE TABLE clients (email, owes); INSERT INTO clients VALUES {rows}")
    endings = []
    for journal, thread in killed_runs(remind, journal_location, tmp_path, smtp.url):

        def mails(thread=thread):
            return [(mail["To"], mail.get_content().strip()) for mail in smtp.by_subject[thread]]

        graph = reminder(journal, tmp_path, smtp.url)
        sent_before, asked, resumes = len(mails()), [], 0
        while not (result := find_result(journal, thread)) or result.status != "answered":
            assert (resumes := resumes + 1) <= 2, thread
            questions = result.questions if result else []
            asked += [(q.value["reason"], q.value["arguments"]["to"]) for q in questions]
            decisions = decide(questions, tmp_path / thread, dict(mails()))
            change_table(tmp_path)
            graph.invoke(decisions if result else says(thread), on(thread))

        shown = {tuple(json.loads(line)) for line in (tmp_path / thread).read_text().splitlines()}
        assert mails() == sorted(mail for mail in shown if mail[0] != BOB), thread
        assert [to for to, _ in mails()] == [ANN, CY], thread
        assert "send_email: 2 done; 1 rejected." in result.answer, thread
        if [(sent_before, asked)] != endings[-1:]:
            endings.append((sent_before, asked))

    # In the order of the moments, so a decision that is on disk is never asked for again.
    assert endings == [
        (0, [("approval", ANN), ("approval", BOB), ("approval", CY)]),
        (0, [("approval", BOB), ("approval", CY)]),
        (0, [("approval", CY)]),
        (0, []),
        (0, [("unknown_outcome", ANN)]),
        (1, [("unknown_outcome", ANN)]),
        (1, []),
        (1, [("unknown_outcome", CY)]),
        (2, [("unknown_outcome", CY)]),
        (2, []),
    ]
