"""The guided loop with `run_python`: it asks for a program, corrects it, and reports truly."""

import pytest
from langgraph.types import Command

from tests.guided.office import answers, mails, picks, queries, saves
from tests.tool_calling.test_json_mode import grammar_of
from thinkact.tools import code_tool

DESK = "desk@example.com"
MAIL_OWNERS = "Mail each owner their item."
LOOP = """for row in run_sql(query="SELECT * FROM items"):
    send_email(to=row["owner"], subject="Yours", body=row["name"])"""
SENT = [("a@example.org", "Lamp"), ("b@example.org", "Rug")]
MEDIAN = """import statistics
statistics.median(row["size"] for row in run_sql(query="SELECT size FROM items"))"""
PICK = picks("run_python")


@pytest.fixture(autouse=True)
def with_code(office):
    office.tools.append(code_tool(office.tools))


def python(code):
    return f"```python\n{code}\n```"


def test_a_program_that_mails_ends_the_job(office):
    agent = office.run(MAIL_OWNERS, PICK, python(LOOP))
    assert office.sent == SENT
    assert agent.ending == ("answered", "Calls of run_sql: 1 done.\nCalls of send_email: 2 done.")
    choosing, writing = (request["messages"][0]["content"] for request in agent.requests)
    assert "def send_email" not in choosing
    assert "def send_email" in writing
    assert "shelves" in writing


def test_a_rejected_row_is_reported_and_not_tried_again(office):
    agent = office.run(MAIL_OWNERS, PICK, python(LOOP), approve=["send_email"])
    lamp, rug = agent.state["__interrupt__"]
    agent.send(Command(resume={lamp.id: {"type": "approve"}, rug.id: {"type": "reject"}}))
    assert office.sent == SENT[:1]
    assert "1 done; 1 rejected" in agent.ending[1]


def test_a_named_recipient_counts_as_written_to(office):
    code = f"send_email(to=['{DESK}'], subject='Size', body='41')"
    agent = office.run(f"Mail {DESK} the largest size.", PICK, python(code))
    assert agent.ending[1] == f"Calls of send_email: 1 done.\nValue: Sent to {DESK}."


def test_what_the_program_left_is_done_without_mailing_again(office):
    replies = PICK, python(LOOP), *saves("log.txt", "Done")
    agent = office.run("Mail each owner their item, and save a note in log.txt.", *replies)
    assert office.sent == SENT
    assert "send_email" not in str(grammar_of(agent.requests[2]))
    assert "Nothing" not in agent.ending[1]


def test_a_program_that_fails_among_its_mails_is_corrected(office):
    agent = office.run(MAIL_OWNERS, PICK, python(f"{LOOP}\n    row['nope']"), python(LOOP))
    assert office.sent == SENT
    assert "KeyError" in agent.last_sent()
    assert agent.ending[1].endswith("1 done before, not repeated; 1 done.")


def test_if_it_stays_faulty_the_answer_tells_what_was_sent(office):
    tries = [python(f"{LOOP}\n    row['nope']"), python("def ("), python("1 / 0")]
    agent = office.run(MAIL_OWNERS, PICK, *tries)
    assert office.sent == SENT[:1]
    assert "Calls of send_email: 1 done." in agent.ending[1]
    assert "Nothing" not in agent.ending[1]


def test_after_programs_that_came_to_nothing_the_other_tools_do_the_job(office):
    tries = PICK, *[python("import pandas")] * 3
    direct = *queries("SELECT owner, name FROM items"), *mails("{name}", to="{owner}")
    agent = office.run(MAIL_OWNERS, *tries, *direct)
    assert office.sent == SENT
    assert "run_python" not in str(agent.requests[4:])


@pytest.mark.parametrize("first", [[], [python("x = 29")], [python("1 / 0")]])
def test_a_question_is_answered_from_the_output(office, first):
    replies = PICK, *first, python(MEDIAN), answers("It is 29.0.")
    agent = office.run("What is the median size?", *replies)
    assert agent.ending == ("answered", "It is 29.0.")


def test_an_answer_that_departs_from_the_output_is_doubted(office):
    agent = office.run("What is the median size?", PICK, python(MEDIAN), answers("It is 35."))
    assert "29.0" in agent.ending[1]
    assert "No result holds 35" in agent.ending[1]


def test_a_computed_value_is_filled_into_a_mail(office):
    office.run(f"Mail {DESK} the median size.", PICK, python(MEDIAN), *mails("It is {result}."))
    assert office.sent == [(DESK, "It is 29.0.")]


def test_a_long_output_is_filled_in_whole(office):
    office.run(f"Mail {DESK} the sizes.", PICK, python("'41 ' * 9000"), *mails("{result}"))
    assert office.sent == [(DESK, ("41 " * 9000).strip())]


def test_a_program_with_an_invented_address_is_not_run(office):
    invented = python("send_email(to='owner@example.net', subject='', body='')")
    office.run(MAIL_OWNERS, PICK, invented, python(LOOP))
    assert office.sent == SENT


def test_nor_is_one_that_mails_unasked(office):
    office.run("What is the median size?", PICK, python(LOOP), python(MEDIAN), answers("29.0"))
    assert not office.sent
