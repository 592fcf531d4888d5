"""`thinkact mcp` as a process, with the SDK's client and with plain pipes."""

import asyncio
import json
import os
import shlex
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters, types

from tests.support.command import COMMAND, ForkedCommand
from tests.support.serving import Hosted
from thinkact.testing import call

MAIL = call("send_email", to="kim@example.com", subject="Stock", body="It is in.")
OWN_AGENT = '''
import ctypes, os, sys
from pathlib import Path
from thinkact import create_agent, load_model, tool

@tool(effect="write")
def pay() -> str:
    """Pay the bill."""
    Path("paid").touch()
    return "Paid."

@tool(effect="read")
def chatter() -> str:
    """Write to stdout in every way."""
    print("noise from print")
    sys.__stdout__.write("noise from a buffer\\n")
    os.system("echo noise from a child")
    ctypes.CDLL(None).printf(b"noise from C\\n")
    return "Done."

print("noise from loading")
model = load_model("stand-in", base_url={url!r})
agent = create_agent(model, [pay, chatter], approve=["pay"])
'''
ASKING_GRAPH = """
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

class State(MessagesState):
    structured_response: dict

def choose(state):
    colour = interrupt("Which colour?")
    return {"messages": [AIMessage("Chosen.")], "structured_response": {"colour": colour}}

graph = StateGraph(State).add_node(choose).add_edge(START, "choose")
"""


def client_of(*flags, **options):
    arguments = [*COMMAND[1:], "mcp", *map(str, flags)]
    program = StdioServerParameters(command=COMMAND[0], args=arguments, env=dict(os.environ))
    return Client(program, **options)


class Pipes:
    def __init__(self, process):
        self.process = process

    def send(self, method, **params):
        message = {"jsonrpc": "2.0", "method": method, "params": params}
        message |= {} if method.startswith("notifications/") else {"id": 1}
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def request(self, method, **params):
        self.send(method, **params)
        return json.loads(self.process.stdout.readline())["result"]

    def close(self):
        """Return stderr, after a clean end with nothing more on stdout."""
        stdout, stderr = self.process.communicate(timeout=60)
        replies = [json.loads(line) for line in stdout.splitlines()]
        assert all("error" in reply for reply in replies)
        assert (self.process.returncode, "Traceback" in stderr) == (0, False), stderr
        return stderr


def new_interpreter(*arguments):
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*COMMAND, *arguments], text=True, **streams)


@contextmanager
def piped(*flags, start=ForkedCommand):
    with start("mcp", *flags) as process:
        try:
            pipes, client = Pipes(process), {"name": "test", "version": "1"}
            pipes.request(
                "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client
            )
            pipes.send("notifications/initialized")
            yield pipes
        finally:
            process.kill()


def resume_line(text):
    [line] = [line.partition("here: ")[2] for line in text.splitlines() if "here: " in line]
    return shlex.split(line)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_person_decides_in_the_client_or_at_a_terminal(model, thinkact, monkeypatch, mode):
    answers = [{"action": "accept", "content": {"approve": True}}, {"action": "cancel"}]
    task = {"task": model.task("Mail Kim.", MAIL, "Sent.")}

    async def answer(_, form):
        assert '"kim@example.com"' in form.message
        return types.ElicitResult(**answers.pop(0))

    async def main():
        flags = [*model.flags, "--outbox", "outbox", "--journal", "own.db"]
        async with client_of(*flags, mode=mode, elicitation_callback=answer) as client:
            assert (await client.call_tool("ask", task)).content[0].text == "Sent."
            paused = await client.call_tool("ask", task)
            [waiting] = paused.structured_content["pending"]
            assert len(list(outbox.iterdir())) == 1
            monkeypatch.chdir(outbox)  # A terminal is in some other folder.
            command = resume_line(paused.content[0].text)[1:]
            assert thinkact(*command, "--approve", waiting["call_id"]).stdout == "Sent.\n"
            return await client.call_tool("get_result", {"thread": command[1]})

    outbox = Path("outbox").absolute()
    assert asyncio.run(main()).content[0].text == "Sent."
    assert len(list(outbox.iterdir())) == 2


def test_an_own_agent_cannot_write_to_stdout_and_can_be_resumed(model, thinkact, tmp_path):
    Path("own.py").write_text(OWN_AGENT.format(url=model.url))
    task = model.task("Pay.", call("chatter"), call("pay"), "It is paid.")
    with piped("--agent", "own.py:agent", start=new_interpreter) as pipes:
        paused = pipes.request("tools/call", name="ask", arguments={"task": task})
        assert pipes.close().count("noise from") == 5
    line = resume_line(paused["content"][0]["text"])
    assert line[:4] == ["cd", str(tmp_path), "&&", "thinkact"]
    assert not Path("paid").exists()
    assert thinkact(*line[4:], "--approve-all").stdout == "It is paid.\n"
    assert Path("paid").exists()


def test_an_own_interrupt_is_answered_by_the_command_and_structured_output_comes_back(thinkact):
    Path("asking.py").write_text(ASKING_GRAPH)
    with piped("--agent", f"{Path('asking.py').absolute()}:graph") as pipes:
        paused = pipes.request("tools/call", name="ask", arguments={"task": "Go", "thread": "t"})
        assert "Which colour?" in paused["content"][0]["text"]
        [waiting] = paused["structuredContent"]["pending"]
        resume = resume_line(paused["content"][0]["text"])[4:]
        thinkact(*resume, "--respond", f'{waiting["call_id"]}="red"')
        result = pipes.request("tools/call", name="get_result", arguments={"thread": "t"})
    assert result["structuredContent"]["structured_response"] == {"colour": "red"}


def test_the_handshake_and_the_end_do_not_wait_for_the_agent_to_load(thinkact):
    Path("slow.py").write_text("import threading\nthreading.Event().wait()\n")
    with piped("--agent", "slow.py:agent", start=new_interpreter) as pipes:
        assert pipes.request("tools/list")["tools"][0]["name"] == "ask"
        pipes.close()


def test_an_agent_that_cannot_be_loaded_is_a_tool_error(thinkact):
    with piped("--journal", ".") as pipes:
        result = pipes.request("tools/call", name="ask", arguments={"task": "Hello"})
        assert result["isError"]
        assert "Choose another path" in result["content"][0]["text"]
        assert "Choose another path" in pipes.close()


def test_a_run_that_was_left_is_taken_up_by_the_next_start_and_no_other_agent(model, thinkact):
    began, has_left = threading.Event(), threading.Event()
    task = model.task("Take long.", lambda _: began.set() or (has_left.wait(60) and "At last."))
    journal = ["--journal", str(Path("shared.db").absolute())]
    with piped(*model.flags, *journal) as pipes:
        pipes.send("tools/call", name="ask", arguments={"task": task, "thread": "t"})
        assert began.wait(60)
        pipes.close()
    has_left.set()
    with Hosted("serve", *model.flags, *journal) as other:
        assert other.ask("later", "Hello")["status"] == "answered"
        assert other.get("t")["status"] == "running"
    with piped(*model.flags, *journal) as pipes:
        result = pipes.request("tools/call", name="get_result", arguments={"thread": "t"})
    assert result["content"][0]["text"] == "At last."
