"""Reading, listing and appending to files, inside one folder only."""

import os
from datetime import datetime
from pathlib import Path
from typing import Annotated

from langchain_core.tools import BaseTool, ToolException

from thinkact.effects.declare import tool
from thinkact.errors import SetupError
from thinkact.tools.encodings import encoding_of

PAGE_CHARS = 4000
MOST_LISTED = 200


def file_tools(workdir: str | os.PathLike[str]) -> list[BaseTool]:
    """`append_to_file`, `read_file` and `list_files`, confined to `workdir`."""
    root = Path(workdir).expanduser().resolve()
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(
            f"Cannot use {workdir} as the working folder: {error.strerror}."
        ) from error

    @tool(effect="write")
    def append_to_file(
        filepath: Annotated[str, "The file's name."],
        content: Annotated[str, "The text to add."],
        timestamp: Annotated[bool, "Whether to put the date and time before it."] = False,
    ) -> str:
        """Save text at the end of a file, which is made if need be."""
        path = _inside(root, filepath)
        stamp = f"[{datetime.now():%Y-%m-%d %H:%M:%S}] " if timestamp else ""
        _append(path, filepath, stamp + content.removesuffix("\n") + "\n")
        return f"Saved to {filepath}."

    @tool(effect="read")
    def read_file(filepath: Annotated[str, "The file's name."], page: int = 1) -> str:
        """Read a text file, one page at a time."""
        path = _inside(root, filepath)
        if not path.exists():
            raise ToolException(f"there is no file {filepath!r}. See list_files for what there is.")
        return _page(path, _encoding(path, filepath), page)

    @tool(effect="read")
    def list_files(folder: str = ".") -> str:
        """List the files in a folder."""
        path = _inside(root, folder)
        if not path.is_dir():
            raise ToolException(f"there is no folder {folder!r}.")
        entries = sorted(each for each in path.iterdir() if _is_reachable(root, each))
        lines = [_entry(each) for each in entries[:MOST_LISTED]]
        if len(entries) > MOST_LISTED:
            lines.append(f"... and {len(entries) - MOST_LISTED:,} more")
        return "\n".join(lines) or "The folder is empty."

    return [append_to_file, read_file, list_files]


def _inside(root: Path, name: str) -> Path:
    try:
        path = (root / name).resolve()
    except (OSError, ValueError, RuntimeError):
        raise ToolException(f"{name[:200]!r} is not a usable file name.") from None
    if not path.is_relative_to(root):
        raise ToolException(f"{name!r} is outside the working folder. Use a plain file name.")
    return path


def _is_reachable(root: Path, entry: Path) -> bool:
    return entry.exists() and entry.resolve().is_relative_to(root)


def _entry(path: Path) -> str:
    return f"{path.name}/" if path.is_dir() else f"{path.name} ({path.stat().st_size:,} bytes)"


def _encoding(path: Path, name: str) -> str:
    # Opening a pipe or a device could block for ever.
    if not path.is_file() or not (encoding := encoding_of(path)):
        raise ToolException(f"{name!r} is not a text file.")
    return encoding


def _page(path: Path, encoding: str, wanted: int) -> str:
    with path.open(encoding=encoding, errors="replace") as file:
        number = 0
        while text := file.read(PAGE_CHARS):
            number += 1
            if number == wanted:
                if file.read(1):
                    size = f"{path.stat().st_size:,} bytes"
                    return f"{text}\n[Page {number} of a file of {size}. Next: page={number + 1}.]"
                return text if number == 1 else f"{text}\n[Page {number}, the last.]"
    if not number:
        return "The file is empty."
    raise ToolException(f"the file's pages go from 1 to {number}.")


def _append(path: Path, name: str, text: str) -> None:
    """In the file's own encoding and line ends, and on a line of its own."""
    encoding, tail = "utf-8", ""
    if path.exists():
        encoding = _encoding(path, name)
        with path.open(encoding=encoding, errors="replace", newline="") as file:
            while block := file.read(1 << 20):
                tail = tail[-PAGE_CHARS:] + block
    line_end = "\r\n" if "\r\n" in tail else "\n"
    text = ("" if tail[-1:] in ("", "\n") else "\n") + text.replace("\r\n", "\n")
    try:
        data = text.replace("\n", line_end).encode(encoding.removesuffix("-sig"))
    except UnicodeEncodeError:
        raise ToolException(
            f"{name!r} is in {encoding}, which cannot hold this text. Use another file."
        ) from None
    path.parent.mkdir(parents=True, exist_ok=True)
    # No following of a link that has appeared since the path was checked.
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0)
    with open(os.open(path, flags | getattr(os, "O_BINARY", 0), 0o666), "wb") as out:
        out.write(data)
        out.flush()
        os.fsync(out.fileno())
