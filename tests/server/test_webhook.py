import asyncio
import hmac
import json
import logging
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx2
import pytest
import sqlalchemy as sa

from tests.support.team import APPROVE, Team
from thinkact import SetupError, open_journal
from thinkact.journal import announcements
from thinkact.server import webhook
from thinkact.server.monitoring import set_up_logs
from thinkact.server.webhook import Webhook, check_url


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(
                (self.rfile.read(int(self.headers["Content-Length"])), self.headers)
            )
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status = [], 200
        server.url = f"http://127.0.0.1:{server.server_port}/hidden-path"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=time.time(), thread_time=time.thread_time)
    clock.time = lambda: clock.now
    for module in (webhook, announcements):
        monkeypatch.setattr(module, "time", clock)
    return clock


def look(*hooks):
    async def at_once():
        async with httpx2.AsyncClient() as client:
            await asyncio.gather(*(hook.announce_due(client) for hook in hooks))

    asyncio.run(at_once())


def test_a_call_is_announced_once_whatever_fails(journal_location, receiver, clock, caplog):
    with open_journal(journal_location) as one, open_journal(journal_location) as two:
        team = Team(one)
        servers = (team, Team(two))
        hooks = [Webhook(s.threads, receiver.url, "shh", "https://t.example/") for s in servers]
        team.ask("ann", "t", "Pay eve joe")
        receiver.status = 500
        for seconds, attempts in ((0, 1), (0.5, 1), (0.5, 2), (1, 2), (1, 3)):
            clock.now += seconds
            look(*hooks)
            assert len(receiver.posts) == attempts
        assert "status 500" in caplog.text
        assert "hidden-path" not in "".join(
            r.message for r in caplog.records if r.name == "thinkact"
        )

        # A server takes its turn, and is killed before it sends.
        receiver.status, receiver.posts = 200, []
        clock.now += 4
        store = announcements.Announcements(one.database)
        assert store.claim("ann:t", [question for _, question in store.due_times(["ann:t"])], 30)
        look(*hooks)
        assert not receiver.posts
        clock.now += 30
        look(*hooks)
        team.decide("boss", {"eve": APPROVE})  # The other call still waits, and is not news.
        clock.now += 3600
        look(*hooks)

        [(body, headers)] = receiver.posts
        signature = hmac.new(b"shh", body, "sha256").hexdigest()
        assert headers["X-Thinkact-Signature"] == f"sha256={signature}"
        event = json.loads(body)
        assert (event["user"], event["thread"], len(event["calls"])) == ("ann", "t", 2)
        assert event["text"].endswith("2 calls for ann (pay). https://t.example/inbox")
        assert b'"eve"' not in body


def test_text_stays_text(tmp_path):
    with open_journal(tmp_path / "journal.db") as journal:
        team = Team(journal)
        team.ask("ann", "t", "Pay eve")
        [waiting] = team.threads.waiting.find(journal)
        calls = [waiting.calls[0] | {"tool": "<!channel>"}]
        event = Webhook(team.threads, "", "", "http://t.example")._event(waiting, calls)
    assert "(&lt;!channel&gt;)" in event["text"]


def test_a_look_makes_no_query_for_each_thread(tmp_path, receiver):
    with open_journal(tmp_path / "journal.db") as journal:
        team, queries, counts = Team(journal), [], []
        hook = Webhook(team.threads, receiver.url, "", "http://t.example")
        sa.event.listen(journal.database.engine, "after_execute", lambda *_: queries.append(1))
        for thread in "ab":
            team.ask("ann", thread, "Pay eve")
            look(hook)
            queries.clear()
            look(hook)
            counts.append(len(queries))
    assert len(receiver.posts) == 2
    assert counts[0] == counts[1] > 0


def test_the_url_stays_out_of_a_log_that_an_agent_has_turned_up(
    tmp_path, receiver, caplog, monkeypatch
):
    caplog.set_level(logging.DEBUG)
    for name in ("thinkact", "procrastinate", "psycopg", "sqlalchemy.pool", "httpx2"):
        caplog.set_level(logging.NOTSET, name)  # So that each is restored.
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)
    set_up_logs()
    with open_journal(tmp_path / "journal.db") as journal:
        team, receiver.status = Team(journal), 500
        team.ask("ann", "t", "Pay eve")
        look(Webhook(team.threads, receiver.url, "", "http://t.example"))
    assert "status 500" in caplog.text
    assert "hidden-path" not in caplog.text


@pytest.mark.parametrize("end", ["/secret ", "/secret\r", "/\udcffsecret", ":99999/secret"])
def test_a_url_that_could_never_work_is_refused(end):
    with pytest.raises(SetupError, match=r"--webhook(?!.*secret)"):
        check_url("--webhook", f"https://hooks.example{end}")
