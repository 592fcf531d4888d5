"""A stored thread goes on with any other provider."""

import json
from contextlib import ExitStack

import pytest

from tests.models.test_attachments import LEFT_OUT, block, is_sent, screenshot, shows
from tests.support.modes import invoke, on, says, stream
from tests.support.provider import Provider, Says
from tests.support.rules import HOSTS, conversation_digest
from thinkact import create_agent, open_journal
from thinkact.testing import call

PHOTO = block("the user's photo")
TEXT_ONLY_HOSTS = ("deepseek", "gigachat")


def replies_of(host, pages, answer):
    """Calls and then an answer, each with a thought that is signed in the host's way."""
    calls = [call("screenshot", of=page) for page in pages]
    if host == "gemma":
        written = [{"name": made["name"], "arguments": made["args"]} for made in calls]
        return [json.dumps({"thought": "Hm.", "calls": written}), json.dumps({"answer": answer})]
    signature = {"extra_content": {"google": {"thought_signature": "signed"}}}

    def thinks(**reply):
        return lambda body: Says(
            thought=f"A thought of {host}.",
            signature=conversation_digest(body) if host == "claude" else f"signed by {host}",
            call_fields=signature if host == "gemini" else {},
            **reply,
        )

    steps = [[made] for made in calls] if host == "gigachat" else [calls]
    return [*(thinks(calls=step) for step in steps), thinks(text=answer)]


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    """An agent for each host, all on one journal."""
    with ExitStack() as stack:
        journal = stack.enter_context(open_journal(tmp_path_factory.mktemp("moving") / "j.db"))
        agents = {}
        for name, host in HOSTS.items():
            provider = stack.enter_context(Provider(rules=host.rules))
            model = provider.model(host.client, host.name)
            protocol = "json" if name == "gemma" else "auto"
            agent = create_agent(model, [screenshot], protocol=protocol, checkpointer=journal)
            agents[name] = agent, provider
        yield agents


@pytest.mark.parametrize("first", HOSTS)
def test_a_thread_with_thoughts_calls_and_images_moves_to_every_other_host(agents, first):
    agent, provider = agents[first]
    provider.replies = replies_of(first, ["first page", "second page"], "Two pages.")
    mode = stream if list(HOSTS).index(first) % 2 else invoke
    assert mode(agent, shows(PHOTO), on(first))["messages"][-1].text == "Two pages."
    stored = agent.get_state(on(first)).config
    for second in sorted(HOSTS.keys() - {first}):
        agent, provider = agents[second]
        provider.replies = replies_of(second, ["third page"], "Three pages.")
        state = agent.invoke(says("And the next?"), stored)
        assert (state["stop_reason"], state["messages"][-1].text) == ("answered", "Three pages.")
        request = provider.requests[-1]
        sent, sees = json.dumps(request), second not in TEXT_ONLY_HOSTS
        assert all(text in sent for text in ("The second page:", "Two pages.")), second
        assert is_sent(PHOTO, request) == is_sent(block("first page"), request) == sees, second
        assert sent.count(LEFT_OUT) == (0 if sees else 4), second
        assert f"A thought of {first}" not in sent, second
        # DeepSeek's stand-in says once that it reads no images.
        assert len(provider.refusals) == (second == "deepseek"), second
