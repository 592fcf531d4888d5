"""Each example runs as a program, against a stand-in provider."""

import csv
import runpy
import sys
from pathlib import Path

import pytest

from tests.support.provider import KEY, Provider
from thinkact.testing import call

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    def run(name, replies):
        with Provider(replies) as provider:
            monkeypatch.chdir(tmp_path)
            monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
            monkeypatch.setenv("OPENAI_API_KEY", KEY)
            monkeypatch.setattr(sys, "argv", [name, "openai:stand-in"])
            runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        assert not provider.replies
        return capsys.readouterr().out

    return run


def last_seen(body):
    return body["messages"][-1]["content"]


def test_search_and_save(run_example, tmp_path):
    def save_the_earlier_answer(body):
        return call(
            "append_to_file", filepath="limits.txt", content=body["messages"][-2]["content"]
        )

    search = call("search", query="calculator expression characters at most")
    run_example("search_and_save.py", [search, last_seen, save_the_earlier_answer, "Saved."])
    assert "1,000 characters" in (tmp_path / "notes" / "limits.txt").read_text()


def test_sql_analyst(run_example, tmp_path, monkeypatch):
    def try_again(body):
        assert "no column balance" in last_seen(body)
        assert "account_total" in last_seen(body)
        return call("run_sql", query="SELECT max(account_total) AS most FROM clients")

    def mail(body):
        return call("send_email", to="finance@example.com", subject="Most", body=last_seen(body))

    monkeypatch.setattr("builtins.input", lambda _: "y")
    wrong = call("run_sql", query="SELECT max(balance) FROM clients")
    run_example("sql_analyst.py", [wrong, try_again, mail, "Sent."])
    with (EXAMPLES / "clients.csv").open() as file:
        most = max(float(row["account_total"]) for row in csv.DictReader(file))
    (sent,) = (tmp_path / "outbox").glob("*.eml")
    assert f"most = {most:.15g}" in sent.read_text()


def test_weather(run_example):
    calls = [call("temperature", city="Lisbon", unit=unit) for unit in ("kelvin", "fahrenheit")]
    printed = run_example("weather.py", [*calls, "Mild."])
    assert printed.count("degrees") == 1
    assert "68 degrees fahrenheit" in printed


def test_hand_built_graph(run_example):
    steps = [call("calculate", expression="1234 * 5678"), last_seen]
    assert run_example("hand_built_graph.py", steps) == "log: calculate gave 7006652\n7006652\n"
