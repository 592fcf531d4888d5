"""An approval shows the files of a call, and holds only for their content."""

import pytest

from tests.tool_calls.mailer import BOSS, Mailer, described, mail, save
from tests.tool_calls.world import SHAPES, Crash, outer_graph
from thinkact import agent_tool, create_agent
from thinkact.context import DryRun, with_context
from thinkact.errors import DecisionError
from thinkact.testing import ScriptedModel, call
from thinkact.tool_calls.pipeline import ToolCallExecution


@pytest.fixture
def mailer(tmp_path, journal):
    made = Mailer(tmp_path, journal)
    made.put("old.csv", "one")
    return made


def files(waiting):
    [question] = waiting
    return question["files"]


def attaching(text, path="old.csv"):
    return [described("attach", path, text)]


def before_the_tool_runs(monkeypatch, action, stage="execute"):
    """Once: after "started" is committed, or with the stage "record_start" just before."""
    original = getattr(ToolCallExecution, stage)

    def patched(*args):
        monkeypatch.setattr(ToolCallExecution, stage, original)
        action()
        return original(*args)

    monkeypatch.setattr(ToolCallExecution, stage, patched)


def crash():
    raise Crash


def plain(model, tools, checkpointer, **options):
    return outer_graph(create_agent(model, tools, **options), checkpointer)


@pytest.mark.parametrize("empty", [{}, {"cc": "", "attachments": []}, {"cc": None}, {"cc": []}])
def test_a_plain_mail_shows_nothing_of_copies_or_files(mailer, empty):
    [question] = mailer.run(call("send_email", to=BOSS, subject="Hi", body="Text", **empty))
    assert question["arguments"] == {"to": BOSS, "subject": "Hi", "body": "Text"}
    assert "files" not in question
    assert (mailer.decide(), mailer.mailed) == ([], [{}])


@pytest.mark.parametrize("shape", SHAPES)
def test_a_file_that_changed_since_the_question_is_asked_about_again(mailer, shape, caplog):
    assert files(mailer.run(mail("old.csv"), shape=shape)) == attaching("one")
    first = mailer.questions
    mailer.put("old.csv", "two")
    assert files(mailer.decide()) == attaching("two")
    assert "'old.csv' was not shown as it is now" in caplog.text
    mailer.questions = first
    assert (files(mailer.decide()), mailer.mailed) == (attaching("two"), [])
    assert (mailer.decide(), mailer.mailed) == ([], [{"old.csv": "two"}])


@pytest.mark.parametrize(("text", "mailed"), [("one", [{"old.csv": "one"}]), ("two", [])])
def test_a_plain_graph_sends_the_approved_content_or_fails(mailer, text, mailed):
    mailer.run(mail("old.csv"), shape=plain)
    mailer.put("old.csv", text)
    assert (mailer.decide(), mailer.mailed) == ([], mailed)
    assert ("changed after the user was asked" in mailer.results[0]) == (not mailed)


@pytest.mark.parametrize("decision", ["approve", "edit"])
def test_a_plain_graph_does_not_replay_an_approval_on_other_content(mailer, monkeypatch, decision):
    mailer.run(mail("old.csv"), shape=plain)
    answer = mailer.decide if decision == "approve" else lambda: mailer.edit(subject="Other")
    before_the_tool_runs(monkeypatch, crash, "record_start")
    with pytest.raises(Crash):
        answer()
    mailer.put("old.csv", "two")
    assert (answer(), mailer.mailed) == ([], [])
    assert "changed after the user was asked" in mailer.results[0]


def test_an_evaluation_may_mail_a_file_that_it_only_pretends_to_save(mailer):
    with with_context(dry_run=DryRun(skips_effects=True)):
        mailer.run([save(), mail("a.csv")], approve=None)
    assert (mailer.results, mailer.mailed) == (["Done.", "Done."], [])


@pytest.mark.parametrize(("decision", "told"), [("approve", "no file"), ("reject", "rejected")])
def test_a_file_that_is_gone_by_the_decision(mailer, decision, told):
    mailer.run(mail("old.csv"))
    (mailer.work.root / "old.csv").unlink()
    assert (mailer.decide(decision), mailer.mailed) == ([], [])
    assert told in mailer.results[0]


def test_a_change_at_the_last_moment_sends_nothing(mailer, monkeypatch):
    mailer.run(mail("old.csv"))
    before_the_tool_runs(monkeypatch, lambda: mailer.put("old.csv", "two"))
    assert (mailer.decide(), mailer.mailed) == ([], [])
    assert "an attachment changed" in mailer.results[0]


def test_a_change_between_a_crash_and_the_resume(mailer, monkeypatch):
    mailer.run(mail("old.csv"))
    before_the_tool_runs(monkeypatch, crash, "record_start")
    with pytest.raises(Crash):
        mailer.decide()
    mailer.put("old.csv", "two")
    assert (files(mailer.resume()), mailer.mailed) == (attaching("two"), [])


@pytest.mark.parametrize("new_message", [None, {"messages": "Well?"}])
def test_an_unknown_outcome_shows_what_may_have_gone(mailer, monkeypatch, new_message):
    mailer.run(mail("old.csv"))
    before_the_tool_runs(monkeypatch, crash)
    with pytest.raises(Crash):
        mailer.decide()
    mailer.put("old.csv", "two")
    [lost] = mailer.resume(new_message)
    assert (lost["reason"], lost["files"]) == ("unknown_outcome", attaching("one"))
    assert (files(mailer.decide("retry")), mailer.mailed) == (attaching("two"), [])
    assert (mailer.decide(), mailer.mailed) == ([], [{"old.csv": "two"}])


def test_an_edit_that_names_another_file_shows_it_first(mailer):
    mailer.put("b.csv", "other")
    mailer.run(mail("old.csv"))
    with pytest.raises(DecisionError, match=r"there is no file 'c\.csv'"):
        mailer.edit(attachments=["c.csv"])
    assert files(mailer.edit(attachments=["b.csv"])) == attaching("other", "b.csv")
    assert (mailer.decide(), mailer.mailed) == ([], [{"b.csv": "other"}])


@pytest.mark.parametrize("kept", [["old.csv"], []])
def test_an_edit_that_names_no_other_file_is_enough(mailer, kept):
    mailer.put("b.csv", "other")
    mailer.run(mail("old.csv", "b.csv"))
    assert mailer.edit(attachments=kept, cc="ann@example.com") == []
    assert mailer.mailed == [dict.fromkeys(kept, "one")]


def test_a_file_that_cannot_be_used_is_refused_before_anyone_is_asked(mailer):
    assert mailer.run(mail("none.csv"), mail("../x"), save("../x")) == []
    for why, result in zip(["no file", "outside", "outside"], mailer.results, strict=True):
        assert why in result


@pytest.mark.parametrize("name", ["a.csv", "old.csv"])
def test_a_mail_is_asked_about_once_its_step_has_saved_its_files(mailer, mode, name):
    waiting = mailer.run([save(name), save("b.csv", "more"), mail(name, "b.csv")], mode=mode)
    assert [question["tool"] for question in waiting] == ["save", "save"]
    assert files(mailer.decide()) == attaching("new", name) + attaching("more", "b.csv")
    assert (mailer.decide(), mailer.mailed) == ([], [{name: "new", "b.csv": "more"}])


def test_a_mail_waits_for_an_append_too(mailer):
    append = call("append_to_file", filepath="old.csv", content="two")
    [first] = mailer.run([append, mail("old.csv")], approve=["append_to_file", "send_email"])
    assert (first["tool"], files(mailer.decide())) == ("append_to_file", attaching("one\ntwo\n"))


def test_the_mails_of_one_step_are_asked_about_together(mailer):
    assert len(mailer.run([mail("old.csv"), mail("old.csv", to="ann@example.com")])) == 2


@pytest.mark.parametrize("how", ["rejected", "renamed", "refused", "invalid"])
def test_an_older_file_does_not_go_in_place_of_one_that_was_not_saved(mailer, how):
    first = call("save", filepath="old.csv") if how == "invalid" else save("./old.csv")
    mailer.run([first, mail("old.csv")], approve=None if how == "refused" else ["save"])
    if how == "rejected":
        mailer.decide("reject")
    elif how == "renamed":
        mailer.edit(filepath="b.csv")
    assert (mailer.questions, mailer.mailed) == ([], [])
    assert "it is an older file" in mailer.results[1]


def test_a_save_that_the_run_has_made_already_does_not_stop_the_mail(mailer):
    mailer.run(save(), [save(), mail("a.csv")], approve=None)
    assert mailer.mailed == [{"a.csv": "new"}]


def test_the_same_mail_is_a_repeat_only_with_the_same_content(mailer):
    append = call("append_to_file", filepath="old.csv", content="two")
    steps = mail("old.csv"), mail("old.csv"), append, mail("old.csv"), save(), mail("old.csv")
    [repeat] = mailer.run(*steps, approve=None)
    assert "already succeeded" in mailer.results[1]
    assert mailer.mailed == [{"old.csv": "one"}, {"old.csv": "one\ntwo\n"}]
    assert (repeat["reason"], repeat["files"]) == ("repeat", attaching("one\ntwo\n"))


def test_a_rejected_mail_may_be_offered_again_with_other_content(mailer):
    append = call("append_to_file", filepath="old.csv", content="two")
    mailer.run(mail("old.csv"), mail("old.csv"), append, mail("old.csv"))
    assert files(mailer.decide("reject")) == attaching("one\ntwo\n")
    assert "already rejected" in mailer.results[1]


def test_the_mail_of_a_subagent_is_bound_too(mailer):
    inner = create_agent(ScriptedModel([mail("old.csv"), "Sent."]), [mailer.email])
    mailer.tools = [agent_tool(inner, "helper", "Mails.")]
    assert files(mailer.run(call("helper", task="Mail."), approve="auto")) == attaching("one")
    mailer.put("old.csv", "two")
    assert files(mailer.decide()) == attaching("two")
    assert (mailer.decide(), mailer.mailed) == ([], [{"old.csv": "two"}])


def test_an_approved_overwrite_keeps_the_permissions(mailer):
    (mailer.work.root / "old.csv").chmod(0o600)
    assert files(mailer.run(save("old.csv"))) == [described("overwrite", "old.csv", "one")]
    assert (mailer.decide(), mailer.read("old.csv")) == ([], "new")
    assert (mailer.work.root / "old.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("approve", [None, ["send_email"]])
def test_nothing_is_overwritten_if_nobody_is_asked(mailer, approve):
    assert (mailer.run(save("old.csv"), approve=approve), mailer.read("old.csv")) == ([], "one")
    assert "such as 'old-2.csv'" in mailer.results[0]


@pytest.mark.parametrize("name", ["a.csv", "old.csv"])
def test_content_that_came_after_the_question_is_asked_about(mailer, name):
    mailer.run(save(name))
    mailer.put(name, "theirs")
    assert files(mailer.decide()) == [described("overwrite", name, "theirs")]
    assert mailer.read(name) == "theirs"


@pytest.mark.parametrize("name", ["a.csv", "old.csv"])
def test_content_that_comes_while_the_tool_runs_is_kept(mailer, name):
    mailer.run(save(name))
    mailer.while_saving = lambda: mailer.put(name, "theirs")
    assert (mailer.decide(), mailer.read(name)) == ([], "theirs")
    assert "nothing was saved" in mailer.results[0]


def test_an_edit_to_the_name_of_an_existing_file_asks_again(mailer):
    assert files(mailer.run(save())) == [described("create", "a.csv")]
    assert files(mailer.edit(filepath="old.csv")) == [described("overwrite", "old.csv", "one")]
    assert (mailer.edit(filepath="b.csv"), mailer.read("b.csv")) == ([], "new")
    assert mailer.read("old.csv") == "one"


def test_two_saves_to_one_name_in_a_step(mailer):
    mailer.run([save(text="first"), save(text="second")])
    assert files(mailer.decide()) == [described("overwrite", "a.csv", "first")]
