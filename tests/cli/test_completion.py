"""The script that the command prints, in a real bash."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.modes import on, says
from thinkact import create_agent, open_journal
from thinkact.testing import ScriptedModel

SCRIPT = """
eval "$(thinkact --show-completion)"
try() { COMP_WORDS=(thinkact "$@"); COMP_CWORD=$#; _thinkact_completion thinkact; echo "${COMPREPLY[*]}"; }
try doc
try run --prot
try run --pattern re
try trace ""
"""  # noqa: E501


def test_commands_flags_values_and_threads_are_completed():
    with open_journal(Path(os.environ["THINKACT_HOME"]) / "journal.db") as journal:
        agent = create_agent(ScriptedModel(["Hi."] * 2), checkpointer=journal)
        for thread in ("first-one", "a; b"):
            agent.invoke(says("Hello."), on(thread))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ran = subprocess.run(
        ["bash", "-c", SCRIPT], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    expected = ["doctor", "--protocol", "react reflexion rewoo", "first-one"]
    assert (ran.stdout.splitlines(), ran.stderr) == (expected, "")
