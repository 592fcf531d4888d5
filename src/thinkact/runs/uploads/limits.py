"""How much can be uploaded, and the errors that refuse a file."""

from collections.abc import Sequence

from thinkact.errors import ThinkactError
from thinkact.journal.uploads import Upload, is_same_name

MAX_FILE_BYTES = 50_000_000
MAX_THREAD_FILES = 20
MAX_THREAD_BYTES = 200_000_000
MAX_USER_BYTES = 2_000_000_000
FILE_TOO_LARGE = f"The file is over {MAX_FILE_BYTES // 10**6} MB, which is the most."


class TooLarge(ThinkactError):
    """The file would pass a limit."""


class UnsupportedFile(ThinkactError):
    """The agent takes no file of this kind."""


def check_room(name: str, size: int, present: Sequence[Upload], user_bytes: int) -> None:
    """`present` are the thread's files. One of this name does not count, since it is replaced."""
    kept = [upload.size for upload in present if not is_same_name(upload.name, name)]
    freed = sum(upload.size for upload in present) - sum(kept)
    if size > MAX_FILE_BYTES:
        raise TooLarge(FILE_TOO_LARGE)
    if len(kept) >= MAX_THREAD_FILES:
        raise TooLarge(
            f"The thread has {MAX_THREAD_FILES} files, which is the most. Remove one first."
        )
    if sum(kept) + size > MAX_THREAD_BYTES:
        raise TooLarge(
            f"The thread's files would be over {MAX_THREAD_BYTES // 10**6} MB, which is the most. "
            "Remove one first."
        )
    if user_bytes - freed + size > MAX_USER_BYTES:
        raise TooLarge(
            f"Your files in all threads would be over {MAX_USER_BYTES // 10**6:,} MB, which is the "
            "most. Remove some, or delete old threads."
        )
