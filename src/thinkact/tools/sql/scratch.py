"""Scratch folders, which hold copies of the user's data."""

import os
import re
import shutil
import tempfile
import weakref
from pathlib import Path

_NAME = re.compile(r"thinkact-scratch-(\d{1,9})-\w+")


class ScratchFolder:
    """A scratch folder that lasts as long as anything, such as a running query, refers to it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=f"thinkact-scratch-{os.getpid()}-")).resolve()
        self.remove = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *exception: object) -> None:
        self.remove()


def remove_abandoned_folders() -> None:
    """Remove those of processes that were killed."""
    import psutil  # Here, since workers import this module and must start quickly.

    for path in Path(tempfile.gettempdir()).glob("thinkact-scratch-*"):
        if (name := _NAME.fullmatch(path.name)) and not psutil.pid_exists(int(name[1])):
            shutil.rmtree(path, ignore_errors=True)
