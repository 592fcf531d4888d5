"""The real engine, started again as a second process would start it."""

import asyncio
from functools import cache

import pytest

from thinkact import create_agent, load_model
from thinkact.models.local import engine, prefix_cache
from thinkact.models.local.weights import find_weights

pytestmark = pytest.mark.downloads

# Long enough to be cached, in few tokens.
SYSTEM = "Answer in one word. " + "Communicate professionally. " * 12


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "model.gguf").symlink_to(find_weights("HuggingFaceTB/SmolLM2-135M-Instruct")[0])
    monkeypatch.setenv("THINKACT_MODELS", str(tmp_path))
    return tmp_path / "prefixes"


@pytest.fixture
def ask(folder, monkeypatch):
    reads, read = [], prefix_cache.PrefixCache._evaluate
    monkeypatch.setattr(
        prefix_cache.PrefixCache, "_evaluate", lambda *a: reads.append(a[1]) or read(*a)
    )

    def ask(system=SYSTEM, is_async=False, opening=()):
        reads.clear()
        monkeypatch.setattr(engine, "_start", cache(engine._start.__wrapped__))
        spec = f"local:{folder.parent / 'model.gguf'}"
        model = load_model(spec, context_tokens=512, threads=1, max_tokens=30)
        agent, task = (
            create_agent(model, system_prompt=system),
            {"messages": [*opening, "Say Zanzibar."]},
        )
        state = asyncio.run(agent.ainvoke(task)) if is_async else agent.invoke(task)
        reply = state["messages"][-1]
        cached = reply.usage_metadata.get("input_token_details", {}).get("cache_read", 0)
        return reply.text, cached, list(reads)

    return ask


def test_a_new_engine_takes_the_start_from_disk_and_answers_the_same(ask, folder):
    answer, cached, [start] = ask()
    assert (SYSTEM in start, "Zanzibar" in start, cached > 40) == (True, False, True)
    assert ask(is_async=True) == (answer, cached, [])
    assert folder.stat().st_mode & 0o777 == 0o700

    [path] = folder.iterdir()
    path.write_bytes(path.read_bytes()[:100_000])
    assert ask() == (answer, cached, [start])
    assert path.stat().st_size > 100_000


def test_the_oldest_start_makes_room(ask, folder, monkeypatch):
    ask()
    [old] = folder.iterdir()
    monkeypatch.setattr(prefix_cache, "_MAX_BYTES", old.stat().st_size * 1.5)
    ask(SYSTEM.replace("one", "any"))
    assert (old.exists(), len(list(folder.iterdir()))) == (False, 1)


def test_it_can_be_switched_off(ask, folder, monkeypatch):
    monkeypatch.setenv("THINKACT_PREFIX_CACHE", "0")
    assert (ask()[2], folder.exists()) == ([], False)


def test_a_system_message_of_the_thread_stays_off_the_disk(ask, folder):
    ask(opening=[("system", "A client's secret.")])
    assert list(folder.iterdir()) == []
