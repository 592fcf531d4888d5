"""Reading a file into a content block, for a user's message."""

import os
from importlib.util import find_spec
from pathlib import Path

from thinkact.attachments import MAX_IMAGE_BYTES, PDF, Block, binary_block
from thinkact.errors import SetupError
from thinkact.text import sendable
from thinkact.tools.extract import NoText, Unreadable, plain_text
from thinkact.tools.extras import require_extra
from thinkact.tools.formats.read import format_of, read_pages

_MAX_BYTES = 20_000_000
_MAX_CHARS = 1_000_000
_FOR_LARGE_FILES = "Have the agent search it (--docs) or query it (--data) instead."


def attach(path: str | os.PathLike[str]) -> Block:
    """Read an image or a text, PDF, Word or PowerPoint file into a message's content block."""
    file = Path(path)
    try:
        with file.expanduser().open("rb") as stream:
            return block_of(stream.read(_MAX_BYTES + 1), sendable(file.name))
    except OSError as error:
        raise SetupError(f"Cannot attach {file}: {error.strerror}. Check the path.") from None
    except Unreadable as reason:
        raise SetupError(f"Cannot attach {file}: it {reason}") from None


def block_of(data: bytes, name: str) -> Block:
    block = binary_block(data)
    if block and block["type"] == "image" and len(data) > MAX_IMAGE_BYTES:
        raise Unreadable(f"is an image of over {MAX_IMAGE_BYTES // 10**6} MB. Scale it down.")
    if len(data) > _MAX_BYTES:
        raise Unreadable(f"is over {_MAX_BYTES // 10**6} MB. {_FOR_LARGE_FILES}")
    if block is None:
        text = _text_of_office_file(data, name) or _text_of(data, name)
        return {"type": "text-plain", "text": text, "mime_type": "text/plain", "title": name}
    extras = {"filename": name}
    if block["mime_type"] == PDF and (text := _text_of_pdf(data)):
        extras["text"] = text
    return {**block, "extras": extras}


def _text_of(data: bytes, name: str) -> str:
    try:
        text: str = sendable(plain_text(data, name=name))
    except Unreadable:
        raise Unreadable(
            "is not text, a PDF, a Word or PowerPoint file, or a PNG, JPEG, GIF or WebP image. "
            "Save it as one of those. A workbook or a database goes with --data."
        ) from None
    if not text.strip():
        raise Unreadable("is empty. Check the path.")
    return _checked_length(text)


def _text_of_office_file(data: bytes, name: str) -> str:
    """Empty if it is no Word or PowerPoint file."""
    if name.startswith("~$"):
        raise Unreadable("is the lock file of an open document. Give the document itself.")
    try:
        if not (kind := format_of(data, Path(name).suffix)):
            return ""
        require_extra("docs", f"Attaching a {kind} file")
        pages = read_pages(data, kind)
    except Unreadable as reason:
        raise Unreadable(f"{reason}. Open it, and save a plain copy.") from None
    return _checked_length(sendable("\n\n".join(pages)))


def _text_of_pdf(data: bytes) -> str:
    """For a model that takes no PDFs. It is empty for a scan, and without the extra `docs`."""
    try:
        pages = read_pages(data, "PDF") if find_spec("pdfplumber") else []
    except NoText:
        return ""
    except Unreadable as reason:
        # A provider would refuse it, at every later step of the thread too.
        raise Unreadable(f"{reason}. Open it, and save or print a plain copy.") from None
    return _checked_length(sendable("\n\n".join(pages)))


def _checked_length(text: str) -> str:
    if len(text) > _MAX_CHARS:
        raise Unreadable(f"is over {_MAX_CHARS:,} characters. {_FOR_LARGE_FILES}")
    return text
