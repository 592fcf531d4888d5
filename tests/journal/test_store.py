"""The journal as a LangGraph store."""

import asyncio
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest
from langchain.agents import create_agent as create_langchain_agent
from langchain.tools import ToolRuntime
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.base import BaseStore, GetOp, InvalidNamespaceError, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore

from tests.support.modes import on, says
from thinkact import create_agent, open_journal
from thinkact.runs.build import on_journal
from thinkact.testing import ScriptedModel, call

LABELS = ["a", "ab", "A", "a/", "a-", "%", "_", "\\002e", "я 字", "\ud800", "*"]
KEYS = ["k", "K", "", "a.b", "\0", "\udc00", "'; --", random.Random(0).randbytes(4000).hex()]
FILTERS = [None, {"n": 1}, {"n": {"$gt": 0, "$lte": 2}}, {"n": {"$gte": "2"}}, {"n": {"$lt": 1}}]
FILTERS += [{"tag": {"$ne": "x"}}, {"tag": {"$eq": None}}, {"in": {"n": 1}}, {"list": [1, {}]}]


def fields(item):
    return item and (item.namespace, item.key, item.value)


def test_it_does_what_the_store_in_memory_does(journal):
    chance, live = random.Random(7), {}

    def path(least):
        labels = LABELS[:2] if chance.random() < 0.7 else LABELS
        return tuple(chance.choices(labels, k=chance.randint(least, 3)))

    for _ in range(400):
        name, n, roll = (path(1), chance.choice(KEYS)), chance.randrange(4), chance.random()
        paging = {"limit": chance.randrange(8), "offset": chance.randrange(3)}
        if roll < 0.4:
            live[name] = {"n": n, "in": {"n": n % 2, "m": 0}, "list": [n, {"a": 1}]}
            live[name] |= {"tag": chance.choice("xy")} if n else {}
            journal.put(*name, live[name])
        elif roll < 0.5 and live:
            name = chance.choice(list(live))
            del live[name]
            journal.delete(*name)
        # Made anew, since it would go on listing a namespace that was emptied or only read.
        reference = InMemoryStore()
        reference.batch([PutOp(*name, value) for name, value in live.items()])
        if roll > 0.75:
            asked = {"prefix": path(0)[:2], "suffix": path(0)[:1], "max_depth": n or None, **paging}
            assert journal.list_namespaces(**asked) == reference.list_namespaces(**asked)
        elif roll > 0.5:
            prefix, asked = path(0)[:2], {"filter": chance.choice(FILTERS), **paging}
            ours, theirs = (store.search(prefix, **asked) for store in (journal, reference))
            assert list(map(fields, ours)) == list(map(fields, theirs))
        assert fields(journal.get(*name)) == fields(reference.get(*name))


def test_a_batch_reads_what_was_there_before_and_writes_all_or_nothing(journal):
    place = ("a",), "k"
    ops = [PutOp(*place, {"n": 1}), GetOp(*place), SearchOp(()), PutOp(*place, {"n": 2})]
    assert asyncio.run(journal.abatch(iter(ops))) == InMemoryStore().batch(ops)
    with pytest.raises(NotImplementedError, match="TTL"):
        journal.batch([PutOp(*place, None), PutOp(("b",), "k", {}, ttl=5)])
    assert journal.get(*place).value == {"n": 2}


def test_batches_in_opposite_orders_do_not_block_each_other(journal):
    puts = [PutOp(("a",), str(n), {"n": n}) for n in range(20)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(journal.batch, [puts, puts[::-1]] * 2))
    assert len(journal.search(("a",), limit=99)) == 20


def test_what_langgraph_refuses_is_refused(journal):
    with pytest.raises(NotImplementedError, match="TTL"):
        journal.put(("a",), "k", {}, ttl=5)
    for namespace in ((), ("a.b",), ("",), ("langgraph",)):
        with pytest.raises(InvalidNamespaceError):
            journal.put(namespace, "k", {})
    journal.put(("a",), "k", {"n": "many"})
    assert journal.search((), filter={"n": {"$gt": 1}}) == []
    with pytest.raises(ValueError, match=r"Unsupported operator: \$in"):
        journal.search((), filter={"n": {"$in": [1]}})


def test_a_query_ranks_by_words(journal):
    journal.put(("a",), "hidden", {"text": "refunds"}, index=False)
    journal.put(("a",), "other field", {"text": "refunds", "title": "lamps"}, index=["title"])
    journal.put(("a",), "common", {"text": "The order came."})
    journal.put(("a",), "rare", {"notes": [{"text": "Refunded in full"}]})
    journal.put(("a",), "both", {"text": "Orders are refunded."})
    journal.put(("a",), "common too", {"text": "An order, 退货"})
    found = journal.search(("a",), query="the refund of an order")
    assert [item.key for item in found[:4]] == ["both", "rare", "common", "common too"]
    assert [found[0].score, *(item.score for item in found[4:])] == [1, 0, 0]
    assert journal.search(("a",), query="怎么退货", limit=1)[0].key == "common too"


def test_a_search_reads_no_further_than_its_page(journal, monkeypatch):
    journal.batch([PutOp(("a",), str(n), {"n": n, "text": f"word{n}"}) for n in range(20)])
    read, loads = [], journal.store.serde.loads_typed
    monkeypatch.setattr("thinkact.journal.store._BATCH", 3)
    monkeypatch.setattr(journal.store.serde, "loads_typed", lambda x: read.append(1) or loads(x))

    def keys(**asked):
        return [item.key for item in journal.search(("a",), limit=2, **asked)]

    assert keys(offset=17) == ["17", "18"]
    assert keys(filter={"n": {"$gt": 1}}) == ["2", "3"]
    assert len(read) < 10
    assert len(journal.search(("a",), limit=sys.maxsize, offset=1)) == 19
    assert keys(filter={"n": {"$gt": 1}}, query="word1 word19") == ["19", "2"]


def test_an_item_outlasts_the_process_and_a_deleted_one_leaves_the_files(path):
    secret = random.Random(1).randbytes(30)
    with open_journal(path) as journal:
        journal.put(namespace=("a",), key="k", value={"day": date(2030, 1, 2)})
        first = journal.get(("a",), "k")
        journal.store.put(("a",), "k", {**first.value, "pair": (1, 2)})
        journal.put(("a",), "secret", {"bytes": secret})
        assert any(secret in file.read_bytes() for file in path.parent.glob("journal.db*"))
        journal.delete(("a",), "secret")
        assert not any(secret in file.read_bytes() for file in path.parent.glob("journal.db*"))
    with open_journal(path) as journal:
        item = asyncio.run(journal.aget(namespace=("a",), key="k"))
    assert item.value == {"day": date(2030, 1, 2), "pair": (1, 2)}
    assert item.created_at == first.created_at <= item.updated_at


def visit(runtime: ToolRuntime) -> str:
    """Count a visit."""
    before = runtime.store.get(("visits",), "all")
    runtime.store.put(("visits",), "all", {"n": before.value["n"] + 1 if before else 1})
    return "Counted."


def test_one_object_is_the_checkpointer_and_the_store_of_any_graph(path):
    async def note(state, *, store: BaseStore):
        seen = await store.aget(("visits",), "all")
        await store.aput(("notes",), "k", seen.value)
        return {}

    with open_journal(path) as journal:
        assert isinstance(journal, BaseStore)
        assert isinstance(journal.store, BaseStore)
        for thread, make in (("ours", create_agent), ("theirs", create_langchain_agent)):
            model = ScriptedModel([call("visit"), "Done."])
            make(model, [visit], checkpointer=journal, store=journal).invoke(says("Go"), on(thread))
            assert len(journal.get(on(thread))["channel_values"]["messages"]) == 4
        builder = StateGraph(MessagesState).add_node(note).add_edge(START, "note")
        asyncio.run(builder.compile(journal, store=journal).ainvoke(says("Go"), on("plain")))
        assert asyncio.run(journal.aget(config=on("plain")))["channel_values"]["messages"]
        journal.delete_thread("plain")
        assert journal.get(("notes",), "k").value == {"n": 2}

        own = InMemoryStore()
        assert on_journal(builder, journal, "app").store is journal.store
        assert on_journal(builder.compile(store=own), journal, "app").store is own
