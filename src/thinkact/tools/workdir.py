"""The working folder, outside which no tool reads or writes a file."""

import hashlib
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from langchain_core.tools import ToolException

from thinkact.context import current_context, current_user
from thinkact.errors import SetupError
from thinkact.journal.contract import FileUse
from thinkact.journal.files import journal_file_test
from thinkact.text import free_name, one_line

USER_PLACEHOLDER = "{user}"
MAX_ATTACHMENTS = 20
# Encoded for mail, this stays under the 25 MB that the large providers take.
MAX_ATTACHED_BYTES = 18_000_000
_DRAFT_NAME = re.compile(r"\.[0-9a-f]{32}\.partial(\.\w+)?")
# Far longer than a save takes, as another process may be writing in the same folder.
_ABANDONED_SECONDS = 24 * 3600


class Workdir:
    """With "{user}" in its path, it is another folder for each `current_user()`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        parts = Path(folder).expanduser().parts
        shared = list(takewhile(lambda part: USER_PLACEHOLDER not in part, parts))
        self.base = Path(*shared).resolve()
        """The part of the path that is the same for all users."""
        self._own_parts = parts[len(shared) :]
        try:
            self.base.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            message = f"Cannot use {folder} as the working folder: {error.strerror}."
            raise SetupError(message) from error

    @property
    def is_per_user(self) -> bool:
        return bool(self._own_parts)

    @property
    def root(self) -> Path:
        if not self.is_per_user:
            return self.base
        name = _folder_name(current_user())
        own = (part.replace(USER_PLACEHOLDER, name) for part in self._own_parts)
        return self.base.joinpath(*own).resolve()

    def __fspath__(self) -> str:
        return str(self.root)

    @contextmanager
    def confined(self, name: str) -> Iterator[Path]:
        """Resolve `name`, refuse it if it is outside, and report OS errors to the model."""
        shown, root = one_line(name, 200), self.root
        try:
            path = (root / name).resolve()
        except (OSError, ValueError, RuntimeError):
            raise ToolException(f"{shown!r} is not a usable file name.") from None
        if not path.is_relative_to(root) or name.startswith("~/"):
            raise ToolException(f"{shown!r} is outside the working folder. Use a plain file name.")
        if journal_file_test()(path):
            raise ToolException(f"{shown!r} is private. Use another file.")
        try:
            if self.is_per_user:
                root.mkdir(parents=True, exist_ok=True)
            yield path
        except OSError as error:
            raise ToolException(f"cannot use {shown!r}: {error.strerror}.") from None

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def is_name_of(self, name: str, path: str) -> bool:
        """Whether `name` leads to `path`, which is as `name_of` gives it."""
        with suppress(ToolException), self.confined(name) as found:
            return self.name_of(found) == path
        return False

    def to_attach(self, names: list[str]) -> list[FileUse]:
        """Describe the files that a call would attach, as they are now."""
        return [file for file, _ in self._read(names)]

    def read_attachments(self, names: list[str]) -> list[tuple[FileUse, bytes]]:
        """Read files to send them. Refuses any that differs from what the call was judged with."""
        attachments = self._read(names)
        cleared = [file for file in current_context().cleared_files if file["use"] == "attach"]
        if cleared and cleared != [file for file, _ in attachments]:
            raise ToolException("an attachment changed just before sending. Make the call again.")
        return attachments

    def _read(self, names: list[str]) -> list[tuple[FileUse, bytes]]:
        if len(names) > MAX_ATTACHMENTS:
            raise ToolException(f"a mail has at most {MAX_ATTACHMENTS} attachments.")
        found: dict[Path, tuple[FileUse, bytes]] = {}
        room = MAX_ATTACHED_BYTES
        for name in names:
            with self.confined(name) as path:
                if path in found:
                    continue
                shown = one_line(name, 200)
                if not path.exists():
                    raise ToolException(f"there is no file {shown!r} to attach. Save it first.")
                _check_is_regular(path, name)
                with path.open("rb") as file:
                    data = file.read(room + 1)
            room -= len(data)
            if room < 0:
                raise ToolException(
                    f"{shown!r} is too large to attach. A mail's attachments may have "
                    f"{MAX_ATTACHED_BYTES // 10**6} MB in all."
                )
            digest = hashlib.sha256(data).hexdigest()
            use = FileUse(path=self.name_of(path), use="attach", bytes=len(data), sha256=digest)
            found[path] = use, data
        return list(found.values())

    def to_write(self, name: str) -> FileUse:
        """Say whether writing `name` now would create a file, or which content it would replace."""
        with self.confined(name) as path:
            if not path.exists():
                return FileUse(path=self.name_of(path), use="create", bytes=None, sha256=None)
            _check_is_regular(path, name)
            digest, size = sha256_and_size(path)
        return FileUse(path=self.name_of(path), use="overwrite", bytes=size, sha256=digest)

    @contextmanager
    def write_whole(self, name: str) -> Iterator[Path]:
        """Yield a hidden path to write to, which becomes `name` if the block ends well.

        A file is replaced only if a person has let the running call overwrite that very content.
        """
        with self.confined(name) as path:
            self._check_may_write(name, path)  # Before the work, which may be long.
            path.parent.mkdir(parents=True, exist_ok=True)
            _remove_abandoned_drafts(path.parent)
            draft = path.with_name(f".{uuid.uuid4().hex}.partial{Path(name).suffix}")
            try:
                yield draft
                with draft.open("r+b") as file:
                    os.fsync(file.fileno())
                self._move_into_place(draft, name, path)
            finally:
                draft.unlink(missing_ok=True)

    def _move_into_place(self, draft: Path, name: str, path: Path) -> None:
        try:
            os.link(draft, path)  # Unlike a rename, this never replaces a file.
        except OSError:  # The file is there, or the file system has no hard links.
            self._check_may_write(name, path)
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)

    def _check_may_write(self, name: str, path: Path) -> None:
        file = self.to_write(name)
        if file["use"] == "overwrite" and file not in current_context().cleared_files:
            folder = path.parent
            free = folder / free_name(path.stem, path.suffix, lambda n: os.path.lexists(folder / n))
            raise ToolException(
                f"nothing was saved: {file['path']!r} exists, and nobody has approved overwriting "
                f"it as it is now. Use another name, such as {self.name_of(free)!r}."
            )


def _folder_name(user: str | None) -> str:
    """No two users get the same, even where a file system ignores case, accents or a final dot."""
    if user is None:
        return "_no-user"
    if re.fullmatch(r"[a-z0-9][a-z0-9_.@+-]*(?<!\.)", user):
        return user
    readable = re.sub(r"\W", "_", user)[:30]
    return f"{readable}~{hashlib.sha256(user.encode()).hexdigest()[:16]}"


def sha256_and_size(path: Path) -> tuple[str, int]:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest(), file.tell()


def is_draft(path: Path) -> bool:
    """Whether it is a file that `write_whole` has not finished."""
    return bool(_DRAFT_NAME.fullmatch(path.name))


def _remove_abandoned_drafts(folder: Path) -> None:
    """A process that is killed while it saves leaves its draft behind."""
    for draft in filter(is_draft, folder.glob(".*.partial*")):
        with suppress(OSError):
            if time.time() - draft.lstat().st_mtime > _ABANDONED_SECONDS:
                draft.unlink()


def _check_is_regular(path: Path, name: str) -> None:
    # Opening a pipe or a device could block for ever.
    if not path.is_file():
        raise ToolException(f"{one_line(name, 200)!r} is not a regular file. Name a single file.")
