import pytest

from thinkact import open_journal


@pytest.fixture
def journal(journal_location):
    with open_journal(journal_location, lock_timeout=0) as opened:
        yield opened


@pytest.fixture
def path(tmp_path):
    return tmp_path / "journal.db"
