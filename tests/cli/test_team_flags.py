"""Slips in the flags that name a server's users."""

import pytest


@pytest.mark.parametrize("given", ["bob:hunter2", "hunter2"])
def test_a_key_that_is_given_as_an_approver_is_not_repeated(thinkact, monkeypatch, given):
    monkeypatch.setenv("THINKACT_API_KEYS", "bob:hunter2")
    refused = thinkact("serve", "--approver", given)
    assert refused.code == 2
    assert "without the key" in refused.stderr
    assert "hunter2" not in refused.stderr


def test_the_suggested_command_adds_a_memory_for_the_same_user(thinkact):
    assert thinkact("memory", "--user", "ann").stdout.endswith("add TEXT --user ann\n")
