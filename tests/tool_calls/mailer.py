"""An agent that saves files and mails them, built anew for each invocation."""

import hashlib
from email import message_from_bytes, policy

from langchain_core.messages import ToolMessage
from langgraph.types import Command

from tests.support.modes import invoke, on, says
from tests.tool_calls.world import agent
from thinkact import tool
from thinkact.testing import ScriptedModel, call
from thinkact.tool_calls.declaration import uses_files
from thinkact.tools import email_tool, file_tools
from thinkact.tools.workdir import Workdir

BOSS = "boss@example.com"


def mail(*attachments, **more):
    more = {"to": BOSS, **more, **({"attachments": list(attachments)} if attachments else {})}
    return call("send_email", subject="Sales", body="Here.", **more)


def save(filepath="a.csv", text="new"):
    return call("save", filepath=filepath, text=text)


def described(use, path, text=None):
    digest = text and hashlib.sha256(text.encode()).hexdigest()
    return {"path": path, "use": use, "bytes": text and len(text), "sha256": digest}


class Mailer:
    def __init__(self, folder, journal):
        self.work, self.outbox, self.journal = Workdir(folder / "work"), folder / "out", journal
        self.while_saving = lambda: None
        self.email = email_tool(outbox=self.outbox, workdir=self.work.root)
        self.tools = [self._save_tool(), self.email, *file_tools(self.work.root)]

    def _save_tool(self):
        @uses_files(self.work, writes="filepath")
        @tool(effect="write", destinations=["filepath"], response_format="content_and_artifact")
        def save(filepath: str, text: str):
            with self.work.write_whole(filepath) as draft:
                draft.write_text(text)
                self.while_saving()
            saved = {"kind": "thinkact.saved", "content": "table"}
            return "Saved.", saved | described("create", filepath, text)

        return save

    def put(self, name, text):
        (self.work.root / name).write_text(text)

    def read(self, name):
        return (self.work.root / name).read_text()

    def run(self, *steps, task=f"Mail {BOSS}.", shape=agent, mode=invoke, **options):
        """Returns the calls that wait, as do `decide` and `resume`."""
        model, options = ScriptedModel([*steps, "Done."]), {"approve": WRITES, **options}
        self.build = lambda: shape(model, self.tools, self.journal, **options)
        self.mode = mode
        return self.resume(says(task))

    def decide(self, kind="approve", **fields):
        decision = {"type": kind, **fields}
        return self.resume(Command(resume={question.id: decision for question in self.questions}))

    def edit(self, **changes):
        return self.decide("edit", arguments=self.questions[0].value["arguments"] | changes)

    def resume(self, given=None):
        self.state = self.mode(self.build(), given, on("t"))
        self.questions = self.state.get("__interrupt__", [])
        return [question.value for question in self.questions]

    @property
    def results(self):
        return [m.text for m in self.state["messages"] if isinstance(m, ToolMessage)]

    @property
    def mailed(self):
        """The attachments of each mail, oldest first."""
        paths = sorted(self.outbox.iterdir(), key=lambda path: path.stat().st_mtime_ns)
        mails = (message_from_bytes(path.read_bytes(), policy=policy.default) for path in paths)
        return [{p.get_filename(): p.get_content() for p in m.iter_attachments()} for m in mails]


WRITES = ["save", "send_email"]
