"""A thread's files and its queries' full results, over HTTP and in Chromium."""

import csv
import io
import json
import sqlite3
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from fastapi.testclient import TestClient
from langchain.agents.middleware import wrap_tool_call
from langchain_core.callbacks import BaseCallbackHandler
from playwright.sync_api import expect
from python_calamine import CalamineWorkbook

from tests.support.browser import button, fits_every_screen
from tests.support.serving import Hosted, until
from thinkact import agent_tool, create_agent, open_journal
from thinkact.runs.user_threads import UserThreads
from thinkact.server.app import create_app
from thinkact.testing import ScriptedModel, call
from thinkact.tools import file_tools, sql_tools
from thinkact.tools.sql.full_result import FullResults

ONE, OTHER = ({"Authorization": f"Bearer key-{n}"} for n in (1, 2))
ROWS = 3000
ALL = "SELECT month, amount FROM sales"
BY_MONTH = "SELECT month, sum(amount) AS amount FROM sales GROUP BY month ORDER BY month"
MAIL = {"to": "boss@example.com", "subject": "Sales", "body": "See the files."}


@pytest.fixture(scope="module")
def office(model, mail_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("office")
    data, work, journal = folder / "sales.csv", folder / "work", folder / "journal.db"
    lines = [f"M{number % 6 + 1},{number}" for number in range(ROWS)]
    data.write_text("\n".join(["month,amount", *lines, f"Total,{sum(range(ROWS))}"]))
    flags = ["--data", data, "--workdir", work, "--smtp", mail_server.url, "--journal", journal]
    with Hosted("serve", *model.flags, *flags, keys="one:key-1,two:key-2") as server:
        server.http.headers.update(ONE)
        yield SimpleNamespace(server=server, work=work, journal=journal)


def approve(server, thread, times=1):
    for _ in range(times):
        ids = [waiting["call_id"] for waiting in server.at_rest(thread)["pending"]]
        server.post(f"{thread}/decisions", {"decisions": {key: {"type": "approve"} for key in ids}})
    return server.at_rest(thread)


def rows_of(reply):
    assert reply.status_code == 200, reply.text
    return list(csv.reader(io.StringIO(reply.content.decode("utf-8-sig"))))


def test_a_querys_full_result_comes_as_csv_and_xlsx(office, model, thread):
    server = office.server
    calls = [call("run_sql", query=ALL), call("run_sql", query="SELECT nothing FROM sales")]
    server.ask(thread, model.task(thread, *calls, "Done."))
    [query] = server.get(f"{thread}/downloads")["queries"]
    assert query["query"] == ALL

    rows = rows_of(server.http.get(query["csv"], params={"query": "SELECT 1"}))
    assert (rows[0], rows[-1], len(rows)) == (["month", "amount"], ["M6", "2999"], ROWS + 1)
    reply = server.http.get(query["xlsx"])
    assert reply.headers["content-disposition"] == 'attachment; filename="result.xlsx"'
    sheet = CalamineWorkbook.from_filelike(io.BytesIO(reply.content)).get_sheet_by_index(0)
    assert sheet.to_python()[-1] == ["M6", 2999]
    assert server.http.get(query["csv"], headers=OTHER).status_code == 404
    assert server.http.get(query["csv"].replace("/0/", "/1/")).status_code == 404


def test_a_file_is_sent_only_while_it_is_the_one_that_was_saved(office, model, thread, tmp_path):
    server, name = office.server, '报告/Отчёт "1".csv'
    save = call("save_table", query=BY_MONTH, filepath=name)
    note = call("append_to_file", filepath="note.js", content="One")
    server.ask(thread, model.task(thread, save, note, "Done."))
    assert server.get(f"{thread}/downloads")["files"] == []
    approve(server, thread, times=2)
    saved, appended = server.get(f"{thread}/downloads")["files"]

    reply, path = server.http.get(saved["url"]), office.work / name
    content = path.read_bytes()
    assert reply.content == content
    assert reply.headers["content-disposition"] == "attachment; filename*=utf-8''" + quote(
        path.name
    )
    assert "sandbox" in reply.headers["content-security-policy"]
    assert server.http.get(saved["url"], headers=OTHER).status_code == 404
    assert server.http.get(saved["url"] + "0").status_code == 410

    def refusal():
        listed, _ = server.get(f"{thread}/downloads")["files"]
        page = server.http.get(saved["url"].removeprefix("/api"))
        assert listed["url"] is None
        assert "text/html" in page.headers["content-type"]
        return listed["state"], server.http.get(saved["url"]).status_code

    path.write_bytes(content.replace(b"M1", b"M7"))
    assert refusal() == ("changed", 410)
    assert "has changed since" in server.http.get(f"/threads/{thread}").text
    path.unlink()
    assert refusal() == ("gone", 410)
    (tmp_path / "outside").write_bytes(content)
    path.symlink_to(tmp_path / "outside")
    assert refusal() == ("gone", 410)

    (office.work / "note.js").write_text("One\nTwo\n")
    reply = server.http.get(appended["url"])
    assert (reply.text, reply.headers["content-type"]) == ("One\nTwo\n", "application/octet-stream")


def test_from_a_request_to_a_mail_with_its_files(page, office, model, thread, mails, thinkact):
    server, table, chart = office.server, "Продажи по месяцам.xlsx", "sales.png"
    (office.work / table).write_text("An older report")
    (office.work / "logo.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" width="90" height="30">'
        '<script>fetch("/api/threads")</script><rect width="90" height="30"/></svg>'
    )
    task = model.task(
        "Make a spreadsheet and a chart of sales by month, and mail both to boss@example.com.",
        call("run_sql", query=BY_MONTH),
        call("save_table", query=BY_MONTH, filepath=table),
        call("save_chart", query=BY_MONTH, kind="bar", filepath=chart),
        call("send_email", **MAIL, cc="cfo@example.com", attachments=[table, chart, "logo.svg"]),
        "I sent both.",
    )
    server.ask(thread, task)
    page.set_extra_http_headers(ONE)
    page.goto(f"{server.url}/threads/{thread}")
    expect(page.locator(".overwrite")).to_contain_text(f"This overwrites {table}")
    expect(page.locator(".observation .data-notes")).to_contain_text("left out")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert download.value.path().read_text("utf-8-sig").count("M") == 6
    approve(server, thread, times=2)

    page.goto(f"{server.url}/inbox")
    card = page.locator(".decision", has_text="send_email")
    expect(card.locator(".arguments")).to_contain_text("cfo@example.com")
    expect(card.locator(".files a")).to_have_text([table, chart, "logo.svg"])
    are_drawn = "all => all.map((img) => img.naturalWidth > 0)"
    until(lambda: card.locator("img").evaluate_all(are_drawn) == [True, True])
    fits_every_screen(page, "attachments")
    with page.expect_download() as download:
        card.get_by_role("link", name=table).click()
    assert download.value.suggested_filename == table
    assert download.value.path().read_bytes() == (office.work / table).read_bytes()

    logo = card.get_by_role("link", name="logo.svg").get_attribute("href")
    assert server.http.get(logo).headers["content-disposition"].startswith("attachment")
    (office.work / "logo.svg").write_text("Something else")
    assert server.http.get(logo).status_code == 410
    page.goto(f"{server.url}/threads/{thread}")
    button(page, "Edit").click()
    expect(card.locator(".files li").last).to_contain_text("has changed since")
    card.get_by_role("textbox", name="attachments").fill(f"{table}\n{chart}\n")
    button(page, "Approve with these changes").click()

    answer = page.locator("#steps .answer")
    expect(answer.locator(".files a")).to_have_text([table, chart])
    expect(answer.locator(".data-notes")).to_contain_text("left out")
    expect(page.locator("#steps img")).to_have_count(1)
    until(lambda: answer.locator("img").evaluate("(img) => img.naturalWidth"))
    fits_every_screen(page, "report")
    [mail] = mails
    assert [part.get_filename() for part in mail.iter_attachments()] == [table, chart]

    thinkact("trace", f"one:{thread}", "--html", "t.html", "--journal", str(office.journal))
    page.goto(Path("t.html").resolve().as_uri())
    expect(page.locator(".answer .files .name")).to_have_text([table, chart])
    expect(page.locator(".answer .data-notes")).to_contain_text("left out")
    expect(page.locator("[href]:not([href^='#']), [src]")).to_have_count(0)


@pytest.fixture
def journal(tmp_path):
    with open_journal(tmp_path / "journal.db") as opened:
        yield opened


def database(path, *amounts):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE IF NOT EXISTS sales (month TEXT, amount INTEGER)")
        connection.executemany("INSERT INTO sales VALUES ('May', ?)", zip(amounts))
    return path


def served(agent, journal, **config):
    """Run the user's own graph once, and serve it in this process."""
    agent.invoke({"messages": ["Go."]}, {"configurable": {"thread_id": "t"}, **config})
    app = create_app(UserThreads(journal, agent, 1, lambda thread: None), {}, None)
    return TestClient(app, base_url="http://localhost")


def listed(client):
    return client.get("/api/threads/t/downloads").json()


def reader(source, query=ALL, **options):
    replies = ScriptedModel([call("run_sql", query=query), "Done."])
    return create_agent(replies, sql_tools(source), **options)


def test_each_subagents_outputs_come_from_its_own_tools(journal, tmp_path):
    note = call("append_to_file", filepath="note.txt", content="Seen")
    agents = {
        "north": reader(database(tmp_path / "north.db", 1)),
        "south": reader(database(tmp_path / "south.db", 2)),
        "clerk": create_agent(ScriptedModel([note, "Done."]), file_tools(tmp_path / "work")),
    }
    tools = [agent_tool(agent, name, "Helps.") for name, agent in agents.items()]
    replies = ScriptedModel([*(call(name, task="Go.") for name in agents), "Done."])
    client = served(create_agent(replies, tools, checkpointer=journal), journal)
    found = listed(client)
    assert [rows_of(client.get(query["csv"]))[1][1] for query in found["queries"]] == ["1", "2"]
    assert client.get(found["files"][0]["url"]).text == "Seen\n"
    assert ALL in client.get("/threads/t").text


def test_the_query_runs_again_as_it_ran_on_the_data_as_it_is_now(journal, tmp_path):
    @wrap_tool_call
    def only_small(request, handler):
        narrowed = {**request.tool_call, "args": {"query": f"{ALL} WHERE amount < 10"}}
        return handler(request.override(tool_call=narrowed))

    source = database(tmp_path / "shop.db", 1, 50)
    client = served(reader(source, middleware=[only_small], checkpointer=journal), journal)
    [query] = listed(client)["queries"]
    database(source, 2, 60)
    assert [amount for _, amount in rows_of(client.get(query["csv"]))] == ["amount", "1", "2"]

    with closing(sqlite3.connect(source)) as connection:
        connection.execute("DROP TABLE sales")
    page = client.get(query["csv"].removeprefix("/api"))
    assert page.status_code == 409
    assert "cannot be downloaded" in page.text
    assert "sales" in page.text


def test_a_thread_about_other_data_is_not_answered_from_the_servers(journal, tmp_path):
    calls = [call("run_sql", query=ALL), call("append_to_file", filepath="a.txt", content="A")]
    tools = [*sql_tools(database(tmp_path / "shop.db", 1)), *file_tools(tmp_path / "work")]
    agent = create_agent(ScriptedModel([*calls, "Done."]), tools, checkpointer=journal)
    client = served(agent, journal)
    before = listed(client)
    journal.threads.set_settings("t", {"data": ["/other/shop.db"], "workdir": "/other"})
    after = listed(client)
    assert (after["queries"], after["files"][0]["state"]) == ([], "unreachable")
    for url in (before["queries"][0]["csv"], before["files"][0]["url"]):
        assert client.get(url).status_code == 409


def test_exports_are_bounded_and_leave_no_file(journal, tmp_path, monkeypatch):
    agent = reader(database(tmp_path / "shop.db", 1), checkpointer=journal)
    go_on, running, write = threading.Event(), [], FullResults.write

    def held(*arguments):
        running.append(arguments)
        assert go_on.wait(60)
        write(*arguments)

    monkeypatch.setattr(FullResults, "write", held)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with served(agent, journal) as client, ThreadPoolExecutor(17) as pool:
        url = listed(client)["queries"][0]["csv"]
        replies = as_completed([pool.submit(client.get, url) for _ in range(17)])
        try:
            assert next(replies).result().status_code == 429
            until(lambda: len(running) >= 2)
            assert client.get("/threads/t").is_success
            assert len(running) == 2
        finally:
            go_on.set()
        assert [reply.result().status_code for reply in replies] == [200] * 16
    assert not list(tmp_path.glob("thinkact-download-*"))


def test_a_tracer_is_given_neither_the_source_nor_the_folder(journal, tmp_path):
    seen = []

    class Tracer(BaseCallbackHandler):
        def on_tool_start(self, serialized, input_str, *, metadata, **rest):
            seen.append(json.dumps([serialized, metadata]))

    save = call("save_table", query=ALL, filepath="sales.csv")
    replies = ScriptedModel([call("run_sql", query=ALL), save, "Done."])
    tools = sql_tools(database(tmp_path / "shop.db", 1), workdir=tmp_path / "work")
    agent = create_agent(replies, tools, checkpointer=journal)
    client = served(agent, journal, callbacks=[Tracer()])
    assert rows_of(client.get(listed(client)["files"][0]["url"]))[1] == ["May", "1"]
    assert len(seen) == 2
    assert str(tmp_path) not in "".join(seen)
