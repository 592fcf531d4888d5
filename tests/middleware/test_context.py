"""The journal keeps everything, and the model sees a view that fits its window."""

import json
import re
from itertools import count, pairwise

import pytest
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import HumanMessage, SystemMessage

from tests.middleware.rig import across
from tests.support.modes import ainvoke, astream, invoke, says, stream
from tests.support.provider import Fails, Says, tokens_in
from thinkact import Limits, ModelFailure, create_agent, tool
from thinkact.testing import ScriptedModel, call

SYSTEM = "You keep the ledger."
TASK = "Read every page of the ledger."
FACT = re.compile(r"fact-\d+")


@tool(effect="read")
def page(n: int, size: int = 1000) -> str:
    """Read a page."""
    return f"Page {n}: " + "entry " * (size // 6)


def is_summary_request(body):
    return "Summarise this record" in str(body.get("system") or body["messages"][0])


def summary_of(body):
    return "Known: " + " ".join(dict.fromkeys(FACT.findall(str(body["messages"]))))


def reader(pages, summariser=summary_of, size=1000):
    numbers = count()

    def reply(body):
        if is_summary_request(body):
            return summariser(body)
        return call("page", n=n, size=size) if (n := next(numbers)) < pages else "Read."

    return reply


def talker(summariser=summary_of):
    return lambda body: summariser(body) if is_summary_request(body) else "Noted. " * 60


def steps_of(agent):
    return [body for body in agent.requests if not is_summary_request(body)]


def extends(earlier, later):
    same = all(earlier.get(key) == later.get(key) for key in ("system", "tools", "functions"))
    return same and json.dumps(later["messages"]).startswith(json.dumps(earlier["messages"])[:-1])


@pytest.fixture
def windowed(rig, serve):
    def build(replies, window, client="compatible", *, known=True, **options):
        limits = Limits(model_calls=None, context_tokens=window if known else None)
        options = {"system_prompt": SYSTEM, "limits": limits, "checkpointer": None, **options}
        return rig(serve(replies, window=window), client, tools=[page], **options)

    return build


def test_a_run_of_300_steps_fits_an_8k_window(windowed):
    agent = windowed(reader(300), 8192)
    agent.say(TASK)
    assert agent.ending == ("answered", "Read.")
    assert agent.results == [page.func(n) for n in range(300)]
    sent = steps_of(agent)
    assert len(sent) == 301
    assert max(map(tokens_in, agent.requests)) < 8192
    assert all(body["messages"][0]["content"] == SYSTEM for body in sent)
    assert all({"role": "user", "content": TASK} in body["messages"] for body in sent)
    breaks = [(a, b) for a, b in pairwise(sent) if not extends(a, b)]
    assert all(tokens_in(b) < tokens_in(a) for a, b in breaks)
    assert 0 < len(breaks) < 60


def test_a_chat_of_200_turns_fits_an_8k_window_and_remembers_its_start(windowed):
    agent, messages = windowed(talker(), 8192), []
    for turn in range(200):
        said = HumanMessage(f"Remember fact-{turn}. " + "Please do. " * 20)
        messages = agent.send({"messages": [*messages, said]})["messages"]
        assert agent.requests[-1]["messages"][-1]["content"] == said.text
    assert len(messages) == 400
    assert max(map(tokens_in, agent.requests)) < 8192
    assert set(FACT.findall(str(agent.requests[-1]))) == {f"fact-{n}" for n in range(200)}
    assert sum(not extends(a, b) for a, b in pairwise(steps_of(agent))) < 15


def test_old_results_are_shrunk_before_anything_is_summarised(windowed):
    agent = windowed(reader(4, size=4000), 4000)
    agent.say(TASK)
    shown = [each["content"] for each in agent.requests[-1]["messages"] if each["role"] == "tool"]
    assert len(shown) == 4
    assert "For more, call read_result" in shown[0]
    assert shown[-1] == page.func(3, 4000)
    assert not any(map(is_summary_request, agent.requests))


@across({"parallel": 3})
def test_compaction_never_parts_a_call_from_its_result(windowed, case, client, mode):
    numbers = count(step=case)

    def reply(body):
        if is_summary_request(body):
            return "A summary."
        first = next(numbers)
        calls = [call("page", n=first + n) for n in range(case)]
        return ["Next. " * 150, *calls] if first < 15 else "Read."

    agent = windowed(reply, 2500, client, mode=mode)
    agent.say(TASK)
    assert agent.ending == ("answered", "Read.")
    assert "A summary." in str(agent.requests[-1])
    assert agent.provider.rejected == []


def test_a_summary_is_not_streamed_as_an_answer(windowed):
    agent = windowed(reader(30, lambda _: "A summary."), 2000)
    streamed = agent.agent.stream(says(TASK), stream_mode="messages")
    assert "".join(each.text for each, _ in streamed if each.type != "tool") == "Read."
    assert any(map(is_summary_request, agent.requests))


def test_a_newest_result_that_is_larger_than_the_window_is_shown_in_part(windowed):
    agent = windowed(reader(1, size=7800), 1500)
    agent.say(TASK)
    assert agent.ending == ("answered", "Read.")
    assert "For more, call read_result" in agent.last_sent()


@pytest.mark.parametrize(
    ("client", "protocol", "reply"),
    [
        *((client, "native", call("page", n=1)) for client in ("compatible", "openai", "ollama")),
        ("gigachat", "native", call("page", n=1)),
        ("anthropic", "native", Says("Well.", [call("page", n=1)], thought="Hm.")),
        ("compatible", "text", "Thought: Hm.\nAction: page(n=1)"),
        ("compatible", "json", '{"calls": [{"name": "page", "arguments": {"n": 1}}]}'),
    ],
)
@pytest.mark.parametrize("mode", [ainvoke, stream])
def test_each_request_extends_the_last_byte_for_byte(rig, client, protocol, reply, mode):
    answer = '{"answer": "Read."}' if protocol == "json" else "Read."
    agent = rig([reply, answer] * 2, client, mode, tools=[page], protocol=protocol)
    agent.say()
    agent.say("Once more.")
    assert len(agent.requests) == 4
    assert all(extends(*pair) for pair in pairwise(agent.requests))


@pytest.mark.parametrize("protocol", ["native", "text"])
def test_requests_to_anthropic_carry_a_cache_marker(rig, protocol, mode):
    agent = rig(["Done."], "anthropic", mode, protocol=protocol)
    agent.say()
    assert agent.requests[0]["cache_control"] == {"type": "ephemeral"}


@pytest.mark.parametrize("source", ["profile", "llama.cpp", "num_ctx"])
def test_the_window_is_taken_from_the_model(rig, serve, source):
    props = {"default_generation_settings": {"n_ctx": 2000}} if source == "llama.cpp" else None
    client, options = {
        "profile": ("openai", {"profile": {"max_input_tokens": 2000}}),
        "llama.cpp": ("compatible", {}),
        "num_ctx": ("ollama", {"num_ctx": 2000}),
    }[source]
    agent = rig(serve(reader(12), props=props), client, tools=[page], model=options)
    agent.say(TASK)
    assert max(map(tokens_in, agent.requests)) < 2000


def test_an_unknown_window_is_learned_from_the_first_error(windowed, mode):
    agent = windowed(reader(20), 2500, known=False, mode=mode)
    agent.say(TASK)
    assert agent.ending == ("answered", "Read.")
    assert sum(tokens_in(body) > 2500 for body in agent.requests) == 1


@pytest.mark.parametrize(
    ("client", "error"),
    [
        ("openai", Fails(400, "context_length_exceeded")),
        ("anthropic", Fails(400, "prompt is too long: 9000 tokens > 8000 maximum")),
        ("compatible", Fails(400, "request (9000 tokens) exceeds the available context size")),
        ("ollama", Fails(500, "the input length exceeds the context length")),
        ("gigachat", Fails(413, "Payload too large")),
    ],
)
@pytest.mark.parametrize("mode", [invoke, astream])
def test_on_a_context_length_error_the_view_shrinks_and_the_call_is_retried(
    rig, client, error, mode
):
    pages = [call("page", n=n, size=3000) for n in range(2)]
    agent = rig([*pages, error, "Read.", "Read."], client, mode, tools=[page])
    agent.say()
    assert agent.ending == ("answered", "Read.")
    assert tokens_in(agent.requests[-1]) < tokens_in(agent.requests[2]) * 0.75


def test_a_task_that_cannot_fit_fails_with_the_cause_and_the_next_one_works(rig, serve):
    agent = rig(serve(lambda _: "Fine.", window=2000), limits=Limits(context_tokens=2000))
    with pytest.raises(ModelFailure, match=r"cannot fit the prompt.*Shorten the task"):
        agent.say("word " * 5000)
    agent.say("Something shorter.")
    assert agent.ending == ("answered", "Fine.")


def test_the_servers_count_corrects_a_low_estimate(rig):
    steps = reader(15)

    def dense(body):
        reply = steps(body)
        parts = (reply, []) if isinstance(reply, str) else ("", [reply])
        return Says(*parts, input_tokens=tokens_in(body) * 2)

    agent = rig(dense, tools=[page], limits=Limits(context_tokens=4000))
    agent.say(TASK)
    assert max(map(tokens_in, agent.requests)) * 2 < 4000


@pytest.mark.parametrize(
    ("text", "counted", "is_cut"),
    [
        ("the cat sat " * 1000, 2048, True),
        ("the cat sat " * 1000, 3010, False),
        ("длинное русское предложение " * 500, 2200, False),
        (f"a{' ' * 60}b\n" * 500, 2000, False),
        ("没有空格的句子，" * 2000, 2048, True),
    ],
    ids=["cut", "whole", "russian", "padded", "chinese_cut"],
)
def test_a_count_that_shows_a_cut_prompt_gives_one_warning(rig, caplog, text, counted, is_cut):
    first = Says(calls=[call("query", q="x")], input_tokens=counted)
    rig([first, Says("Done.", input_tokens=counted + 40)]).say(text)
    assert caplog.text.count("its server cut the prompt") == (1 if is_cut else 0)


@pytest.mark.parametrize("failure", [Fails(400), Says(), Says("No.", finish="content_filter")])
def test_nothing_is_lost_while_the_summariser_fails(windowed, caplog, failure):
    def summariser(body):
        return failure if is_down else summary_of(body)

    agent, messages = windowed(talker(summariser), 2000), []
    for turn in range(30):
        is_down = turn < 20
        said = HumanMessage(f"Remember fact-{turn}.")
        messages = agent.send({"messages": [*messages, said]})["messages"]
        if turn == 19:
            assert "not yet summarised" in str(agent.requests[-1])
            assert "fact-0" in str(agent.requests[-1])
    assert "could not be summarised" in caplog.text
    assert "not yet summarised" not in str(agent.requests[-1])
    assert set(FACT.findall(str(agent.requests[-1]))) == {f"fact-{n}" for n in range(30)}


def test_the_hook_changes_what_the_model_sees_and_not_the_thread(rig, mode):
    def redact(messages):
        for message in messages:
            message.content = message.text.replace("4111", "####")
        return [*messages, ("user", "Be brief.")]

    agent = rig([call("query", q="x"), "Done."], mode=mode, prepare_messages=redact)
    messages = agent.say("My card is 4111.")["messages"]
    for body in agent.requests:
        assert [each["content"] for each in body["messages"]].count("Be brief.") == 1
        assert body["messages"][0]["role"] == "system"
        assert body["messages"][1]["content"] == "My card is ####."
    assert (messages[0].text, len(messages)) == ("My card is 4111.", 4)


def test_the_hook_also_sees_what_is_sent_to_the_summariser(windowed):
    def redact(messages):
        return [m.model_copy(update={"content": m.text.replace("4111", "####")}) for m in messages]

    agent, messages = windowed(talker(), 1500, prepare_messages=redact), []
    for _ in range(12):
        messages = agent.send({"messages": [*messages, ("user", "Card 4111.")]})["messages"]
    assert any(map(is_summary_request, agent.requests))
    assert "4111" not in str(agent.requests)


def test_a_hook_that_changes_blocks_in_place_does_not_change_the_thread():
    def redact(messages):
        messages[-1].content[0]["text"] = "####"
        return messages

    model = ScriptedModel(["Done."])
    given = {"messages": [HumanMessage([{"type": "text", "text": "4111"}])]}
    state = create_agent(model, prepare_messages=redact).invoke(given)
    assert (model.requests[0][-1].text, state["messages"][0].text) == ("####", "4111")


def test_a_hook_that_returns_nothing_is_named():
    agent = create_agent(ScriptedModel([]), prepare_messages=lambda messages: None)
    with pytest.raises(ValueError, match="prepare_messages must return"):
        agent.invoke(says("Go."))


def test_other_middleware_sees_the_whole_thread_and_a_system_message_in_it_stays(windowed):
    lengths = []

    @wrap_model_call
    def watch(request, handler):
        lengths.append(len(request.messages))
        return handler(request)

    agent = windowed(reader(30), 2000, middleware=[watch], system_prompt=None)
    agent.send({"messages": [SystemMessage(SYSTEM), HumanMessage(TASK)]})
    assert lengths == list(range(2, 63, 2))
    assert agent.requests[-1]["messages"][0] == {"role": "system", "content": SYSTEM}
    assert "What has happened so far" in agent.requests[-1]["messages"][1]["content"]
