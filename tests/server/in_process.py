"""A server for a graph of one's own, in the test's process. A request returns after its run."""

import asyncio
import json
import uuid

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from tests.support.client import client_of
from thinkact.runs.build import on_journal
from thinkact.runs.user_threads import UserThreads
from thinkact.runs.worker import Worker
from thinkact.server.app import create_app
from thinkact.server.users import parse_api_keys


class Obedient(BaseChatModel):
    """Makes the calls that the user's message lists, and then answers with their results.

    Like a provider, it refuses a thread in which a call has no result.
    """

    _llm_type = "obedient"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        calls = [call["id"] for message in messages for call in getattr(message, "tool_calls", ())]
        assert sorted(calls) == sorted(m.tool_call_id for m in messages if m.type == "tool")
        at = max(n for n, message in enumerate(messages) if message.type == "human")
        if results := [message.text for message in messages[at:] if message.type == "tool"]:
            reply = AIMessage(" | ".join(results))
        elif messages[at].text.startswith("["):
            listed = json.loads(messages[at].text)
            made = [{"name": n, "args": args, "id": uuid.uuid4().hex[:9]} for n, args in listed]
            reply = AIMessage("", tool_calls=made)
        else:
            reply = AIMessage(f"You said: {json.dumps(messages[at].content)[:300]}")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def calling(*calls):
    return json.dumps([(call, {}) if isinstance(call, str) else call for call in calls])


class Served:
    def __init__(self, graph, journal, keys=""):
        self.journal, self.works = journal, True
        self.agent = on_journal(graph, journal, "the graph")
        threads = UserThreads(journal, self.agent, 100, lambda name: self.works and self.work(name))
        self.app = create_app(threads, parse_api_keys(keys), None)
        key = {"Authorization": f"Bearer {keys.partition(':')[2]}"} if keys else {}
        self.http = client_of(self.app, "http://localhost", headers=key)

    def work(self, thread):
        """Each time as another worker, which knows only what the journal holds."""
        asyncio.run(Worker(self.journal, self.agent).advance(thread))

    def post(self, path, body=None, status=202):
        reply = self.http.post(f"/api/threads/{path}", json=body)
        assert reply.status_code == status, reply.text
        return reply.json()

    def get(self, path):
        return self.http.get(f"/api/threads/{path}").raise_for_status().json()

    def ask(self, message, thread="t", status=202, **more):
        return self.post(f"{thread}/runs", {"message": message, **more}, status)

    def decide(self, call, type, thread="t", status=202, **more):
        decisions = {call["call_id"]: {"type": type, **more}}
        return self.post(f"{thread}/decisions", {"decisions": decisions}, status)

    def ag_ui(self, content=None, thread="t", **more):
        messages = [{"id": uuid.uuid4().hex, "role": "user", "content": content}] if content else []
        body = {"threadId": thread, "runId": uuid.uuid4().hex, "messages": messages, **more}
        reply = self.http.post("/ag-ui", json=body)
        return events_in(reply) if reply.is_success else reply

    def complete(self, content, headers=None, **more):
        body = {"messages": [{"role": "user", "content": content}], **more}
        return self.http.post("/v1/chat/completions", json=body, headers=headers)


def events_in(reply):
    lines = reply.text.splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
