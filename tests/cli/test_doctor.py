import pytest

from tests.support.postgres import free_port
from tests.support.provider import Fails, Provider
from tests.tools.network import Network, Reply
from thinkact.testing import call

ASKS = call("count_stock", item="K-204")


def echo(body):
    return f"There are {body['messages'][-1]['content']}."


@pytest.fixture
def doctor(thinkact):
    def run(*flags, replies=(ASKS, echo)):
        with Provider(replies) as model:
            ran = thinkact("doctor", "--model", "m", "--base-url", model.url, "--json", *flags)
        return ran.code, {e["subject"]: f"{e['status']}: {e['text']}" for e in ran.json["checks"]}

    return run


def test_a_sound_setup_passes_and_nothing_is_sent_or_left(doctor, thinkact, smtp, tmp_path):
    (tmp_path / "a.csv").write_text("n\n1\n")
    code, found = doctor("--data", "a.csv", "--smtp", smtp.url, "--workdir", "w", "--docs", ".")
    assert list(found) == [
        "settings",
        "journal",
        "data",
        "docs",
        "workdir",
        "smtp",
        "agent",
        "model",
    ]
    assert (code, {each[:3] for each in found.values()}) == (0, {"ok:"})
    assert "under the native protocol" in found["model"]
    assert (smtp.mails, list((tmp_path / "w").iterdir())) == ([], [])
    assert thinkact("threads", "--json").json == {"threads": []}


def test_each_fault_is_named_with_its_fix_and_the_rest_is_still_checked(doctor, tmp_path):
    (tmp_path / "notes.txt").write_text("Not a journal.")
    mail = f"smtp://me:hunter22@127.0.0.1:{free_port()}"
    code, found = doctor("--journal", "notes.txt", "--data", "gone.csv", "--smtp", mail)
    assert (code, found["model"][:3]) == (1, "ok:")
    assert found["journal"].endswith("Choose another path.")
    assert found["data"].startswith("failed:")
    assert "gone.csv" in found["data"]
    assert found["smtp"].endswith("Check --smtp and THINKACT_SMTP_PASSWORD.")
    assert "hunter22" not in str(found)


@pytest.mark.parametrize(
    ("replies", "said"),
    [
        (["Plenty."], "made no right call. It said: Plenty. Try another --protocol"),
        ([Fails(401)], "Check the provider's API key."),
    ],
)
def test_a_model_that_cannot_use_a_tool_fails(doctor, replies, said):
    code, found = doctor(replies=replies)
    assert (code, said in found["model"]) == (1, True)


def test_what_works_but_is_likely_a_mistake_is_a_warning(doctor, monkeypatch, tmp_path):
    monkeypatch.setenv("THINKACT_MAX_STEP", "3")
    (tmp_path / "mine.py").write_text("print('hi')\ndef pay(n: int):\n    'Pay.'\n")
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "torn.pdf").write_bytes(b"%PDF-1.4 torn")
    code, found = doctor("--tools", "mine.py", "--docs", "docs", replies=[ASKS, "Three."])
    assert code == 0
    assert "did you mean 'THINKACT_MAX_STEPS'" in found["settings"]
    assert "warning: m at" in found["model"]
    assert found["tools"].startswith("warning: No effect is declared for pay")
    assert found["docs"].startswith("warning: Not searched: torn.pdf")


def test_a_search_server_is_asked(doctor):
    network = Network()
    network.routes["/search"] = Reply("Forbidden", 403)
    try:
        code, found = doctor("--searxng", network.url, "--only", "search_web")
    finally:
        network.close()
    assert (code, "must list json under search.formats" in found["web"]) == (1, True)


def test_wrong_settings_end_the_checks(thinkact, tmp_path):
    (tmp_path / "thinkact.toml").write_text("modle = 'x'")
    ran = thinkact("doctor")
    assert (ran.code, ran.stdout) == (
        1,
        "failed  settings thinkact.toml has an unknown setting, 'modle'.\n",
    )


def test_a_specialists_model_is_tried_too(doctor, tmp_path):
    specialist = "[specialists.a]\ndescription = 'A.'\nmodel = 'openai:m'"
    (tmp_path / "thinkact.toml").write_text(specialist)
    code, found = doctor("--pattern", "supervisor")
    assert (code, "set OPENAI_API_KEY" in found["model"]) == (1, True)
