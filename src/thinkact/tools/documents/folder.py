"""Listing the documents in a folder, and reading each."""

import os
import stat
from pathlib import Path

from thinkact.text import sendable
from thinkact.tools.documents.chunks import Chunk, split_by_heading
from thinkact.tools.encodings import decode
from thinkact.tools.extract import Unreadable, decode_html, html_text, plain_text
from thinkact.tools.formats.read import SUFFIXES, format_of, read_pages
from thinkact.tools.sql.worker import memory_limit_mb

_MAX_MB = 50
_HTML = (".html", ".htm", ".xhtml")
_TEXT = ("", ".txt", ".text", ".md", ".markdown", ".mdx", ".rst", ".adoc", ".csv", ".tsv", ".log")
# Listed so that a search can say what it left out.
_OLD_OFFICE = (".doc", ".ppt")
_UNSUPPORTED = (".docm", ".odt", ".odp", ".rtf", ".epub", ".pps", ".ppsx")
DOCUMENT_SUFFIXES = frozenset((*SUFFIXES, *_HTML, *_TEXT, *_OLD_OFFICE, *_UNSUPPORTED))


def list_documents(root: Path) -> dict[str, tuple[Path, str]]:
    """Map each name to its path and stamp. Hidden files and links to the outside are left out."""
    found = {}
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        for name in names:
            path = Path(folder, name)
            is_wanted = path.suffix.lower() in DOCUMENT_SUFFIXES and not name.startswith(
                (".", "~$")
            )
            if is_wanted and (stamp := _stamp(root, path)):
                found[_decode_name(prefix + name)] = path, stamp
    return found


def _decode_name(name: str) -> str:
    """Decode a name that is not in the system's encoding, as an archive from Windows leaves it."""
    if sendable(name) == name:
        return name
    decoded = decode(os.fsencode(name))
    return decoded if decoded and "\ufffd" not in decoded else ascii(name)[1:-1]


def _stamp(root: Path, path: Path) -> str | None:
    """A text that changes whenever the content may have. None if it is no regular file."""
    try:
        info = path.lstat()
        if stat.S_ISLNK(info.st_mode) and path.resolve().is_relative_to(root):
            info = path.stat()
    except (OSError, RuntimeError):
        return None
    if not stat.S_ISREG(info.st_mode):
        return None
    # A file that was too large for one limit is read again under another.
    limit = memory_limit_mb() if path.suffix.lower() in SUFFIXES else ""
    # A copy can keep the old modification time, but not the old change time.
    return f"{info.st_size} {info.st_mtime_ns} {info.st_ctime_ns} {limit}"


def read_chunks(path: Path) -> list[Chunk]:
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED:
        raise Unreadable("must be saved as .docx, .pptx, PDF, HTML or text")
    try:
        if path.stat().st_size > _MAX_MB * 1_000_000:
            raise Unreadable(f"is over {_MAX_MB} MB")
        data = path.read_bytes()
    except OSError as error:
        raise Unreadable(f"cannot be opened ({error.strerror})") from None
    kind = format_of(data, suffix)
    if kind == "Word":
        return list(split_by_heading(read_pages(data, kind)[0]))
    if kind:
        pages = enumerate(read_pages(data, kind), 1)
        return [chunk for number, page in pages for chunk in split_by_heading(page, number)]
    if suffix in _OLD_OFFICE:
        raise Unreadable(f"must be saved as {suffix}x")
    if suffix in _HTML:
        return list(split_by_heading(html_text(decode_html(data, name=path.name))))
    return list(split_by_heading(plain_text(data, name=path.name)))
