"""A client's retry of a chat completion joins the first run. A new request does not."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer

import openai
import pytest

from tests.support.provider import Pauses
from tests.support.serving import Hosted, together, until
from thinkact import open_journal
from thinkact.journal.blobs import from_body
from thinkact.journal.requests import RequestStore as Requests
from thinkact.journal.tables import requests
from thinkact.testing import call

MAIL = call("send_email", to="a@example.com", subject="Hello", body="Text")
ANSWER = "The mail has been sent, as you asked."
ROUTE = "/v1/chat/completions"
HEADERS = {"Authorization": "Bearer key-a", "Content-Type": "application/json"}
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def journal(request, tmp_path_factory):
    location = tmp_path_factory.mktemp("retries") / "journal.db"
    if request.param == "postgres":
        location = request.getfixturevalue("postgres").new_database()
    with open_journal(location) as opened:
        yield opened


@pytest.fixture(scope="module")
def servers(mail_flags, journal):
    flags = [*mail_flags, "--yes", "--journal", journal.database.label]
    with together(*(Hosted("serve", *flags, keys="a:key-a,b:key-b") for _ in "12")) as hosted:
        yield hosted


@pytest.fixture
def slow(model, thread, mails):
    """The task `thread` sends a mail, and answers once `slow.go_on` is set."""
    reply = Pauses(ANSWER)
    model.task(thread, MAIL, reply)
    yield reply
    reply.go_on.set()


def ask(url, text, stream=False, key="key-a", headers=None, **options):
    with openai.OpenAI(base_url=f"{url}/v1", api_key=key, **options) as client:
        messages = [{"role": "user", "content": text}]
        reply = client.chat.completions.create(
            model="thinkact", messages=messages, stream=stream, extra_headers=headers
        )
        if stream:
            return "".join(chunk.choices[0].delta.content or "" for chunk in reply)
        return reply.choices[0].message.content


def as_retry(server, text, **options):
    return ask(server.url, text, headers={"X-Stainless-Retry-Count": "1"}, **options)


def last_request(journal):
    return journal.database.rows(requests.select().order_by(requests.c.id.desc()))[0]


def plain_body(text, stream=False):
    return json.dumps({"messages": [{"role": "user", "content": text}], "stream": stream})


def answer_in(reply, stream):
    if not stream:
        return reply.json()["choices"][0]["message"]["content"]
    chunks = [json.loads(line[6:]) for line in reply.iter_lines() if line.startswith("data: {")]
    return "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)


def ask_and_leave(server, journal, body, mails):
    """A client that gives up once the mail has gone and it is on record as waiting."""
    with closing(HTTPConnection("127.0.0.1", server.port)) as client:
        client.request("POST", ROUTE, body, HEADERS)
        until(lambda: mails and last_request(journal).client == "waiting")
    until(lambda: last_request(journal).client == "left")


def let_time_pass(journal, seconds):
    with journal.database.writing() as connection:
        connection.execute(requests.update().values(updated=requests.c.updated - seconds))


@contextmanager
def balancer(servers, loses_reply):
    """A proxy that takes the servers in turn, and loses the first reply after its end."""
    targets = iter(servers)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            target, body = next(targets), self.rfile.read(int(self.headers["Content-Length"]))
            reply = target.http.post(self.path, content=body, headers=dict(self.headers))
            if target is servers[0]:
                if loses_reply == "with an error":
                    self.send_error(504)
                return
            self.send_response(reply.status_code)
            self.send_header("Content-Type", reply.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(reply.content)

    with HTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}"
        proxy.shutdown()


def test_the_stock_client_times_out_after_the_mail(servers, journal, slow, thread, mails):
    def keep_in_step(event, _):
        """A try's time starts once it is on record as waiting, and the next once it has left."""
        if event == "http11.receive_response_headers.started":
            until(lambda: mails and last_request(journal).client == "waiting")
        elif event == "http11.response_closed.complete":
            until(lambda: last_request(journal).client == "left")

    hooks = {"request": [lambda request: request.extensions.update(trace=keep_in_step)]}
    client, timeout = openai.DefaultHttpxClient(event_hooks=hooks), openai.Timeout(60, read=0.05)
    with pytest.raises(openai.APITimeoutError):
        ask(servers[0].url, thread, timeout=timeout, http_client=client, max_retries=1)
    slow.go_on.set()
    assert (as_retry(servers[1], thread), len(mails)) == (ANSWER, 1)
    assert (ask(servers[1].url, thread), len(mails)) == (ANSWER, 2)


@pytest.mark.parametrize(("stream", "loses_reply"), [(False, "with an error"), (True, "silently")])
def test_a_lost_reply_is_fetched_from_another_server(
    servers, slow, thread, mails, stream, loses_reply
):
    slow.go_on.set()
    with balancer(servers, loses_reply) as url:
        assert (ask(url, thread, stream), len(mails)) == (ANSWER, 1)


@streamed_or_not
def test_an_unmarked_retry_joins_a_run_whose_client_has_left(
    servers, journal, slow, thread, mails, stream
):
    body = plain_body(thread, stream)
    ask_and_leave(servers[0], journal, body, mails)
    with ThreadPoolExecutor() as pool:
        again = pool.submit(servers[1].http.post, ROUTE, content=body, headers=HEADERS)
        until(lambda: last_request(journal).client == "waiting")
        slow.go_on.set()
    assert (answer_in(again.result(), stream), len(mails)) == (ANSWER, 1)


def test_a_plain_client_that_retries_after_the_runs_end(servers, journal, slow, thread, mails):
    body = plain_body(thread)
    for server in servers:
        ask_and_leave(server, journal, body, mails)
    slow.go_on.set()
    until(lambda: last_request(journal).outcome)
    sent = []
    for _ in range(2):
        assert ANSWER in servers[0].http.post(ROUTE, content=body, headers=HEADERS).text
        sent.append(len(mails))
    assert sent == [1, 2]


def test_two_clients_that_ask_the_same_at_once_get_a_run_each(servers, slow, thread, mails):
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda server: ask(server.url, thread), servers)
        until(lambda: len(mails) == 2)
        slow.go_on.set()
    assert list(answers) == [ANSWER] * 2


def test_retries_that_arrive_together_make_one_run(servers, slow, thread, mails):
    slow.go_on.set()
    with ThreadPoolExecutor() as pool:
        assert set(pool.map(lambda server: as_retry(server, thread), servers * 2)) == {ANSWER}
    assert len(mails) == 1


def test_a_retry_joins_no_other_users_run_and_no_old_one(servers, journal, slow, thread, mails):
    slow.go_on.set()
    ask(servers[0].url, thread)
    as_retry(servers[0], thread, key="key-b")
    assert len(mails) == 2
    until(lambda: last_request(journal).client == "answered")
    let_time_pass(journal, 61)
    as_retry(servers[0], thread)
    assert len(mails) == 3


def test_an_idempotency_key_alone_says_what_is_a_retry(servers, journal, slow, thread, mails):
    slow.go_on.set()
    for server, stream in zip(servers, (False, True), strict=True):
        headers = {"Idempotency-Key": thread}
        assert ask(server.url, thread, stream, headers=headers) == ANSWER
        let_time_pass(journal, 86400)
    assert len(mails) == 1
    headers = {"Idempotency-Key": f"{thread} again", "X-Stainless-Retry-Count": "1"}
    ask(servers[0].url, thread, headers=headers)
    assert len(mails) == 2


def test_a_retry_joins_after_its_server_was_killed(servers, journal, slow, thread, mails):
    with ThreadPoolExecutor() as pool:
        first = pool.submit(ask, servers[0].url, thread, max_retries=0)
        until(lambda: (draft := last_request(journal).draft) and from_body(draft)["text"])
        servers[0].restart()
    assert isinstance(first.exception(), openai.APIConnectionError)
    slow.go_on.set()
    until(lambda: last_request(journal).outcome)
    let_time_pass(journal, 600)
    assert (as_retry(servers[1], thread), len(mails)) == (ANSWER, 1)


def record_slowly():
    end_wait = Requests.end_wait
    Requests.end_wait = lambda *arguments: time.sleep(0.5) or end_wait(*arguments)


def test_the_answer_is_on_record_before_the_client_has_it(mail_flags, tmp_path):
    """Or the same request, sent again at once, could be taken for a retry and do nothing."""
    path = tmp_path / "slow.db"
    flags = [*mail_flags, "--journal", path]
    with Hosted("serve", *flags, prepare=record_slowly) as server, open_journal(path) as journal:
        server.http.post(ROUTE, json={"messages": [{"role": "user", "content": "Hi."}]})
        assert last_request(journal).client == "answered"
