"""`run`, `chat` and `graph`, and where their settings come from."""

from pathlib import Path

import pytest

from tests.support.postgres import free_port
from tests.support.provider import Fails, Provider, Says
from thinkact.testing import call

MAIL = call("send_email", to="a@example.com", subject="Count", body="2")


@pytest.fixture
def ask(thinkact):
    def run(replies, *arguments, **options):
        with Provider(replies) as provider:
            ran = thinkact(*arguments, "--model", "stand-in", "--base-url", provider.url, **options)
        ran.requests = provider.requests
        return ran

    return run


def offered(ran):
    return [each["function"]["name"] for each in ran.requests[0]["tools"]]


def test_progress_is_on_stderr_and_the_answer_on_stdout(ask):
    Path("pets.csv").write_text("name\ncat\ndog\n")
    count = Says(
        thought="Count them.", calls=[call("run_sql", query="SELECT count(*) n FROM pets")]
    )
    flags = ("--data", "pets.csv", "--outbox", "out", "--yes")
    ran = ask([count, MAIL, "Two."], "run", "Mail the count.", *flags, own_process=True)
    assert (ran.code, ran.stdout) == (0, "Two.\n")
    assert ran.stderr.startswith(
        'Thought: Count them.\nAction: run_sql(query="SELECT count(*) n FROM pets")\n'
        "Observation: 1 row:\n  n = 2\n"
    )
    assert len(list(Path("out").glob("*.eml"))) == 1
    assert offered(ran) == ["run_sql", "send_email", "calculate", "current_time"]


def test_json_is_one_object(ask):
    ran = ask([call("calculate", expression="2^5"), "32."], "run", "?", "--json", "--thread", "t")
    result = ran.json
    assert result["usage"].pop("input_tokens") > result["usage"].pop("output_tokens") > 0
    assert result["calls"][0].pop("call_id")
    assert result == {
        "thread": "t",
        "status": "answered",
        "stop_reason": "answered",
        "answer": "32.",
        "pending": [],
        "calls": [
            {
                "tool": "calculate",
                "arguments": {"expression": "2^5"},
                "status": "success",
                "result": "32",
            }
        ],
        "usage": {"model_calls": 2},
    }


@pytest.mark.parametrize(
    ("replies", "flags", "code", "status"),
    [
        ([Fails(401)], [], 1, "failed"),
        ([], ["--data", "absent.csv"], 2, "failed"),
        ([MAIL], ["--outbox", "out"], 3, "paused"),
        ([call("current_time"), "So far."], ["--max-steps", "1"], 4, "stopped"),
    ],
)
def test_exit_codes(replies, flags, code, status, ask):
    ran = ask(replies, "run", "Go.", "--json", *flags)
    assert (ran.code, ran.json["status"]) == (code, status)
    assert not list(Path().glob("out/*.eml"))


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--model", "openai:gpt-4o"], "OPENAI_API_KEY"),
        (["--model", "local:absent.gguf"], "absent.gguf"),
        (["--tools", "absent.py"], "absent.py"),
        (["--protocol", "xml"], "protocol"),
        (["--max-steps", "0"], "max_steps"),
        (["--dates", "soon"], "day-first"),
    ],
)
def test_a_wrong_setting_gets_one_line(flags, said, thinkact):
    ran = thinkact("run", "Go.", *flags)
    (line,) = ran.stderr.splitlines()
    assert ran.code == 2
    assert said in line


def test_an_unreachable_endpoint_is_named(thinkact):
    address = f"127.0.0.1:{free_port()}"
    ran = thinkact("run", "Go.", "--model", "m", "--base-url", f"http://{address}/v1")
    assert ran.code == 1
    assert address in ran.stderr
    assert "Traceback" not in ran.stderr


def test_the_users_own_tools(ask):
    Path("mine.py").write_text(
        "from thinkact import tool\n"
        'def shout(text: str):\n    """Shout."""\n    print("noise")\n    return text.upper()\n'
        '@tool(effect="write")\ndef refund(order: str):\n    """Refund."""\n'
    )
    replies = [call("shout", text="hi"), call("refund", order="7")]
    result = ask(replies, "run", "Go.", "--tools", "mine.py", "--json").json
    assert result["calls"][0]["result"] == "HI"
    assert [each["tool"] for each in result["pending"]] == ["refund"]


def test_a_broken_tools_file_names_its_line(thinkact):
    Path("mine.py").write_text("\n1 / 0\n")
    assert (
        "mine.py, line 2: ZeroDivisionError" in thinkact("run", "Go.", "--tools", "mine.py").stderr
    )


def test_chat_remembers_and_an_empty_line_leaves(ask):
    ran = ask(["Hello.", "Ming."], "chat", stdin="I am Ming.\nWho am I?\n\nNever sent.\n")
    assert (ran.code, ran.stdout) == (0, "Hello.\nMing.\n")
    said = [each["content"] for each in ran.requests[1]["messages"][1:]]
    assert said == ["I am Ming.", "Hello.", "Who am I?"]


def test_a_models_text_cannot_drive_the_terminal(ask):
    ran = ask(
        [["\x1b[2J[bold]", call("calculate", expression="\x1b]0;x\x07")], "\x1b[1m"], "run", "?"
    )
    assert "\x1b" not in ran.stdout + ran.stderr
    assert "[bold]" in ran.stderr


def test_flags_override_variables_which_override_the_file(ask, monkeypatch):
    def system(*flags):
        return ask(["Hi."], "run", "Go.", *flags).requests[0]["messages"][0]["content"]

    Path("thinkact.toml").write_text('system = "file"')
    assert system() == "file"
    monkeypatch.setenv("THINKACT_SYSTEM", "variable")
    assert system() == "variable"
    assert system("--system", "flag") == "flag"


@pytest.mark.parametrize(("text", "said"), [("modle = 1", "modle"), ("model =", "must be TOML")])
def test_a_wrong_settings_file(text, said, thinkact):
    Path("thinkact.toml").write_text(text)
    assert said in thinkact("run", "Go.").stderr


def test_how_a_file_was_read_is_shown(ask):
    Path("t.csv").write_bytes("Отчёт\nгород;сумма\nТула;1,5\n".encode("cp1251"))
    replies = [call("run_sql", query="FROM t"), "Hi."]
    assert "Note: t: read as cp1251" in ask(replies, "run", "Go.", "--data", "t.csv").stderr


def test_graph_is_mermaid(thinkact):
    printed = thinkact("graph").stdout
    assert "graph TD;" in printed
    assert "model -.-> tools" in printed


def test_the_length_of_a_reply_can_be_limited(ask):
    assert ask(["Yes."], "run", "?", "--reply-tokens", 30).requests[0]["max_tokens"] == 30
