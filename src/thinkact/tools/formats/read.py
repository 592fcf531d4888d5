"""Telling a document's format from its bytes, and reading its pages in a worker process.

A small file can unpack to gigabytes, and PDFium may not be used by two threads at once.
"""

import io
import zipfile
from contextlib import suppress
from typing import Literal

from thinkact.tools.extract import NoText, Unreadable
from thinkact.tools.sql.worker import OverLimit, run_limited

Format = Literal["PDF", "Word", "PowerPoint"]

_SECONDS = 120
_MAX_UNPACKED_MB = 300
_FOLDERS: dict[str, Format] = {"word": "Word", "ppt": "PowerPoint"}
# Old Office files, and new ones with a password, are containers with streams of these names.
_OLE = b"\xd0\xcf\x11\xe0"
_OLE_PROBLEMS = {
    "WordDocument": "is in Word's old format, and must be saved as .docx",
    "PowerPoint Document": "is in PowerPoint's old format, and must be saved as .pptx",
    "EncryptedPackage": "needs a password",
}
_BY_SUFFIX: dict[str, Format] = {".pdf": "PDF", ".docx": "Word", ".pptx": "PowerPoint"}
SUFFIXES = tuple(_BY_SUFFIX)


def format_of(data: bytes, suffix: str = "") -> Format | None:
    """None if it is none of these. Raises `Unreadable` for an old or a locked Office file."""
    if data.startswith(b"%PDF-"):
        return "PDF"
    if data.startswith(_OLE):
        for stream, problem in _OLE_PROBLEMS.items():
            if stream.encode("utf-16-le") in data:
                raise Unreadable(problem)
    if data.startswith(b"PK"):
        with suppress(Exception), zipfile.ZipFile(io.BytesIO(data)) as archive:
            for name in archive.namelist():
                if found := _FOLDERS.get(name.partition("/")[0]):
                    return found
    return _BY_SUFFIX.get(suffix.lower())


def read_pages(data: bytes, kind: Format) -> list[str]:
    """The text of each page or slide. Word stores no pages, so its text comes as one."""
    try:
        pages = run_limited(_SECONDS, _pages_or_problem, data, kind)
    except OverLimit as error:
        raise Unreadable(str(error)) from None
    if isinstance(pages, Unreadable):
        raise pages
    if not any(map(str.strip, pages)):
        raise NoText("has no text, and may be a scan")
    return pages


def _pages_or_problem(data: bytes, kind: Format) -> list[str] | Unreadable:
    try:
        return _pages(data, kind)
    except Unreadable as problem:
        return problem
    except (MemoryError, ImportError):
        raise
    except Exception:  # The libraries raise errors of many kinds for a damaged file.
        return Unreadable("is a damaged PDF" if kind == "PDF" else f"is a damaged {kind} file")


def _pages(data: bytes, kind: Format) -> list[str]:
    if kind == "PDF":
        from thinkact.tools.formats.pdf import pdf_pages

        return pdf_pages(data)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_MB * 10**6:
            raise Unreadable(f"unpacks to over {_MAX_UNPACKED_MB} MB")
    if kind == "Word":
        from thinkact.tools.formats.word import word_text

        return [word_text(data)]
    from thinkact.tools.formats.slides import slide_texts

    return slide_texts(data)
