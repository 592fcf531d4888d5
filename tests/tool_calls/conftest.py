import shutil

import pytest

from tests.support.modes import astream, invoke
from tests.tool_calls.world import World
from thinkact import open_journal


@pytest.fixture(params=[invoke, astream])
def mode(request):
    """Two of the four: `invoke` is built on `stream`, and `ainvoke` on `astream`."""
    return request.param


@pytest.fixture
def journal(tmp_path, empty_journal):
    with open_journal(shutil.copy(empty_journal, tmp_path), lock_timeout=0) as opened:
        yield opened


@pytest.fixture
def world(journal):
    return World(journal)
