"""The `json` protocol for SmolLM2."""

import json
import math
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from langchain_core.messages import HumanMessage

from tests.loop.rig import total
from tests.protocols.test_json_steps import SERVERS, grammar_of, written
from thinkact import flow, tool
from thinkact.models.wire import Reply
from thinkact.protocols.schemas import schema_of
from thinkact.protocols.small.calls import ask_calls
from thinkact.protocols.small.grounding import invented_values
from thinkact.protocols.small.work import Work
from thinkact.protocols.step import Step
from thinkact.tools import email_tool, file_tools, sql_tools

ROWS = "\n\n```\n2 rows:\nname\nLamp\nRug\n```"
SMOLLM2 = {"name": "smollm2:1.7b"}


@pytest.mark.parametrize("client", SERVERS)
def test_it_writes_a_dependent_call_again_once_the_result_is_known(rig, client):
    first, guessed = written("query", q="clients"), written("total", numbers=[99])
    known = written("total", numbers=[1, 2])
    replies = [json.dumps([first, guessed]), json.dumps([known]), "Done."]
    agent = rig(replies, client, protocol="json", model=SMOLLM2)
    agent.say()
    assert (agent.ran, agent.ending) == (["clients", [1, 2]], ("answered", "Done."))
    _, second, last = agent.requests
    assert "rows for clients" in str(second)
    assert grammar_of(second).is_valid([known])
    assert not grammar_of(second).is_valid([first])
    assert [last.get("format"), last.get("response_format")] == [None, None]


def test_it_answers_in_plain_words_when_it_needs_no_tool(rig):
    agent = rig(["[]", "Hello."], protocol="json", model=SMOLLM2)
    agent.say()
    assert (agent.ran, agent.ending) == ([], ("answered", "Hello."))


def failing(effect):
    def fetch(name: str) -> str:
        if name != "right":
            raise ValueError("use the name right")
        return "Found."

    return tool(fetch, effect=effect)


@pytest.mark.parametrize(("effect", "may_give_up"), [("read", False), ("write", True)])
def test_it_must_mend_a_failed_read_but_not_a_failed_write(rig, effect, may_give_up):
    tries = [json.dumps([written("fetch", name=name)]) for name in ("wrong", "right")]
    agent = rig([*tries, "Done."], tools=[failing(effect)], protocol="json", model=SMOLLM2)
    agent.say()
    assert agent.results[-1] == "Found."
    assert grammar_of(agent.requests[1]).is_valid([]) == may_give_up


def test_it_is_told_to_own_up_when_its_calls_have_failed(rig):
    wrong = json.dumps([written("fetch", name="wrong")])
    agent = rig([wrong, wrong, "No."], tools=[failing("read")], protocol="json", model=SMOLLM2)
    agent.say()
    assert len(agent.results) == 1
    assert "there is no result" in agent.last_sent()


def calls(name, /, **arguments):
    return json.dumps([written(name, **arguments)])


def picks(name):
    return json.dumps([{"name": name}])


def mails(body):
    return calls("send_email", to="desk@example.com", subject="Note", body=body)


def saves(filepath, content="41"):
    return calls("append_to_file", filepath=filepath, content=content)


def sql(query):
    return calls("run_sql", query=query)


class Office:
    def __init__(self, rig, folder):
        self.rig, self.folder = rig, folder
        with closing(sqlite3.connect(folder / "shop.db")) as db:
            db.executescript(
                "CREATE TABLE shelves (id INTEGER PRIMARY KEY, room TEXT);"
                "CREATE TABLE items (name TEXT, size INTEGER, shelf REFERENCES shelves(id));"
                "INSERT INTO shelves VALUES (1, 'Attic'), (2, 'Cellar');"
                "INSERT INTO items VALUES ('Lamp', 41, 1), ('Rug', 17, 2);"
            )
        (folder / "in.txt").write_text("It is 41.")
        self.tools = [*sql_tools(folder / "shop.db"), *file_tools(folder)]
        self.tools.append(email_tool(outbox=folder / "mail"))

    def run(self, request, *replies, **options):
        agent = self.rig(list(replies), tools=self.tools, protocol="json", model=SMOLLM2, **options)
        agent.say(request)
        assert not agent.provider.replies
        return agent

    @property
    def sent(self):
        return [
            each.read_text().split("\n\n")[1].strip() for each in self.folder.glob("mail/*.eml")
        ]


@pytest.fixture
def office(rig, tmp_path):
    return Office(rig, tmp_path)


JOB = "Mail desk@example.com the largest size."
OUTLINE = "1. Find the largest size.\n2. Mail it to desk@example.com."
LARGEST = sql("SELECT max(size) FROM items")
COPY = "Copy the number from in.txt to out.txt"
READ = calls("read_file", filepath="in.txt")


def test_a_job_is_done_one_step_at_a_time(office):
    agent = office.run(JOB, OUTLINE, LARGEST, picks("send_email"), mails("It is 41."), "Sent.")
    assert (office.sent, agent.ending) == (["It is 41."], ("answered", "Sent."))
    _, first, choice, second, _ = (each["messages"][-1]["content"] for each in agent.requests)
    assert (first, choice) == ("Find the largest size.", "Mail it to desk@example.com.")
    assert second == f"{JOB}\n\nResult of run_sql:\n41\n\n{choice}"
    assert not grammar_of(agent.requests[2]).is_valid([{"name": "append_to_file"}])


def test_a_last_step_that_repeats_a_read_gets_another_tool(office):
    again = picks("run_sql"), LARGEST
    agent = office.run(JOB, OUTLINE, LARGEST, *again, picks("send_email"), mails("41"), "Sent.")
    assert office.sent == ["41"]
    assert not grammar_of(agent.requests[4]).is_valid([{"name": "run_sql"}])


def test_a_job_whose_last_step_gets_no_call_says_so(office):
    agent = office.run(JOB, OUTLINE, LARGEST, picks("send_email"), "[]")
    assert agent.ending[1].startswith("I could not do this step: Mail it to desk@example.com.")


def test_nothing_is_written_after_a_read_that_stays_failed(office):
    wrong = sql("SELECT nothing_like_it")
    agent = office.run(JOB, OUTLINE, wrong, wrong, "It failed.")
    assert (office.sent, agent.ending[1]) == ([], "It failed.\n\n(Nothing was sent or changed.)")


def test_a_write_goes_to_the_file_that_its_step_names(office):
    outline = "1. Read in.txt.\n2. Save the number to out.txt."
    office.run(COPY, outline, READ, picks("append_to_file"), saves("in.txt"), "Saved.")
    assert (office.folder / "in.txt").read_text() == "It is 41."
    assert (office.folder / "out.txt").read_text().split() == ["41"]


def test_a_needless_step_writes_nothing(office):
    outline = "1. Read in.txt.\n2. Copy it.\n3. Put it in out.txt.\n4. Save the file."
    writes = saves("in.txt"), saves("out.txt"), saves("out.txt", "Saved")
    replies = (each for write in writes for each in (picks("append_to_file"), write))
    office.run(COPY, outline, READ, *replies, "Saved.")
    assert (office.folder / "in.txt").read_text() == "It is 41."
    assert (office.folder / "out.txt").read_text().split() == ["41"]


@pytest.mark.parametrize("outline", ["1. Find it.", "1. Read sizes.md.\n2. Mail it.", "Sure!"])
def test_an_outline_of_one_step_or_with_an_invented_file_is_not_followed(office, outline):
    agent = office.run("Give the largest size.", outline, LARGEST, "41.")
    assert "Give the largest size." in agent.last_sent(1)


@pytest.mark.parametrize(("second_try", "sent"), [("41", ["41"]), ("98", [])])
def test_an_invented_number_is_not_sent(office, second_try, sent):
    tries = picks("send_email"), mails("It is 99."), mails(second_try)
    agent = office.run(JOB, OUTLINE, LARGEST, *tries, *["Sent."] * len(sent))
    assert office.sent == sent
    assert ("held 99, which neither you nor a tool gave" in agent.ending[1]) == (not sent)


@pytest.mark.parametrize(
    ("given", "body", "invented"),
    [
        ("1234.567", "$1,234.57, or about 1235", []),
        ("Это 12 500,5", "12500", []),
        ("10,20", "10 and 20", []),
        ("the three largest", "1. Top 3", []),
        ("1234.567", "1234.50 and 77", ["1234.50", "77"]),
    ],
)
def test_a_number_may_be_rounded_and_spelt_another_way(given, body, invented):
    assert invented_values({"args": {"body": body}}, [HumanMessage(given)]) == invented


def test_a_query_that_the_tool_proposes_runs_without_the_model(office):
    unjoined = sql("SELECT name FROM items WHERE room = 'attic'")
    agent = office.run("What is in the attic?", unjoined, "A lamp.")
    assert agent.results[-1] == "1 row:\nname = Lamp"
    assert "Error" not in agent.last_sent()
    assert not grammar_of(agent.requests[0]).is_valid([written("run_sql", query="items")])


@pytest.mark.parametrize(
    ("said", "added"),
    [("They are:", ROWS), ("- Lamp", ROWS), ("See below.", ROWS), ("The Rug is last.", "")],
)
def test_rows_are_shown_as_they_are_and_not_retold(office, said, added):
    agent = office.run("List the items.", "1. List.", sql("SELECT name FROM items"), said)
    assert agent.ending == ("answered", said + added)


def test_a_number_in_the_answer_that_no_query_gave_is_marked(office):
    agent = office.run("Which size is largest?", LARGEST, "It is 41, of 120 in all.")
    assert agent.ending[1].endswith("in all.\n\n(No result holds 120. Do not rely on that.)")


def test_a_letter_that_the_grammar_bent_is_put_back(rig):
    agent = rig([calls("query", q="Z\x0frich"), "Found."], protocol="json", model=SMOLLM2)
    agent.say("Look up Zürich.")
    assert agent.ran == ["Zürich"]


def test_a_sample_from_the_schema_is_not_sent_as_a_finding(office):
    tries = picks("send_email"), mails("The Lamp is 41."), mails("It is 41.")
    office.run(JOB, OUTLINE, LARGEST, *tries, "Sent.")
    assert office.sent == ["It is 41."]


def test_it_cannot_deny_what_it_has_done(office):
    replies = "1. Mail.", mails("Hello."), "I'm sorry, but I can't assist with that."
    agent = office.run("Say hello to desk@example.com", *replies)
    assert agent.ending == ("answered", "Sent to desk@example.com.")


def test_an_answer_from_memory_is_marked(office):
    wrong = sql("SELECT name FROM rivers")
    agent = office.run("Name a river.", "1. Name it.", wrong, wrong, "The Nile.")
    assert (
        agent.ending[1] == "The Nile.\n\n(This is not from your data, which has no table rivers.)"
    )


def test_plan_execute_takes_the_outline_as_its_plan(office):
    replies = OUTLINE, LARGEST, "It is 41.", mails("41"), "Sent.", "Done."
    agent = office.run(JOB, *replies, pattern="plan-execute")
    assert (office.sent, agent.ending) == (["41"], ("answered", "Done."))
    assert "desk@example.com" not in agent.last_sent(1)


def test_a_write_that_is_asked_for_again_still_goes_to_its_steps_file(office):
    outline = "1. Read in.txt.\n2. Save the number to out.txt."
    tries = picks("append_to_file"), saves("out.txt", "99"), saves("in.txt")
    office.run(COPY, outline, READ, *tries, "Saved.")
    assert (office.folder / "out.txt").read_text().split() == ["41"]


def test_nothing_is_sent_after_a_query_that_found_nothing(office):
    agent = office.run(JOB, OUTLINE, sql("SELECT name FROM items WHERE size < 0"))
    assert (office.sent, agent.ending[1][:24]) == ([], "I could not do this step")


def test_a_mail_goes_to_its_steps_address_and_not_to_one_in_a_result(office):
    found = sql("SELECT 'other@example.net' AS note")
    astray = calls("send_email", to="other@example.net", subject="Size", body="It is large.")
    agent = office.run(JOB, OUTLINE, found, picks("send_email"), astray, "Sent.")
    assert agent.results[-1] == "Sent to desk@example.com."


def test_a_write_that_comes_early_is_not_turned_on_a_file_to_be_read(office):
    outline = "1. Find the size.\n2. Look at in.txt.\n3. Save the number to out.txt."
    saving = [picks("append_to_file"), saves("out.txt")] * 2
    office.run(COPY, outline, LARGEST, *saving, "Saved.")
    assert (office.folder / "in.txt").read_text() == "It is 41."
    assert (office.folder / "out.txt").read_text().split() == ["41"]


def test_a_write_that_failed_is_not_tried_again_on_another_steps_file(office):
    outline = "1. Read in.txt.\n2. Save the number to out.txt."
    tries = picks("append_to_file"), saves("../out.txt"), saves("in.txt")
    office.run(COPY, outline, READ, *tries, "Saved.")
    assert (office.folder / "in.txt").read_text() == "It is 41."
    assert (office.folder / "out.txt").read_text().split() == ["41"]


@pytest.mark.parametrize(
    ("tool_name", "doubt", "is_made"),
    [
        ("total", 0.005, True),
        ("total", 0.05, False),
        ("search", 0.05, True),
        ("search", 0.3, False),
    ],
)
def test_a_call_that_it_nearly_declined_is_not_made(tool_name, doubt, is_made):
    def search(query: str) -> str:
        return "Nothing."

    offered = tool(search, effect="read") if tool_name == "search" else total
    rivals = [("<", 1 - doubt), ("The", doubt)]
    first = {"top_logprobs": [{"token": t, "logprob": math.log(odds)} for t, odds in rivals]}
    message = {"content": f"<tool_call>{calls(tool_name)}</tool_call>"}
    body = {"choices": [{"message": message, "logprobs": {"content": [first]}}]}

    def ask(*_, **__):
        yield from ()
        return Reply().whole(body)

    engine = SimpleNamespace(ask=ask, traits=SimpleNamespace(kind="embedded"))
    step = Step([HumanMessage("Go.")], [offered], {tool_name: schema_of(offered)})
    asking = ask_calls(Work.of(step), engine, step.callable, step.messages, may_doubt=True)
    assert bool(flow.run(asking).tool_calls) == is_made


def test_an_outline_that_ends_in_no_write_is_not_followed(office):
    outline = "1. Find the sizes.\n2. Report the largest."
    agent = office.run("Give the largest size.", outline, picks("run_sql"), LARGEST, "41.")
    assert "Give the largest size." in agent.last_sent(2)


def test_plan_execute_takes_a_question_as_one_step_and_does_not_revise_it(office):
    wrong = sql("SELECT nothing_like_it")
    agent = office.run(
        "What is it?", wrong, wrong, "It failed.", "No idea.", pattern="plan-execute"
    )
    assert agent.ending == ("answered", "No idea.")


def test_a_claim_of_a_mail_that_was_never_sent_is_contradicted(office):
    agent = office.run("Say hello to desk@example.com", "1. Mail.", "[]", "I have sent it.")
    assert agent.ending[1] == "I have sent it.\n\n(Nothing was sent or changed.)"
