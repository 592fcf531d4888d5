import pytest

from tests.effects.world import World
from thinkact import open_journal


@pytest.fixture
def journal(tmp_path):
    with open_journal(tmp_path / "journal.db", lock_timeout=0) as opened:
        yield opened


@pytest.fixture
def world(journal):
    return World(journal)
