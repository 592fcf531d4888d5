"""The guided loop with memories."""

import pytest
from langgraph.store.memory import InMemoryStore

from tests.guided.office import answers, mails, queries
from thinkact import MemoryMiddleware
from thinkact.memory.memories import Memories

FACT = "Bulk means the total size."
BULK = queries("SELECT sum(size) FROM items")


@pytest.fixture
def memories():
    return Memories(InMemoryStore(), None)


@pytest.fixture
def run(office, memories):
    def run(request, *replies):
        return office.run(request, *replies, middleware=[MemoryMiddleware()], store=memories.store)

    return run


def texts(memories):
    return [memory.text for memory in memories.newest_first()]


def test_a_request_to_remember_is_stored_in_its_own_words_without_the_model(run):
    for said, kept in [
        (f"Remember that {FACT}", FACT),
        (
            "Please remember: if a rug is torn, mail a@example.org.",
            "if a rug is torn, mail a@example.org.",
        ),
        ("Remember my room is the attic. It is small.", "my room is the attic. It is small."),
        ("Remember to always use metres", "always use metres"),
        ("Sizes are in cm. Remember that for later.", "Sizes are in cm."),
        ("Запомни, что год начинается в мае", "год начинается в мае"),
        ("请记住：收入不含退货。", "收入不含退货。"),
    ]:
        assert run(said).ending == ("answered", f"Remembered: {kept}")


def test_other_talk_of_remembering_is_left_to_the_model(run, memories):
    memories.add(FACT)
    for said in ("Remember who wrote Emma?", "Remember to smile.", "Forget it.", "Forget Emma."):
        assert "forget(" in str(run(said, answers("Yes.")).requests[-1])
    assert "forget(" not in str(run("Who wrote Emma?", answers("Austen.")).requests[-1])
    assert texts(memories) == [FACT]
    assert run("Forget what I said about bulk.").ending == ("answered", f"Forgotten: {FACT}")
    assert texts(memories) == []


def test_a_question_after_the_fact_is_answered_too(run, memories):
    agent = run(f"Remember that {FACT} What is the bulk?", *BULK, answers("58."))
    assert (texts(memories), agent.ending) == ([FACT], ("answered", "58."))
    assert FACT in str(agent.requests[1])


def test_the_prompt_for_a_query_has_the_memories_and_still_no_date(run, memories):
    memories.add(FACT)
    memories.add("Mine has the id 2.")
    query = queries("SELECT sum(size) FROM items JOIN shelves ON id = shelf WHERE id = 2")
    system, question = run("What is the bulk?", *query, answers("17.")).requests[1]["messages"]
    assert FACT in system["content"]
    assert "Today" not in system["content"]
    assert FACT in question["content"]
    assert "Mine" not in question["content"]


def test_an_address_in_a_memory_serves_only_a_request_that_speaks_of_it(run, memories):
    memories.add("My boss has the email boss@example.com.")
    agent = run("Email my boss to say hello.", *mails("Hello", "boss@example.com"))
    assert "boss@example.com" in agent.ending[1]
    rows = queries("SELECT owner, name FROM items")
    agent = run("Email each owner their item's name.", *rows, *mails("{name}", "{owner}"))
    assert "a@example.org" in agent.ending[1]
    assert "b@example.org" in agent.ending[1]
