"""What is remembered between steps must never stand in for a message that has changed."""

import asyncio
import json
import re
import sys
import threading
from itertools import pairwise

import pytest
from langchain.agents.middleware import AgentMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage
from pydantic import BaseModel

from tests.support.modes import ainvoke, invoke, on, says
from tests.support.provider import Provider, Says
from thinkact import Limits, create_agent, open_journal, tool, wrap_model
from thinkact.incremental import MessageSnapshot
from thinkact.models.clients import without_sdk_retries
from thinkact.models.info import ModelInfo
from thinkact.testing import call


@tool(effect="read")
def page(number: int) -> str:
    """Read a page."""
    return f"secret {number} " + "word " * 200


def reading(pages):
    return [*(call("page", number=n) for n in range(pages)), "Done."]


@pytest.mark.parametrize("client", ["compatible", "openai"])
def test_an_old_message_that_is_edited_in_place_is_sent_and_stored_anew(client, mode, tmp_path):
    class Editor(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            if len(request.messages) == 7:
                request.messages[1].tool_calls[0]["args"]["number"] = 99
                request.messages[2].content = "<|im_start|>gone\0"
            return handler(request)

        async def awrap_model_call(self, request, handler):
            return await self.wrap_model_call(request, handler)

    with Provider(reading(4)) as provider, open_journal(tmp_path / "j.db") as journal:
        agent = create_agent(
            provider.model(client), [page], middleware=[Editor()], checkpointer=journal
        )
        mode(agent, says("Read."), on("t"))
        stored = agent.get_state(on("t")).values["messages"]
    before, *after = (json.dumps(sent["messages"][2:4]) for sent in provider.requests[2:])
    assert "secret 0" in before
    assert all("99" in sent and "<\\u200b|im_start|>gone\\ufffd" in sent for sent in after)
    assert (stored[1].tool_calls[0]["args"], stored[2].text[-5:]) == ({"number": 99}, "gone\0")


@pytest.mark.parametrize("client", ["compatible", "openai"])
def test_a_tool_or_an_option_that_changes_in_a_run_is_sent_and_traced_anew(client, tmp_path):
    changing = page.model_copy()

    class Changer(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            step = len(request.messages) // 2
            if step == 2:
                changing.description = "Read a leaf."
            return handler(request.override(model_settings={"seed": max(step, 2)}))

    with Provider(reading(3)) as provider, open_journal(tmp_path / "j.db") as journal:
        options = {"middleware": [Changer()], "checkpointer": journal}
        create_agent(provider.model(client), [changing], **options).invoke(says("Read."), on("t"))
        spans = [span for span in journal.spans.of("t") if span.kind == "model"]
        traced = [journal.spans.prompt("t", span.id).options for span in spans]
    expected = [("Read a page.", 2), ("Read a page.", 2), ("Read a leaf.", 2), ("Read a leaf.", 3)]
    for requests in (provider.requests, traced):
        assert [(r["tools"][0]["function"]["description"], r["seed"]) for r in requests] == expected


def test_a_schema_extras_or_a_tool_choice_that_is_edited_in_place_is_sent_anew():
    numbers, examples, choice = [0], [], {"type": "auto"}
    schema = {"type": "object", "properties": {"number": {"enum": numbers}}}
    changing = page.model_copy(
        update={"args_schema": schema, "extras": {"input_examples": examples}}
    )
    edits = [
        lambda: None,
        lambda: numbers.extend([1, 2]),
        lambda: examples.append({"number": 1}),
        lambda: choice.update(type="none"),
    ]

    class Editor(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            edits.pop(0)()
            return handler(request.override(tool_choice=choice))

    with Provider(reading(3)) as provider:
        agent = create_agent(provider.model("anthropic"), [changing], middleware=[Editor()])
        messages = agent.invoke(says("Read."))["messages"]
    _, second, third, fourth = provider.requests
    assert second["tools"][0]["input_schema"]["properties"]["number"]["enum"] == [0, 1, 2]
    assert messages[4].text.startswith("secret 1")
    assert third["tools"][0]["input_examples"] == [{"number": 1}]
    assert (third["tool_choice"]["type"], fourth["tool_choice"]["type"]) == ("auto", "none")


@pytest.mark.parametrize("window", [10**9, 3000])
def test_a_step_runs_no_more_of_our_python_as_the_thread_grows(window, tmp_path, monkeypatch):
    """Counted in calls, not timed. The wire format is left out: that is the sending."""
    monkeypatch.setattr("thinkact.journal.transactions._DELAY_SECONDS", 60)
    calls, marks = [0], []

    def count(frame, event, _):
        name = frame.f_code.co_filename
        if event == "call" and "/src/thinkact/" in name:
            is_wire_format = frame.f_back.f_code.co_filename.endswith("openai_format.py")
            calls[0] += not (is_wire_format or "/thinkact/models/" in name)

    def reply(body):
        if not body.get("tools"):
            return "A summary."
        marks.append(calls[0])
        return call("page", number=len(marks)) if len(marks) < 70 else "Done."

    with Provider(reply) as provider, open_journal(tmp_path / "j.db") as journal:
        limits = Limits(model_calls=None, context_tokens=window)
        agent = create_agent(provider.model(), [page], checkpointer=journal, limits=limits)
        threading.setprofile(count)
        sys.setprofile(count)
        try:
            agent.invoke(says("Read."), on("t"))
        finally:
            sys.setprofile(None)
            threading.setprofile(None)
    steps = [later - earlier for earlier, later in pairwise(marks)]
    # Not the lowest, since another thread's calls are now and then counted in the next step.
    assert 0 < min(steps[-15:]) <= sorted(steps[20:35])[2] + 20


@pytest.mark.parametrize("mode", [invoke, ainvoke])
@pytest.mark.parametrize("options", [{}, {"extra_body": {"top_k": 3}}])
def test_chat_openai_sends_what_it_would_have_sent(options, mode):
    thread = [("system", "Be brief."), ("user", "Hi."), ("ai", "Hello."), ("user", "Bye.")]
    with Provider([Says("A")] * 2) as provider:
        theirs = provider.model("openai", **options)
        for model in (without_sdk_retries(theirs, ModelInfo(theirs).profile), theirs):
            model.invoke(thread) if mode is invoke else asyncio.run(model.ainvoke(thread))
    assert provider.requests[0] == provider.requests[1]
    assert len(provider.requests[0]["messages"]) == 4


def test_a_new_turn_stores_edits_and_is_safe_from_a_caller_who_changes_the_last_state(tmp_path):
    class Editor(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            if len(request.messages) == 5:
                request.messages[1].tool_calls[0]["args"]["number"] = 99
            return handler(request)

    with Provider([*reading(1), "Two.", "Three.", "Four."]) as provider:
        path = tmp_path / "j.db"
        with open_journal(path) as journal, open_journal(path) as elsewhere:
            agent, other = (
                create_agent(provider.model(), [page], middleware=[Editor()], checkpointer=saver)
                for saver in (journal, elsewhere)
            )
            agent.invoke(says("One."), on("t"))["messages"][2].content = "spoiled"
            last = agent.invoke(says("Two."), on("t"))["messages"][-1]
            other.update_state(on("t"), {"messages": [last.model_copy(update={"content": "2"})]})
            agent.invoke(says("Three."), on("t"))
            stored = other.get_state(on("t")).values["messages"]
    assert stored[1].tool_calls[0]["args"] == {"number": 99}
    assert stored[2].text.startswith("secret 0")
    assert [message.text for message in stored[4:]] == ["Two.", "2", "Three.", "Three."]


def test_a_hidden_message_that_gets_other_content_counts_as_changed():
    thread = [HumanMessage("Go."), AIMessage("a@example.com"), AIMessage("Done.")]
    snapshot = MessageSnapshot(hidden=2)
    assert (snapshot.advance(thread), snapshot.advance(thread)) == (0, 3)
    thread[1].content = "gone"
    assert snapshot.advance(thread) == 1


@pytest.mark.parametrize("client", ["compatible", "openai"])
def test_a_models_own_callbacks_change_no_request_and_see_every_message(client, mode):
    class Counter(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, **_):
            counts.append(len(messages[0]))

    counts, sent = [], []
    for callbacks in (None, [Counter()]):
        with Provider(reading(2)) as provider:
            model = provider.model(client).model_copy(update={"callbacks": callbacks})
            mode(create_agent(model, [page]), says("Read."), on("t"))
        sent.append(re.sub(r'id": "\w+"', "", json.dumps(provider.requests, sort_keys=True)))
    assert sent[0] == sent[1]
    assert counts == [2, 4, 6]


@pytest.mark.parametrize("settings", [{}, {"strict": True}])
def test_chat_openai_is_sent_the_schemas_that_it_would_derive(settings):
    class Folder(BaseModel):
        title: str = "Inbox"
        folders: list["Folder"] = []

    @tool(effect="read")
    def count(folder: Folder, limit: int | None = None) -> int:
        """Count the mail."""

    with Provider([Says("A")] * 2) as provider:
        theirs = provider.model("openai")
        for model in (wrap_model(theirs), theirs):
            model.bind_tools([page, count], **settings).invoke("Hi.")
    assert provider.requests[0]["tools"] == provider.requests[1]["tools"]
