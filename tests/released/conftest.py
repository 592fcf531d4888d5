from contextlib import contextmanager

import pytest

from tests.released.world import World


@pytest.fixture(scope="module")
def new_location(request, tmp_path_factory):
    def make(database):
        if database == "postgres":
            return request.getfixturevalue("postgres").new_database()
        return str(tmp_path_factory.mktemp("journal") / "journal.db")

    return make


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def restored(request, tmp_path_factory, new_location):
    """Makes worlds that each have a fresh copy of the release's journal."""

    @contextmanager
    def restore():
        with World(tmp_path_factory.mktemp("released"), new_location(request.param)) as world:
            yield world.restore()

    return restore


@pytest.fixture(scope="module")
def untouched(restored):
    with restored() as world:
        yield world
