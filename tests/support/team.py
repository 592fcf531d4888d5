"""A server with approvers in this process, whose worker runs only when a test lets it."""

import asyncio
from dataclasses import dataclass, field

from tests.support.client import client_of
from thinkact import create_agent, tool
from thinkact.runs.audit import read_effects
from thinkact.runs.user_threads import UserThreads
from thinkact.runs.waiting import WaitingThreads
from thinkact.runs.worker import Worker
from thinkact.server.app import create_app
from thinkact.server.users import parse_api_keys
from thinkact.testing import ScriptedModel, call
from thinkact.tools import code_tool

USERS = ("ann", "bob", "boss", "chief")
KEYS = ",".join(f"{user}:key-{user}" for user in USERS)
APPROVE = {"type": "approve"}


def pay_each_name(messages):
    last = messages[-1]
    verb, *names = last.text.split() if last.type == "human" else [""]
    if verb == "Loop":
        return call("run_python", code=f"for name in {names}:\n    pay(to=name)")
    return [call("pay", to=name) for name in names] if verb == "Pay" else "Finished."


@dataclass
class Team:
    journal: object
    approvers: tuple = ("boss", "chief")
    options: dict = field(default_factory=lambda: {"approve": ["pay"]})
    create: object = create_agent
    has_programs: bool = False

    def __post_init__(self):
        self.paid, self.ids = [], {}

        @tool(effect="write")
        def pay(to: str) -> str:
            """Pay somebody."""
            self.paid.append(to)
            if to == "lost" and self.paid.count(to) == 1:
                raise TimeoutError
            if to == "nobody":
                raise ValueError("There is no such account.")
            return "Paid."

        model = ScriptedModel([pay_each_name] * 100)
        tools = [code_tool([pay])] if self.has_programs else [pay]
        self.agent = self.create(model, tools, checkpointer=self.journal, **self.options)
        self.threads = UserThreads(self.journal, self.agent, 100, lambda thread: None)
        self.threads.approvers = frozenset(self.approvers)
        self.threads.waiting = WaitingThreads(USERS)
        self.http = client_of(create_app(self.threads, parse_api_keys(KEYS), None))

    def work(self):
        for thread in self.journal.requests.threads_with_work():
            asyncio.run(Worker(self.journal, self.agent).advance(thread))

    def send(self, user, method, path, body=None, status=200, **headers):
        headers["Authorization"] = f"Bearer key-{user}"
        reply = self.http.request(method, path, json=body, headers=headers)
        assert reply.status_code == status, reply.text
        return reply

    def get(self, user, path):
        return self.send(user, "GET", f"/api/{path}").json()

    def post(self, user, path, body=None, status=202, **headers):
        reply = self.send(user, "POST", f"/api/{path}", body, status, **headers).json()
        self.work()
        return reply

    def ask(self, user, thread, message):
        self.post(user, f"threads/{thread}/runs", {"message": message})
        result = self.get(user, f"threads/{thread}")
        self.ids |= {call["arguments"]["to"]: call["call_id"] for call in result["pending"]}
        return result

    def body(self, decisions):
        """A key may be the name that a call pays, in place of the call's id."""
        return {"decisions": {self.ids.get(key, key): one for key, one in decisions.items()}}

    def inbox(self, user):
        return self.get(user, "inbox")["items"]

    def decide(self, user, decisions, status=202, query="", **headers):
        return self.post(user, f"inbox/decisions{query}", self.body(decisions), status, **headers)

    def audit(self, *fields):
        return [tuple(getattr(row, name) for name in fields) for row in read_effects(self.journal)]
