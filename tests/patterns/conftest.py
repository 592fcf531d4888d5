from tests.tool_calls.conftest import journal, mode, world  # noqa: F401
