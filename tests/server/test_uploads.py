"""Uploading files to a server that has no --data, over HTTP and in Chromium."""

import base64
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.support.browser import button, fits_every_screen
from tests.support.serving import Hosted, until
from tests.tools.pdfs import pdf
from thinkact.testing import call

ONE, OTHER = ({"Authorization": f"Bearer key-{n}"} for n in (1, 2))
SALES = b"month,amount\nMay,10\nJune,32\nTotal,42\n"
SUM = "SELECT sum(amount) AS total FROM sales"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
AMBIGUOUS = b"day;amount\n01/02/2024;1\n05/03/2024;2\n07/01/2024;3\n"


def last_result(body):
    return body["messages"][-1]["content"]


@pytest.fixture(scope="module")
def office(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("office")
    scratch = folder / "scratch"
    scratch.mkdir()
    flags = ["--workdir", folder / "work", "--journal", folder / "journal.db"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(scratch))
        server = Hosted("serve", *model.flags, *flags, keys="one:key-1,two:key-2", prepare=_own_tmp)
    with server:
        server.http.headers.update(ONE)
        yield SimpleNamespace(server=server, scratch=scratch, journal=folder / "journal.db")


def _own_tmp():
    tempfile.tempdir = None


def upload(server, thread, name, data, status=201, **options):
    files = {"file": (name, data)}
    reply = server.http.post(f"/api/threads/{thread}/files", files=files, **options)
    assert reply.status_code == status, reply.text
    return reply.json()


def answer_to(server, model, thread, made, **options):
    """What the call gave, and the request that showed the model that."""
    requests = []
    task = f"{thread} {len(model.scripts)}"
    model.task(task, made, lambda body: requests.append(body) or last_result(body))
    return server.ask(thread, task, **options)["answer"], requests[-1]


def test_a_data_file_is_queried_saved_and_downloaded(office, model, thread):
    server = office.server
    [table] = upload(server, thread, "sales.csv", SALES)["tables"]
    assert (table["name"], table["rows"], table["left_out"][0]["row"]) == ("sales", 2, 4)
    assert [(c["name"], c["type"]) for c in table["columns"]][1] == ("amount", "BIGINT")
    assert server.get(thread)["status"] == "new"
    [listed] = server.http.get("/api/threads", params={"q": thread}).json()["items"]
    assert listed["status"] == "new"
    for screen in ("", "/trace", "/compare"):
        assert server.http.get(f"/threads/{thread}{screen}").status_code == 200

    save = call("save_table", query=SUM, filepath=f"{thread}.csv")
    paused = server.ask(thread, model.task(thread, call("run_sql", query=SUM), save, "Saved."))
    [waiting] = paused["pending"]
    wrong = {waiting["call_id"]: {"type": "edit", "arguments": {"query": SUM}}}
    server.post(f"{thread}/decisions", {"decisions": wrong}, 422)
    server.post(f"{thread}/decisions", {"decisions": {waiting["call_id"]: {"type": "approve"}}})
    assert server.at_rest(thread)["answer"] == "Saved."

    downloads = server.get(f"{thread}/downloads")
    for url in (downloads["queries"][0]["csv"], downloads["files"][0]["url"]):
        assert server.http.get(url).content.decode("utf-8-sig").split()[-1] == "42"


def test_threads_and_users_that_run_at_once_see_only_their_own(office, model, thread):
    server = office.server
    cases = [(thread, ONE, 71001), (thread, OTHER, 72002), (f"{thread}-b", ONE, 73003)]
    query = call("run_sql", query="FROM sales")
    task = model.task(thread, query, lambda body: json.dumps(body))
    with ThreadPoolExecutor() as pool:

        def seen(case):
            name, user, amount = case
            upload(server, name, "sales.csv", f"a,amount\nx,{amount}\n".encode(), headers=user)
            return server.ask(name, task, headers=user)["answer"]

        prompts = list(pool.map(seen, cases))
    for (*_, own), prompt in zip(cases, prompts, strict=True):
        assert [amount for *_, amount in cases if str(amount) in prompt] == [own]

    without = server.ask(f"{thread}-c", model.task(f"{thread}?", lambda body: json.dumps(body)))
    assert "run_sql" not in without["answer"]
    for method, path in (("GET", "files"), ("DELETE", "files/sales.csv")):
        reply = server.http.request(method, f"/api/threads/{thread}-b/{path}", headers=OTHER)
        assert reply.status_code == 404
    upload(server, thread, "sales.csv", SALES, 401, headers={"Authorization": "Bearer wrong"})


def test_a_fork_keeps_the_files_and_the_last_deletion_leaves_no_copy(office, model, thread):
    server, fork, secret = office.server, f"{thread}-fork", f"word{thread}"
    upload(server, thread, "notes.md", f"# Doors\nThe code is {secret}.".encode())
    server.ask(thread, "Hello")
    server.post(f"{thread}/forks", {"thread": fork})
    server.at_rest(fork)
    upload(server, fork, "later.txt", b"Only in the fork.")
    assert [file["name"] for file in server.get(f"{thread}/files")["items"]] == ["notes.md"]
    assert server.http.delete(f"/api/threads/{thread}").status_code == 204

    found, _ = answer_to(server, model, fork, call("search", query="the code of the doors"))
    assert f"[notes.md] # Doors\nThe code is {secret}." in found

    def copies():
        return [path for path in office.scratch.rglob("notes.md") if secret in path.read_text()]

    assert copies()
    assert server.http.delete(f"/api/threads/{fork}").status_code == 204
    until(lambda: not list(office.scratch.rglob("notes.md")))


def test_an_image_goes_with_the_next_message_only(office, model, thread):
    server = office.server
    assert upload(server, thread, "photo.png", PNG)["sent"] is False
    assert upload(server, thread, "photo.png", PNG)["name"] == "photo.png"
    assert upload(server, thread, "photo.png", PNG + b"2")["name"] == "photo (2).png"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model, "replies", lambda body: json.dumps(body["messages"][-1]["content"]))
        first, second = (json.loads(server.ask(thread, text)["answer"]) for text in ("A", "B"))
    images = [base64.b64decode(block["image_url"]["url"].split(",")[1]) for block in first[1:]]
    assert (first[0]["text"], images, second) == ("A", [PNG, PNG + b"2"], "B")
    assert [file["sent"] for file in server.get(f"{thread}/files")["items"]] == [True, True]


def test_a_file_that_cannot_be_used_is_refused_and_leaves_nothing(office, thread):
    server = office.server
    for name, data, status, words in [
        ("sales.csv", b"", 422, "it is empty"),
        ("sales.xlsx", b"PK\x03\x04 broken", 422, "Cannot read sales.xlsx"),
        ("sales.sqlite", b"no database at all", 422, "Cannot read sales.sqlite"),
        ("sales.csv", pdf("Text"), 422, "is a PDF file"),
        ("scan.pdf", pdf(""), 422, "may be a scan"),
        ("photo.png", b"text", 422, "is not a PNG"),
        ("photo.png", PNG + bytes(5_000_000), 413, "over 5 MB"),
        ("setup.exe", b"MZ\0\0", 415, "A .exe file cannot be read"),
        ("..", SALES, 422, "has no name"),
    ]:
        detail = upload(server, thread, name, data, status)["detail"]
        assert words in detail
        assert str(office.scratch) not in detail
    url = f"/api/threads/{thread}/files"
    reply = server.http.post(url, files={"file": ("a.csv", SALES)}, data={"encoding": "hex"})
    assert (reply.status_code, "Unknown encoding" in reply.text) == (422, True)
    two = [("file", ("a.csv", SALES)), ("file", ("b.csv", SALES))]
    for body in ({"json": {"file": "/etc/passwd"}}, {"files": {"other": SALES}}, {"files": two}):
        reply = server.http.post(url, **body)
        assert (reply.status_code, "in the field `file`" in reply.text) == (422, True)
    assert server.http.get(f"/api/threads/{thread}").status_code == 404


def test_a_body_past_the_limit_is_refused_as_it_arrives(office, thread):
    def chunks():
        yield b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'
        yield from [bytes(1_000_000)] * 51

    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    url = f"/api/threads/{thread}/files"
    reply = office.server.http.post(url, content=chunks(), headers=headers)
    assert (reply.status_code, "over 50 MB" in reply.text) == (413, True)


def test_a_name_stays_text(office, model, thread):
    server = office.server
    names = {
        "../../up/Продажи 2024.csv": "Продажи 2024",
        "x\"; DROP TABLE y; --<b>[*]'.csv": "x\"; DROP TABLE y; --<b>[*]'",
        "я" * 300 + ".csv": "я" * 80,
    }
    for given, table in names.items():
        stored = upload(server, thread, given, SALES)
        assert (stored["name"], stored["tables"][0]["name"]) == (f"{table}.csv", table)
    tables = ", ".join('"' + table.replace('"', '""') + '"' for table in names.values())
    query = call("run_sql", query=f"SELECT count(*) * 111 AS n FROM {tables}")
    assert "888" in answer_to(server, model, thread, query)[0]
    assert "<b>" not in server.http.get(f"/threads/{thread}/files").text
    for table in names.values():
        url = f"/api/threads/{thread}/files/{quote(table)}.csv"
        assert server.http.delete(url).status_code == 204
    assert server.get(f"{thread}/files") == {"items": []}


def test_files_are_picked_dropped_and_pasted_on_the_page(office, model, page, thread):
    page.set_extra_http_headers(ONE)
    page.goto(office.server.url)
    with page.expect_file_chooser() as choosing:
        button(page, "Add a file").press("Enter")
    given = {"sales.csv": SALES, "days.csv": AMBIGUOUS, "setup.exe": b"MZ"}
    choosing.value.set_files([{"name": n, "mimeType": "", "buffer": b} for n, b in given.items()])
    sales, days = (page.locator(f'[data-name="{name}.csv"]') for name in ("sales", "days"))
    expect(sales).to_contain_text("table sales, 2 rows")
    expect(sales).to_contain_text("Row 4")
    expect(days).to_contain_text("is ambiguous")
    expect(page.locator(".upload-problems")).to_contain_text("A .exe file cannot be read")
    fits_every_screen(page, "uploads-new")
    days.get_by_label("Dates").select_option("day-first")
    expect(days.get_by_label("Columns")).to_contain_text("day DATE")

    query = call(
        "run_sql", query="SELECT max(day) + CAST(max(sales.amount) AS INT) FROM days, sales"
    )
    page.get_by_label("A new task").fill(model.task(thread, query, last_result))
    page.reload()
    expect(page.locator(".upload")).to_have_count(2)
    button(page, "Start").click()
    expect(page.locator("#steps")).to_contain_text("2024-04-06")
    page.wait_for_load_state()

    page.evaluate("""() => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File(["Returns are taken for 30 days."], "policy.txt"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }""")
    expect(page.locator('[data-name="policy.txt"]')).to_contain_text("30 characters")
    fits_every_screen(page, "uploads-chat")
    button(page, "Remove sales.csv").click()
    expect(page.locator(".upload")).to_have_count(2)

    # The message is sent while the pasted picture is still on its way.
    held = []
    page.route("**/api/threads/*/files", lambda route: held.append(route))
    page.get_by_label("Your message").fill("What is this?")
    with page.expect_request("**/api/threads/*/files"):
        page.get_by_label("Your message").evaluate(
            """(box, bytes) => {
            const clipboardData = new DataTransfer();
            clipboardData.items.add(new File([new Uint8Array(bytes)], "image.png"));
            box.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
        }""",
            list(PNG),
        )
    button(page, "Send").click()
    expect(page.locator(".upload-status")).to_contain_text("once the files have been read")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model, "replies", lambda body: f"{len(last_result(body))} blocks")
        held[0].continue_()
        expect(page.locator("#steps")).to_contain_text("2 blocks")
    expect(page.locator('[data-name="image.png"]')).to_contain_text("went with a message")


def test_a_thread_goes_with_its_only_file(office, page, thread):
    upload(office.server, thread, "notes.txt", b"Notes")
    page.set_extra_http_headers(ONE)
    page.goto(f"{office.server.url}/threads/{thread}")
    expect(page.locator("#status")).to_have_text("new")
    button(page, "Remove notes.txt").click()
    page.wait_for_url(f"{office.server.url}/")
    expect(page.locator("#list")).not_to_contain_text(thread)
