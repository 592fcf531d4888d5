from tests.effects.conftest import empty_journal, journal, mode, world  # noqa: F401
