"""The manual's examples run, its commands parse, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.docs import reference
from tests.support.provider import Provider
from tests.support.serving import Hosted
from thinkact.evals.cases import read_cases
from thinkact.models.local import engine
from thinkact.runs.settings import Settings
from thinkact.testing import ScriptedModel, call
from thinkact.tools.mcp.config import read_servers

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
RETURN_NO_STATE = ("evaluation.md", "limits.md", "models.md", "reports.md", "server.md", "tools.md")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands_in(page):
    script = "".join(blocks(page, "sh")).replace("\\\n", "")
    lines = re.findall(r"(?:^|(?<= ))thinkact (.+)", script, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def with_blocks(language):
    chosen = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    """It holds the file that the tutorial's reader saves."""
    monkeypatch.chdir(tmp_path)
    Path("shop.py").write_text(blocks(TUTORIAL, "python")[0])
    monkeypatch.syspath_prepend(tmp_path)


@with_blocks("python")
def test_the_python_runs(page, model, monkeypatch, capsys):
    local = ScriptedModel([call("refund", order="A-17")])
    monkeypatch.setattr(engine, "load_embedded", lambda *_, **__: local)
    code, names = "\n".join(blocks(page, "python")), {}
    if "http://127.0.0.1:8000" in code:
        with Hosted("serve", *model.flags) as server:
            exec(code.replace("http://127.0.0.1:8000", server.url), names)
        assert capsys.readouterr().out.startswith("You said: ")
    else:
        exec(code, names)
    if page.name == "README.md":
        assert [pause.value["tool"] for pause in names["state"]["__interrupt__"]] == ["refund"]
    elif page.name not in RETURN_NO_STATE:
        assert names["state"]["stop_reason"] == "answered"


@with_blocks("sh")
def test_the_commands_parse(page):
    known = dict(reference.commands())
    for words in commands_in(page):
        if not words[0].startswith("--"):
            length = 2 if " ".join(words[:2]) in known else 1
            known[" ".join(words[:length])].make_context("thinkact", words[length:])


def test_the_tutorial_shows_what_its_commands_print(thinkact, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")
    count = "SELECT count(*) AS clients FROM clients WHERE "
    replies = [
        call("run_sql", query=f"{count}city = 'Kazan'"),
        "There are 13.",
        call("run_sql", query=f"{count}account_total > 1000"),
        call("send_email", to="ivan@example.com", subject="Clients", body="There are 11."),
        "Sent.",
        "It was not sent again.",
        call("refund", order="A-17"),
        "Refunded.",
    ]
    decisions, printed = ["--approve", "--reject", "--approve"], ""
    with Provider(replies) as provider:
        monkeypatch.setenv("THINKACT_MODEL", "stand-in")
        monkeypatch.setenv("THINKACT_BASE_URL", provider.url)
        for words in (words for words in commands_in(TUTORIAL) if words[0] != "serve"):
            ran = thinkact(*words)
            printed += ran.stderr + ran.stdout
            if pause := re.search(r"thinkact resume (\S+) --approve (\w+)", ran.stderr):
                ran = thinkact("resume", pause[1], decisions.pop(0), pause[2])
            assert ran.code == 0, ran.stderr
    assert not provider.replies
    assert not decisions
    assert len(list(Path("outbox").glob("*.eml"))) == 1
    for shown in blocks(TUTORIAL, "text"):
        assert shown in printed


@with_blocks("toml")
def test_the_settings_load(page):
    for text in blocks(page, "toml"):
        Path("thinkact.toml").write_text(text)
        assert Settings.load({}) != Settings()


@with_blocks("json")
def test_the_json_files_load(page, monkeypatch):
    monkeypatch.setenv("NOTES_TOKEN", "a")
    monkeypatch.setenv("KEY", "b")
    for text in blocks(page, "json"):
        (path := Path("example.json")).write_text(text)
        assert (read_servers if "mcpServers" in text else read_cases)(path)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^:)#]*)#?([^:)]*)\)", page.read_text("utf-8")):
        found = page.parent / target if target else page
        assert found.exists(), target
        assert not anchor or anchor in anchors(found), f"{target}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_files_that_it_names_exist(page):
    paths = re.findall(r"`([a-z_0-9/]+(?:\.py|/))`", page.read_text("utf-8"))
    made_by_the_user = {"shop.py", "outbox/", "prefixes/", "indexes/"}
    benchmark_data = {"bfcl/", "possible_answer/", "spider/", "hotpotqa/", "fever/", "alfworld/"}
    for path in {*paths} - made_by_the_user - benchmark_data:
        assert (ROOT / path).exists() or (ROOT / "src" / "thinkact" / path).exists(), path


def test_the_reference_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.written(), "Run: make reference"
