"""Writing a file whole, outside any agent."""

import errno
import os

import pytest
from langchain_core.tools import ToolException

from thinkact.tools.workdir import Workdir


@pytest.fixture(params=["hard links", "no hard links"])
def work(request, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if request.param == "no hard links":
        monkeypatch.setattr(os, "link", refuse)
    return Workdir(tmp_path)


def contents(work):
    files = (path for path in work.root.rglob("*") if path.is_file())
    return {work.name_of(path): path.read_text() for path in files}


def write(work, name, then=lambda: None):
    with work.write_whole(name) as draft:
        draft.write_text("new")
        then()


def test_the_file_appears_only_at_the_end(work):
    with work.write_whole("out/a.csv") as draft:
        draft.write_text("new")
        assert (draft.name[0], draft.suffix) == (".", ".csv")
        assert "out/a.csv" not in contents(work)
    assert contents(work) == {"out/a.csv": "new"}


def test_a_failure_leaves_nothing(work):
    def fill_the_disk():
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(ToolException, match="No space left"):
        write(work, "a.csv", fill_the_disk)
    assert contents(work) == {}


def test_a_save_removes_only_the_drafts_that_were_abandoned(work):
    abandoned, in_progress = (f".{digit * 32}.partial.csv" for digit in "01")
    for name in (abandoned, in_progress, ".mine.partial.csv"):
        (work.root / name).write_text("old")
        if name != in_progress:
            os.utime(work.root / name, (0, 0))
    write(work, "a.csv")
    assert contents(work).keys() == {in_progress, ".mine.partial.csv", "a.csv"}


def test_a_file_is_not_overwritten_and_a_free_name_is_offered(work):
    for name in ("a.csv", "a-2.csv"):
        (work.root / name).write_text("old")
    with pytest.raises(ToolException, match=r"such as 'a-3\.csv'"):
        write(work, "a.csv")
    assert contents(work) == {"a.csv": "old", "a-2.csv": "old"}


def test_a_file_that_appears_meanwhile_is_kept(work):
    with pytest.raises(ToolException, match="nothing was saved"):
        write(work, "a.csv", lambda: (work.root / "a.csv").write_text("theirs"))
    assert contents(work) == {"a.csv": "theirs"}
