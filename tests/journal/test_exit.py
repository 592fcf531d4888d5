"""A program ends, whatever it has left unfinished."""

import subprocess
import sys

PROGRAM = '''
import sys, time
from thinkact import create_agent, open_journal, tool
from thinkact.testing import ScriptedModel, call

@tool(effect="read")
def look() -> str:
    """Look."""
    return "Nothing."

model = ScriptedModel([call("look"), "Done."])
agent = create_agent(model, [look], checkpointer=open_journal(sys.argv[1]))
stream = agent.stream({"messages": ["Look."]}, {"configurable": {"thread_id": "t"}})
next(stream), next(stream)
time.sleep(0.3)  # Until the timer for deferred writes has stopped.
'''


def test_a_program_that_leaves_a_stream_half_read_exits(tmp_path):
    command = [sys.executable, "-c", PROGRAM, str(tmp_path / "j.db")]
    assert subprocess.run(command, timeout=120, check=False).returncode == 0
