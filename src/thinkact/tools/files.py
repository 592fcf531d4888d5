"""Reading, listing and appending to files, inside one folder only."""

import codecs
import io
import os
import re
from datetime import datetime
from itertools import filterfalse
from pathlib import Path
from typing import Annotated, Literal

from langchain_core.tools import BaseTool, ToolException

from thinkact.errors import OutcomeUnknown
from thinkact.journal.files import journal_file_test
from thinkact.resources import works_on
from thinkact.tool_calls.declaration import tool
from thinkact.tools.artifacts import FileArtifact
from thinkact.tools.csv_text import without_formulas
from thinkact.tools.encodings import encoding_of
from thinkact.tools.paging import read_page
from thinkact.tools.workdir import Workdir, is_draft

_BLOCK_CHARS = 1 << 20
_DELIMITED_SUFFIXES = (".csv", ".tsv")
# What to do instead, for each kind of file that text would only damage.
_BINARY_SUFFIXES = {
    "Use a .csv name, or save_table if you have that tool.": (
        ".xlsx .xlsm .xlsb .xltx .xls .ods .numbers .parquet .feather .db .sqlite .sqlite3 .duckdb"
    ),
    "Use a .txt name, or save_chart if you have that tool.": (
        ".png .jpg .jpeg .gif .webp .bmp .tif .tiff .heic .ico"
    ),
    "Use a .txt or .md name.": (
        ".pdf .docx .docm .doc .odt .pages .epub .pptx .ppt .odp "
        ".zip .gz .tgz .bz2 .xz .zst .7z .rar .tar .mp3 .wav .mp4 .mov .exe"
    ),
}

Result = tuple[str, FileArtifact]


def file_tools(workdir: str | os.PathLike[str]) -> list[BaseTool]:
    """`append_to_file`, `read_file` and `list_files`, confined to `workdir`.

    As in the other tools' `workdir`, "{user}" in its path stands for `current_user()`.
    """
    work = Workdir(workdir)

    def artifact(action: Literal["append", "read", "list"], path: Path, more: bool) -> FileArtifact:
        name = work.name_of(path)
        return FileArtifact(kind="thinkact.file", action=action, path=name, has_more=more)

    @works_on(work)
    @tool(effect="write", destinations=["filepath"], response_format="content_and_artifact")
    def append_to_file(
        filepath: Annotated[str, "The file's name."],
        content: Annotated[str, "The text to add."],
        timestamp: Annotated[bool, "Whether to put the date and time before it."] = False,
    ) -> Result:
        """Save text at the end of a file, which is made if need be."""
        stamp = f"[{datetime.now():%Y-%m-%d %H:%M:%S}] " if timestamp else ""
        with work.confined(filepath) as path:
            text = _fitted_to_format(path, filepath, stamp + content)
            _append(path, filepath, text)
        note = "" if text == stamp + content else " Cells like formulas got a ' to stay text."
        return f"Saved to {filepath}.{note}", artifact("append", path, more=False)

    @tool(effect="read", response_format="content_and_artifact")
    def read_file(filepath: Annotated[str, "The file's name."], page: int = 1) -> Result:
        """Read a text file, one page at a time."""
        with work.confined(filepath) as path:
            if not path.exists():
                raise ToolException(f"there is no file {filepath!r}. See list_files.")
            with path.open(encoding=_encoding(path, filepath), errors="replace") as file:
                text, has_more = read_page(file, page)
        return text or "The file is empty.", artifact("read", path, has_more)

    @tool(effect="read", response_format="content_and_artifact")
    def list_files(folder: str = ".", page: int = 1) -> Result:
        """List the files in a folder."""
        with work.confined(folder) as path:
            if not path.is_dir():
                raise ToolException(f"there is no folder {folder!r}.")
            entries = [entry for entry in sorted(path.iterdir()) if _is_reachable(work, entry)]
            entries = list(filterfalse(journal_file_test(), entries))
            text, has_more = read_page(io.StringIO("\n".join(map(_describe, entries))), page)
        return text or "The folder is empty.", artifact("list", path, has_more)

    return [append_to_file, read_file, list_files]


def _is_reachable(work: Workdir, entry: Path) -> bool:
    return not is_draft(entry) and entry.exists() and entry.resolve().is_relative_to(work.root)


def _describe(path: Path) -> str:
    return f"{path.name}/" if path.is_dir() else f"{path.name} ({path.stat().st_size:,} bytes)"


def _encoding(path: Path, name: str) -> str:
    # Opening a pipe or a device could block for ever.
    if not path.is_file() or not (encoding := encoding_of(path)):
        raise ToolException(f"{name!r} is not a text file.")
    return encoding


def _fitted_to_format(path: Path, name: str, text: str) -> str:
    """`text` as it may go into a file with that name. A link counts under both its names."""
    suffixes = {Path(name.rstrip(". ")).suffix.lower(), path.suffix.lower()}
    for advice, binary in _BINARY_SUFFIXES.items():
        if suffixes.intersection(binary.split()):
            raise ToolException(f"{name!r} is not a text file, so nothing was saved. {advice}")
    if suffixes.isdisjoint(_DELIMITED_SUFFIXES):
        return text
    first_line = "\t" if ".tsv" in suffixes else ""
    if path.exists() and not first_line:
        with path.open(encoding=_encoding(path, name), errors="replace") as file:
            first_line = file.readline(_BLOCK_CHARS)
    return without_formulas(text, first_line)


def _append(path: Path, name: str, text: str) -> None:
    """Append `text` on a line of its own, in the file's encoding and with its line ends."""
    encoding, line_end, last = "utf-8", "\n", ""
    if path.exists():
        encoding = _encoding(path, name)
        with path.open(encoding=encoding, errors="replace", newline="") as file:
            while block := file.read(_BLOCK_CHARS) + file.readline(_BLOCK_CHARS):
                ending = re.search("\r\n?|\n", block)
                line_end, last = ending[0] if ending else line_end, block[-1]
        encoding = _without_bom(path, encoding)
    lines = re.sub("\r\n?", "\n", text).removesuffix("\n") + "\n"
    lines = lines if last in ("", "\r", "\n") else "\n" + lines
    try:
        data = lines.replace("\n", line_end).encode(encoding)
    except UnicodeEncodeError:
        raise ToolException(
            f"{name!r} is in {encoding}, which cannot hold this text. Use another file."
        ) from None
    path.parent.mkdir(parents=True, exist_ok=True)
    _append_whole(path, data)


def _append_whole(path: Path, data: bytes) -> None:
    """Append all of `data` or none of it, so that another try does not follow a fragment."""
    is_new, written = not path.exists(), 0
    with open(path, "ab", buffering=0, opener=_open_no_follow) as out:
        size = out.seek(0, os.SEEK_END)
        try:
            while written < len(data):
                written += out.write(data[written:])
            os.fsync(out.fileno())
        except OSError as error:
            if written and not _cut_back(out, size, written):
                raise OutcomeUnknown(
                    f"{path.name} may hold a part of the text: {error.strerror}"
                ) from error
            if is_new and not path.stat().st_size:
                out.close()  # Windows does not remove an open file.
                path.unlink()
            raise


def _cut_back(out: io.FileIO, size: int, written: int) -> bool:
    """Undo an append. False if that fails, or if it would take another writer's text too."""
    try:
        return out.seek(0, os.SEEK_END) == size + written and out.truncate(size) == size
    except OSError:
        return False


def _without_bom(path: Path, encoding: str) -> str:
    """Name the codec that writes no byte order mark, which would land in mid-file."""
    if encoding not in ("utf-16", "utf-32"):
        return encoding.removesuffix("-sig")
    with path.open("rb") as file:
        return f"{encoding}-{'le' if file.read(2) == codecs.BOM_LE else 'be'}"


def _open_no_follow(path: str, flags: int) -> int:
    # A link may have appeared since the path was checked.
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0), 0o666)
