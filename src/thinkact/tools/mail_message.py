"""Composing a mail: its headers, its text and its attachments."""

import mimetypes
from datetime import datetime
from email import policy
from email.header import Header
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import format_datetime, make_msgid, parseaddr
from functools import cache
from pathlib import PurePosixPath

from thinkact.text import printable, sendable

_SEVEN_BIT = policy.SMTP.clone(cte_type="7bit")
_OFFICE = "application/vnd.openxmlformats-officedocument"
# Python's own table has these only in its latest versions.
_MORE_TYPES = {
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".ods": "application/vnd.oasis.opendocument.spreadsheet",
    ".odt": "application/vnd.oasis.opendocument.text",
    ".md": "text/markdown",
    ".webp": "image/webp",
    ".gz": "application/gzip",
}


def compose(
    author: str, sender: str, to: list[str], cc: list[str], subject: str, body: str
) -> EmailMessage:
    is_ascii = all(map(str.isascii, (sender, *to, *cc)))
    message = EmailMessage(_SEVEN_BIT if is_ascii else policy.SMTPUTF8)
    user, _, domain = sender.rpartition("@")
    message["From"] = Address(parseaddr(author)[0], user, domain)
    message["To"] = ", ".join(to)
    if cc:
        message["Cc"] = ", ".join(cc)
    subject = printable(" ".join(subject.split()))
    if subject.isascii() and "=?" not in subject:
        message["Subject"] = subject
    else:
        # Left to itself, Python loses spaces when it folds such a line, and decodes an encoded
        # word in it, which could hold a line break.
        message.set_raw("Subject", Header(subject, "utf-8", 76, "Subject").encode())
    message["Date"] = format_datetime(datetime.now().astimezone())
    message["Message-ID"] = make_msgid(domain=domain)
    message.set_content(sendable(body))
    return message


def attach(message: EmailMessage, path: str, data: bytes) -> None:
    """Attach in base64, even text, so that its encoding and line ends arrive as they are."""
    file = PurePosixPath(path)
    media_type = _media_types().get(file.suffix.lower(), "application/octet-stream")
    if media_type.startswith("message/"):  # These may not be in base64.
        media_type = "application/octet-stream"
    maintype, _, subtype = media_type.partition("/")
    charset = {"charset": "utf-8"} if maintype == "text" and _is_utf8(data) else {}
    # No "=?": in a header it would open an encoded word, which can hold anything.
    name = printable(" ".join(sendable(file.name).splitlines())).replace("=?", "=_")
    message.add_attachment(data, maintype, subtype, filename=name, params=charset)


@cache
def _media_types() -> dict[str, str]:
    """By suffix. Not the system's table, which on Windows calls a CSV file a workbook."""
    return mimetypes.MimeTypes().types_map[True] | _MORE_TYPES


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
