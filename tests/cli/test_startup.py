"""What each command imports, which is what it waits for."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.modes import on, says
from thinkact import create_agent, open_journal
from thinkact.testing import ScriptedModel, call
from thinkact.tools import calculate

AGENT = {"langchain", "langchain_core.tools", "langgraph.types", "openai", "alembic"}


@pytest.mark.parametrize(
    ("arguments", "spared"),
    [
        (["--help"], AGENT | {"langchain_core", "sqlalchemy", "pydantic"}),
        (["threads"], AGENT),
        (["data", "t.csv"], AGENT | {"langchain_core", "sqlalchemy"}),
        (["trace", "t"], AGENT),
    ],
)
def test_a_command_that_runs_no_agent_imports_none(arguments, spared, tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,2\n")
    with open_journal(Path(os.environ["THINKACT_HOME"]) / "journal.db") as journal:
        model = ScriptedModel([call("calculate", expression="1"), "One."])
        create_agent(model, [calculate], checkpointer=journal).invoke(says("1?"), on("t"))
    command = [sys.executable, "-X", "importtime", "-m", "thinkact", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert ("typer" in imported, imported & spared) == (True, set())
