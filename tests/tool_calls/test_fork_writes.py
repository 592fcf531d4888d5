"""In a fork, a write to a place that a related thread has written to waits for a person."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from tests.support.modes import on, says
from tests.tool_calls.world import decide
from thinkact import create_agent, open_journal, tool
from thinkact.testing import ScriptedModel, call
from thinkact.tool_calls.pipeline import ToolCallExecution
from thinkact.tools import code_tool, email_tool, file_tools


class Office:
    """Tools that nobody has to approve, and the writes that they have made."""

    def __init__(self, journal, folder):
        self.journal, self.folder, self.made = journal, folder, []

        @tool(effect="write")
        def post(url: str = "", channel: str = "", text: str = "") -> str:
            self.made.append(text)
            if text == "fail":
                raise ValueError("refused")
            return "Posted."

        @tool(effect="write")
        def restart(how: str) -> str:
            self.made.append(how)
            return "Restarted."

        @tool(effect="write")
        def erase(path: str) -> str:
            return "Erased."

        self.tools = [email_tool(outbox=folder / "out"), *file_tools(folder), post, restart, erase]

    @property
    def mails(self):
        return len(list((self.folder / "out").iterdir()))

    def run(self, thread, *steps, given=None, **options):
        model = ScriptedModel([*steps, "Done."])
        agent = create_agent(model, self.tools, checkpointer=self.journal, **options)
        return agent.invoke(given or says("Mail ann@example.com."), on(thread))

    def fork_after(self, first, second, source="t", **options):
        self.run(source, first)
        self.journal.copy_thread(source, f"{source}-fork")
        return self.run(f"{source}-fork", second, **options)


@pytest.fixture
def office(journal, tmp_path):
    return Office(journal, tmp_path / "work")


def mail(to="ann@example.com", body="First", **more):
    return call("send_email", to=to, subject=body, body=body, **more)


def append(path, content="First"):
    return call("append_to_file", filepath=path, content=content)


def why(state):
    questions = [question.value for question in state.get("__interrupt__", ())]
    assert all(question["reason"] == "repeat" for question in questions)
    return " ".join(question["why"] for question in questions)


def test_any_spelling_of_a_destination_asks(office):
    (office.folder / "link.txt").symlink_to("log.txt")
    first = [
        mail("ann@example.com", cc="bo@bücher.example"),
        append("log.txt"),
        call("post", url="https://example.com/hook?a=1&b=2"),
        call("post", channel="#Sales"),
        call("erase", path=str(office.folder / "old.txt")),
    ]
    office.run("t", first)
    spellings = {
        "ann@example.com": [
            mail(body="Second"),
            mail(),  # A thread may do so after an answer, but a fork may not.
            mail("Ann <ANN@Example.COM>"),
            mail('"Lee, Ann" <ann@example.com>'),
            mail(["new@example.com", "ann@example.com"]),
            mail("new@example.com", cc="ann@example.com"),
        ],
        "bo@bücher.example": [mail("bo@xn--bcher-kva.example")],
        "log.txt": [
            append(name, "Second")
            for name in ("./log.txt", "a/../log.txt", "link.txt", str(office.folder / "log.txt"))
        ],
        "https://example.com/hook?a=1&b=2": [
            call("post", url="http://EXAMPLE.com:80/hook/?b=2&a=1")
        ],
        "#Sales": [call("post", channel="sales")],
        str(office.folder / "old.txt"): [append("old.txt")],
    }
    for place, calls in spellings.items():
        for number, second in enumerate(calls):
            office.journal.copy_thread("t", fork := f"{place}-{number}")
            assert why(office.run(fork, second)).endswith(f"a write to {place}."), second
    assert (office.mails, len(office.made)) == (1, 2)
    assert (office.folder / "log.txt").read_text() == "First\n"


@pytest.mark.parametrize("approve", [None, "auto", ["send_email"]])
def test_it_asks_once_under_any_rule(office, approve):
    state = office.fork_after(mail(), mail(body="Second"), approve=approve)
    assert (bool(why(state)), office.mails) == (True, 1)
    edit = decide(state, "edit", arguments=mail(body="Third")["args"])
    assert office.run("t-fork", given=edit, approve=approve)["stop_reason"] == "answered"
    assert office.mails == 2


def test_other_writes_run_as_in_any_thread(office):
    assert not why(office.fork_after(mail(), mail("bob@example.com")))
    assert not why(office.run("t-fork", mail("bob@example.com", "Second")))
    assert not why(office.run("t", mail(body="Second")))
    assert not why(office.run("t", mail("bob@example.com", "Third")))
    assert not why(office.run("unrelated", mail(body="Second")))
    assert office.mails == 6
    failed, again = call("post", channel="a", text="fail"), call("post", channel="a", text="ok")
    assert not why(office.fork_after(failed, again, source="failed"))


def test_a_write_of_any_relative_counts_even_during_the_run(journal_location, tmp_path):
    with open_journal(journal_location) as journal:
        office = Office(journal, tmp_path)
        office.run("t", mail())
        journal.copy_thread("t", "one")
        journal.copy_thread("one", "two")

        def after_the_other_fork(_messages):
            office.run("one", mail("cy@example.com"))
            return mail("cy@example.com", "Second")

        state = office.run("two", mail("bob@example.com"), after_the_other_fork)
        assert (why(state).endswith("cy@example.com."), office.mails) == (True, 3)


def test_of_two_forks_that_write_at_the_same_instant_one_asks(
    journal_location, tmp_path, monkeypatch
):
    both_were_judged, record_start = Barrier(2, timeout=60), ToolCallExecution.record_start
    arrived = set()

    def together(execution):
        if (thread := execution.entry.thread) not in arrived:
            arrived.add(thread)
            both_were_judged.wait()
        return record_start(execution)

    with open_journal(journal_location) as journal:
        office = Office(journal, tmp_path / "work")
        office.run("t")
        monkeypatch.setattr(ToolCallExecution, "record_start", together)
        for forks, addresses, asked in (("ab", ["ann", "ann"], 1), ("cd", ["bob", "cy"], 0)):
            for fork in forks:
                journal.copy_thread("t", fork)
            mails = [
                mail(f"{to}@example.com", fork) for to, fork in zip(addresses, forks, strict=True)
            ]
            with ThreadPoolExecutor(2) as pool:
                assert (
                    sum(bool(why(state)) for state in pool.map(office.run, forks, mails)) == asked
                )
        assert office.mails == 3


def test_without_a_destination_it_goes_by_the_tool(office):
    state = office.fork_after(call("restart", how="gently"), call("restart", how="now"))
    assert "has already called restart" in why(state)
    assert not why(office.fork_after(mail(), call("restart", how="first"), source="mailed"))
    assert office.made == ["gently", "first"]


def test_where_a_deleted_thread_wrote_is_not_known(office):
    office.run("t", mail())
    office.journal.copy_thread("t", "fork")
    office.journal.delete_thread("t")
    assert "has been deleted" in why(office.run("fork", mail(body="Second")))
    assert office.mails == 1


def test_a_call_in_a_program_asks_too(office):
    office.tools = [code_tool(office.tools)]
    code = "for to in {}:\n    send_email(to=to, subject='Hi', body={!r})".format
    first = call("run_python", code=code(["ann@example.com"], "First"))
    second = call("run_python", code=code(["bob@example.com", "ann@example.com"], "Second"))
    state = office.fork_after(first, second)
    assert (why(state).endswith("ann@example.com."), office.mails) == (True, 2)
    assert office.run("t-fork", given=decide(state, "approve"))["stop_reason"] == "answered"
    assert office.mails == 3


def test_the_command_asks_under_yes_and_says_why(thinkact, model, smtp):
    flags = (*model.flags, "--smtp", smtp.url, "--yes")
    thinkact("run", model.task("Mail Ann.", mail(), "Sent."), "--thread", "t", *flags)
    reworded = model.task("Write to Ann.", mail(body="Second"), "Not again.")
    ran = thinkact("fork", "t", "--at", 0, "--message", reworded, "--thread", "fork", *flags)
    assert "has already made or begun a write to ann@example.com." in ran.stderr
    [waiting] = thinkact("threads", "show", "fork", "--json").json["pending"]
    assert thinkact("resume", "fork", "--done", waiting["call_id"]).stdout == "Not again.\n"
    assert (thinkact("threads", "export", "fork").json["effects"], len(smtp.mails)) == ([], 1)
