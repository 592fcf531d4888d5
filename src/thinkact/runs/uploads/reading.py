"""Telling what kind of file an upload is, and reading it once to report how it reads."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from thinkact.attachments import MAX_IMAGE_BYTES, binary_block
from thinkact.errors import SetupError
from thinkact.journal.files import SQLITE_HEADER
from thinkact.journal.uploads import Kind
from thinkact.runs.uploads.limits import TooLarge, UnsupportedFile
from thinkact.tools.documents.folder import DOCUMENT_SUFFIXES, read_chunks
from thinkact.tools.extract import Unreadable
from thinkact.tools.extras import require_extra
from thinkact.tools.formats.read import format_of
from thinkact.tools.sql.catalog import QueryFailed
from thinkact.tools.sql.files.load import SUFFIXES, advice_on_size
from thinkact.tools.sql.files.markup import is_markup
from thinkact.tools.sql.files.sheet import FileOptions
from thinkact.tools.sql.loaded_files import cause_of
from thinkact.tools.sql.locations import SQLITE_SUFFIXES
from thinkact.tools.sql.report import table_report
from thinkact.tools.sql.scratch import ScratchFolder
from thinkact.tools.sql.sources import check_options
from thinkact.tools.sql.uploaded import read_upload
from thinkact.tools.sql.worker import OverLimit

_DATA_SUFFIXES = (*SUFFIXES, *SQLITE_SUFFIXES)
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_KINDS = (
    "Give a table (CSV, Excel, OpenDocument, JSON, Parquet, SQLite), a document (text, Markdown, "
    "HTML, PDF, Word, PowerPoint) or an image (PNG, JPEG, GIF, WebP)."
)
_START_BYTES = 512


def kind_of_file(name: str, data: bytes) -> Kind:
    suffix = PurePosixPath(name).suffix.lower()
    with reading(name):
        if not data or data.isspace():
            raise Unreadable("is empty")
        if name.startswith("~$"):
            raise Unreadable("is the lock file of an open document. Give the document itself")
        if (block := binary_block(data[:_START_BYTES])) and block["type"] == "image":
            if len(data) > MAX_IMAGE_BYTES:
                most = MAX_IMAGE_BYTES // 10**6
                raise TooLarge(f"The image {name} is over {most} MB. Scale it down.")
            return "image"
        if suffix in _IMAGE_SUFFIXES:
            raise Unreadable("is not a PNG, JPEG, GIF or WebP image")
        is_xml_workbook = suffix == ".xml" and is_markup(data[:_START_BYTES])
        if suffix in _DATA_SUFFIXES or data.startswith(SQLITE_HEADER) or is_xml_workbook:
            if document := format_of(data):
                raise Unreadable(f"is a {document} file. Change the end of its name")
            return "data"
    if suffix in DOCUMENT_SUFFIXES:
        return "document"
    raise UnsupportedFile(f"A {suffix} file cannot be read. {_KINDS}")


def read_data(
    name: str, data: bytes, options: FileOptions, taken: Collection[str]
) -> dict[str, Any]:
    """The report on a data file. `taken` are the names of the thread's other tables."""
    check_options(options)
    with _local_copy(name, data) as path:
        try:
            tables, table_names = read_upload(path, options, taken)
        except OverLimit as error:
            raise TooLarge(f"Cannot read {name}: it {error}. {advice_on_size(path)}") from None
        except (QueryFailed, SetupError) as error:
            cause = cause_of(error, path).removeprefix(f"Cannot read the database {name}: ")
            raise SetupError(f"Cannot read {name}: {cause}.") from None
    return {
        "tables": list(map(table_report, tables)),
        "table_names": table_names,
        "options": {key: getattr(options, key) for key in ("dates", "decimal", "encoding")},
    }


def read_document(name: str, data: bytes) -> dict[str, Any]:
    require_extra("docs", "Searching documents")
    with _local_copy(name, data) as path, reading(name):
        if not (chunks := read_chunks(path)):
            raise Unreadable("has no text")
    return {
        "characters": sum(len(chunk.text) for chunk in chunks),
        "pages": len({chunk.page for chunk in chunks if chunk.page}) or None,
        "opening": chunks[0].text,
    }


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Word a reader's complaint for the user."""
    try:
        yield
    except Unreadable as reason:
        raise SetupError(f"Cannot read {name}: it {str(reason).rstrip('.')}.") from None


@contextmanager
def _local_copy(name: str, data: bytes) -> Iterator[Path]:
    with ScratchFolder() as folder:
        (folder / name).write_bytes(data)
        yield folder / name
