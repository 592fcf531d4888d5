"""`{user}` in --workdir gives each of a server's users a folder of their own."""

import pytest

from tests.server.in_process import Obedient, calling
from tests.support.team import APPROVE, Team
from thinkact import open_journal
from thinkact.context import with_context
from thinkact.errors import SetupError
from thinkact.runs.build import build_agent, build_tools
from thinkact.runs.runner import Runner
from thinkact.runs.settings import Settings
from thinkact.tools.workdir import Workdir

MAIL = {"to": "a@example.com", "subject": "s", "body": "b"}
SAVE = ("save_table", {"query": "SELECT * FROM pay", "filepath": "pay.csv"})


def ask(team, user, thread, *calls):
    team.post(user, f"threads/{thread}/runs", {"message": calling(*calls)})
    return team.get(user, f"threads/{thread}")


def test_what_one_user_saves_is_out_of_anothers_reach(tmp_path):
    (data := tmp_path / "pay.csv").write_text("name,pay\nann,4321\n")
    settings = Settings(
        data=[str(data)], workdir=f"{tmp_path}/files/{{user}}", outbox=str(tmp_path / "outbox")
    )
    with open_journal(tmp_path / "journal.db") as journal:
        team = Team(journal, create=lambda *_, **__: build_agent(settings, journal, Obedient()))
        [save] = ask(team, "ann", "t", SAVE)["pending"]
        team.decide("boss", {save["call_id"]: APPROVE})
        saved = tmp_path / "files" / "ann" / "pay.csv"
        [file] = team.get("ann", "threads/t/downloads")["files"]
        assert team.send("ann", "GET", file["url"]).content == saved.read_bytes()

        tries = [("read_file", {"filepath": name}) for name in ("pay.csv", "../ann/pay.csv")]
        tries += ["list_files", ("send_email", MAIL | {"attachments": [str(saved)]})]
        seen = ask(team, "bob", "t", *tries)
        assert [call["status"] for call in seen["calls"]] == ["error", "error", "success", "error"]
        assert "The folder is empty." in seen["answer"]
        assert ask(team, "bob", "u", SAVE)["pending"][0]["files"][0]["use"] == "create"

        # An approver's edit and link, and the command's edit, go by the thread's user.
        with_file = {"type": "edit", "arguments": MAIL | {"attachments": ["pay.csv"]}}
        [mail] = ask(team, "bob", "t", ("send_email", MAIL))["pending"]
        team.decide("boss", {mail["call_id"]: with_file}, 422)
        [mail] = ask(team, "ann", "t", ("send_email", MAIL))["pending"]
        runner = Runner(settings, journal, "ann:t", print)
        runner.agent = team.agent
        runner.check_edits(runner.result(), {mail["call_id"]: with_file})
        team.decide("boss", {mail["call_id"]: with_file})
        [attachment] = team.inbox("boss")[0]["attachments"]
        assert team.send("boss", "GET", attachment["url"]).content == saved.read_bytes()

        team.post("ann", "threads/t/forks", {"thread": "f", "at": 1})
        assert team.get("ann", "threads/f")["pending"][0]["files"][0]["use"] == "overwrite"


def test_no_name_leads_to_anothers_folder(tmp_path):
    names = [None, "_no-user", "ann", "Ann", "ann.", ".", "..", "é", "É", "名" * 100, "名" * 99]
    work, roots = Workdir(tmp_path / "{user}"), []
    for name in names:
        with with_context(user=name), work.confined(".") as root:
            roots.append(root)
    assert sorted(roots) == sorted(tmp_path.iterdir())
    assert len({root.name.casefold().rstrip(".") for root in roots}) == len(names)


def test_the_shared_documents_may_not_hold_the_users_folders(tmp_path):
    with pytest.raises(SetupError, match="every user can search"):
        build_tools(Settings(docs=str(tmp_path), workdir=f"{tmp_path}/files/{{user}}"))
