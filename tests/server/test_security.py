import json

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings

from tests.support.provider import Hangs
from tests.support.serving import Hosted
from thinkact.server.body_limits import MAX_BODY_BYTES
from thinkact.testing import call

ONE, OTHER = ({"Authorization": f"Bearer key-{n}"} for n in (1, 2))
MAIL = call("send_email", to="a@example.com", subject="Private", body="Text")
BODIES = {"decisions": {"decisions": {"x": {"type": "approve"}}}, "forks": {}, "{name}": {}}
PARTS = {"step": 0, "call_id": "c", "number": 0, "format": "csv", "name": "a.csv"}
PARTS |= {"memory": "m", "user": "one"}
MAKE_THE_THREAD = [("post", f"/api/threads/{{thread}}/{tail}") for tail in ("runs", "files")]


def routes_of(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    return [(method, path) for path in paths for method in paths[path]]


def test_every_route_needs_a_key(shared_server):
    for method, path in routes_of(shared_server):
        if path not in ("/healthz", "/readyz", "/metrics"):
            url = path.format(thread="t", span=1, **PARTS)
            for headers in ({}, {"Authorization": "Bearer key-3"}):
                assert shared_server.http.request(method, url, headers=headers).status_code == 401
    assert shared_server.http.get("/inbox").headers["location"] == "/login?to=/inbox"


def test_another_users_thread_is_not_found(shared_server, model, thread):
    server = shared_server
    server.ask(thread, model.task("Mail privately.", MAIL), headers=ONE)
    (run,) = server.get(f"{thread}/trace", headers=ONE)["items"]
    span = run["children"][0]["children"][0]["id"]
    pages = [
        ("get", f"/threads/{{thread}}{tail}") for tail in ("", "/trace", "/steps/0", "/compare")
    ]
    routes = [r for r in routes_of(server) if "{thread}" in r[1] and r not in MAKE_THE_THREAD]
    for method, path in routes + pages:
        for name in (thread, f"one:{thread}"):
            url = path.format(thread=name, span=span, **PARTS)
            body = BODIES.get(path.split("/")[-1])
            status = 403 if path.startswith("/api/inbox/") else 404  # Those are for approvers.
            assert server.http.request(method, url, headers=OTHER, json=body).status_code == status
    for path in ("/api/threads", "/api/inbox", "/", "/inbox"):
        assert thread in server.http.get(path, headers=ONE).text
        assert thread not in server.http.get(path, headers=OTHER).text

    key = {"Idempotency-Key": thread}
    assert server.ask(thread, "Mine.", headers=OTHER | key)["answer"] == "You said: Mine."
    assert server.get(thread, headers=ONE)["status"] == "paused"
    assert server.ask(thread, "Mine too.", headers=ONE | key)["answer"] == "You said: Mine too."


def test_too_many_runs(shared_server, model, thread):
    server, hang = shared_server, model.task(thread, Hangs())
    for _ in range(2):
        server.post(f"{thread}/runs", {"message": hang}, headers=ONE)
    refused = server.http.post("/api/threads", json={"message": "Hi."}, headers=ONE)
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    assert server.ask(thread, "Hi.", headers=OTHER)["status"] == "answered"
    server.post(f"{thread}/cancel", headers=ONE)
    server.at_rest(thread, headers=ONE)


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize(
    ("route", "size"),
    [
        ("/api/threads", MAX_BODY_BYTES + 1),
        ("/ag-ui", 2_000_000),
        ("/v1/chat/completions", 50_000_000),
    ],
)
def test_too_long_a_body(is_chunked, route, size, server):
    body = b"x" * size
    reply = server.http.post(route, content=iter([body]) if is_chunked else body)
    assert reply.status_code == 413
    assert "1,000,000 bytes" in reply.text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "site.example"}, 403),
        ({"Host": "localhost.site.example"}, 403),
        ({"Origin": "https://site.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "navigate"}, 403),
        ({"Content-Type": "text/plain"}, 422),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 202),
    ],
)
def test_other_sites_pages_are_turned_away(headers, status, server, thread):
    server.post(f"{thread}/runs", {"message": "Hi."}, status, headers=headers)


@pytest.mark.parametrize("field", ["tools", "data", "model", "base_url"])
def test_a_request_cannot_choose_resources(field, server, thread):
    assert field in server.post(f"{thread}/runs", {"message": "Hi.", field: "x"}, 422)["detail"]


@pytest.mark.parametrize(
    ("keys", "arguments", "said"),
    [
        (
            "",
            ["serve", "--host", "0.0.0.0", "--port", "0", "--agent", "absent:b"],
            "THINKACT_API_KEYS",
        ),
        ("hunter2", ["serve"], "user:key"),
        ("a:hunter2,b:hunter2", ["serve"], "the same key"),
        ("", ["serve", "--no-worker"], "postgresql://"),
        ("", ["worker"], "postgresql://"),
        ("", ["serve", "--agent", "a:b", "--web"], "no effect with --agent"),
        ("", ["serve", "--port", "0", "--agent", "absent_module:b"], "No module named"),
        ("", ["serve", "--port", "0", "--agent", "os:sep"], "not a graph"),
    ],
)
def test_a_wrong_set_up_gets_one_line(keys, arguments, said, thinkact, monkeypatch):
    monkeypatch.setenv("THINKACT_API_KEYS", keys)
    ran = thinkact(*arguments)
    assert (ran.code, len(ran.stderr.splitlines())) == (2, 1)
    assert said in ran.stderr
    assert "hunter2" not in ran.stderr


def test_a_port_in_use_is_named(server, thinkact):
    assert "already in use" in thinkact("serve", "--port", server.port).stderr


def test_a_browser_may_keep_only_static_files(server):
    script = server.http.get("/static/live.js")
    again = server.http.get("/static/live.js", headers={"If-None-Match": script.headers["etag"]})
    assert (script.headers["cache-control"], again.status_code) == ("no-cache", 304)
    for path in ("/", "/api/threads"):
        assert server.http.get(path).headers["cache-control"] == "no-store"


def test_the_users_own_agent(tmp_path):
    (tmp_path / "own.py").write_text(
        "from thinkact import Limits, create_agent\n"
        "from thinkact.testing import ScriptedModel\n"
        "model = ScriptedModel(['One.', lambda said: str(len(said))])\n"
        "agent = create_agent(model, limits=Limits(message_chars=3))\n"
    )
    with Hosted("serve", "--agent", f"{tmp_path}/own.py:agent") as server:
        assert [server.ask("t", "Hi.")["answer"] for _ in range(2)] == ["One.", "4"]
        assert "3 characters" in server.post("t/runs", {"message": "Four"}, 422)["detail"]
        assert 'thinkact_runs_total{status="answered"}' in server.http.get("/metrics").text
        lines = [json.loads(line) for line in server.log.splitlines()]
        (_, run) = server.get("t/trace")["items"]
    assert lines[1]["thread"] == "t"
    assert run["message_id"] != lines[1]["run"] != ""


def test_schemathesis_finds_no_server_error(agent_flags, model):
    with Hosted("serve", *agent_flags) as server:
        server.ask("t", model.task("Mail privately.", MAIL))
        schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
        operations = [parsed.ok() for parsed in schema.get_all_operations()]
        for operation in sorted(operations, key=lambda operation: operation.method == "delete"):
            for mode in schemathesis.GenerationMode:
                _probe(operation, mode)
        assert "Traceback" not in server.log


def _probe(operation, mode):
    @settings(
        max_examples=8,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(mode))
    def probe(case):
        assert case.call().status_code < 500
        if "thread" in (case.path_parameters or {}):
            case.path_parameters["thread"] = "t"
            assert case.call().status_code < 500

    if operation.path_parameters or operation.query or operation.body or mode.is_positive:
        probe()
