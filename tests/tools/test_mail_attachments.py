"""Copies and attachments, as they arrive through SMTP and in an outbox."""

import hashlib
import os
import random
from email import message_from_bytes, policy

import pytest
from langchain_core.tools import ToolException

from tests.support.smtp import MailServer
from tests.tools.calls import artifact_of
from thinkact import open_journal
from thinkact.tools import email_tool
from thinkact.tools.workdir import MAX_ATTACHED_BYTES

MAIL = {"to": "a@example.com", "subject": "Hello", "body": "Привет"}
WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
FILES = {
    "sales.csv": ("text/csv", "utf-8", "a,б\r\n.\n1,2\r3".encode()),
    "old.CSV": ("text/csv", None, "а;б\n".encode("cp1251")),
    "Отчёт о продажах за первый квартал, по месяцам и регионам.xlsx": (WORKBOOK, None, b"PK\0"),
    "charts/季度 销售.png": ("image/png", None, random.Random(0).randbytes(200_000)),
    "a rather long name; with 'quotes', 100% and spaces " * 3 + ".svg": (
        "image/svg+xml",
        None,
        b"<svg/>",
    ),
    "sales.csv.gz": ("application/gzip", None, b"\x1f\x8b"),
    "earlier.eml": ("application/octet-stream", None, b"To: x\n\nHi\n"),
    "empty": ("application/octet-stream", None, b""),
}


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work" / "charts").mkdir(parents=True)
    return tmp_path / "work"


@pytest.mark.parametrize("to", ["a@example.com", "почта@example.com"])
def test_files_arrive_byte_for_byte_with_their_names_and_types(smtp, work, tmp_path, to):
    for name, (_, _, data) in FILES.items():
        (work / name).write_bytes(data)
    for route in ({"smtp": smtp.url}, {"outbox": tmp_path / "out"}):
        email_tool(**route, workdir=work).invoke(MAIL | {"to": to, "attachments": list(FILES)})
    [left] = (tmp_path / "out").iterdir()
    for mail in (smtp.mails[0], message_from_bytes(left.read_bytes(), policy=policy.default)):
        arrived = {
            part.get_filename(): (
                part.get_content_type(),
                part.get_content_charset(),
                part.get_payload(decode=True),
            )
            for part in mail.iter_attachments()
        }
        assert arrived == {name.removeprefix("charts/"): file for name, file in FILES.items()}
        assert mail.get_body().get_content().strip() == "Привет"


@pytest.mark.parametrize("gap", ["\n", "\r\n", "\x85", "\u2028", '"', "=?utf-8?q?=0A?="])
def test_a_name_cannot_add_a_header(smtp, work, gap):
    name = f"a{gap}Bcc: b.txt"
    (work / name).write_text("x")
    email_tool(smtp=smtp.url, workdir=work).invoke(MAIL | {"attachments": [name]})
    [part] = smtp.mails[0].iter_attachments()
    assert ("Bcc" in part, part.get_content()) == (False, "x")
    assert part.get_filename().isprintable()
    assert part.get_filename().endswith("b.txt")


def test_the_result_names_each_attachment_once(smtp, work):
    (work / "a.csv").write_bytes(b"1")
    tool = email_tool(smtp=smtp.url, workdir=work)
    assert tool.invoke(MAIL | {"attachments": "a.csv"}) == "Sent to a@example.com. Attached: a.csv."
    artifact = artifact_of(tool, **MAIL, attachments=["a.csv", "./a.csv"])
    digest = hashlib.sha256(b"1").hexdigest()
    assert artifact["attachments"] == [{"path": "a.csv", "bytes": 1, "sha256": digest}]


def test_without_a_workdir_there_are_no_attachments(tmp_path):
    assert list(email_tool(outbox=tmp_path).args) == ["to", "subject", "body", "cc"]


def test_a_file_that_cannot_be_attached_sends_nothing(smtp, work, tmp_path):
    (tmp_path / "outside.txt").write_text("x")
    (work / "link.txt").symlink_to(tmp_path / "outside.txt")
    os.mkfifo(work / "pipe")
    open_journal(work / "runs.db").close()
    for name in ("half", "other half"):
        with (work / name).open("wb") as file:
            file.truncate(MAX_ATTACHED_BYTES // 2 + 1)
    tool = email_tool(smtp=smtp.url, workdir=work)
    for names, why in [
        (["missing.csv"], "there is no file 'missing.csv'"),
        (["../outside.txt"], "outside the working folder"),
        (["link.txt"], "outside the working folder"),
        (["runs.db"], "is private"),
        (["pipe"], "not a regular file"),
        (["charts"], "not a regular file"),
        (["half", "other half"], "18 MB in all"),
        (["half"] * 21, "at most 20 attachments"),
    ]:
        with pytest.raises(ToolException, match=why):
            tool.invoke(MAIL | {"attachments": names})
    assert smtp.mails == []


def test_a_server_that_takes_less_says_so(work):
    (work / "big").write_bytes(bytes(5000))
    with MailServer(data_size_limit=2000) as server:
        tool = email_tool(smtp=server.url, workdir=work)
        with pytest.raises(ToolException, match="nothing was sent: the mail is too large"):
            tool.invoke(MAIL | {"attachments": ["big"]})


@pytest.mark.parametrize(
    "cc", ["b@example.com; Cy <c@example.com>", ["b@example.com", "a@example.com", "c@example.com"]]
)
def test_a_copy_is_in_the_header_and_the_envelope(smtp, cc):
    email_tool(smtp=smtp.url).invoke(MAIL | {"cc": cc})
    assert (smtp.mails[0]["To"], smtp.mails[0]["Cc"]) == (
        "a@example.com",
        "b@example.com, c@example.com",
    )
    assert smtp.envelopes[0].rcpt_tos == ["a@example.com", "b@example.com", "c@example.com"]


@pytest.mark.parametrize(
    ("cc", "why"),
    [
        ("b@other.example", "mail may go only to"),
        ("b@example.com\nBcc: c@example.com", "on one line"),
        ("the manager", "not a list of email addresses"),
        ([f"{number}@example.com" for number in range(50)], "at most 50 recipients"),
    ],
)
def test_copies_are_checked_like_any_recipient(smtp, cc, why):
    with pytest.raises(ToolException, match=why):
        email_tool(smtp=smtp.url, allowed=["@example.com"]).invoke(MAIL | {"cc": cc})
    assert smtp.mails == []
