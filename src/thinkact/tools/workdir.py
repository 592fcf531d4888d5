"""The working folder, outside which no tool reads or writes a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from langchain_core.tools import ToolException

from thinkact.errors import SetupError
from thinkact.journal.files import journal_file_test
from thinkact.text import one_line


class Workdir:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.root = Path(folder).expanduser().resolve()
        try:
            self.root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            message = f"Cannot use {folder} as the working folder: {error.strerror}."
            raise SetupError(message) from error

    @contextmanager
    def confined(self, name: str) -> Iterator[Path]:
        """Resolve `name`, refuse it if it is outside, and report OS errors to the model."""
        shown = one_line(name, 200)
        try:
            path = (self.root / name).resolve()
        except (OSError, ValueError, RuntimeError):
            raise ToolException(f"{shown!r} is not a usable file name.") from None
        if not path.is_relative_to(self.root) or name.startswith("~/"):
            raise ToolException(f"{shown!r} is outside the working folder. Use a plain file name.")
        if journal_file_test()(path):
            raise ToolException(f"{shown!r} is private. Use another file.")
        try:
            yield path
        except OSError as error:
            raise ToolException(f"cannot use {shown!r}: {error.strerror}.") from None

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()
