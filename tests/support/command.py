"""Running the command: in this process, which is quick, or as a process of its own."""

import json
import subprocess
import sys
from dataclasses import dataclass

from typer.testing import CliRunner

from thinkact.cli.app import app

COMMAND = [sys.executable, "-m", "thinkact"]


@dataclass
class Ran:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def run_command(*arguments, stdin="", own_process=False):
    arguments = list(map(str, arguments))
    if own_process:
        ran = subprocess.run([*COMMAND, *arguments], input=stdin, capture_output=True, text=True)
        return Ran(ran.returncode, ran.stdout, ran.stderr)
    ran = CliRunner().invoke(app, arguments, input=stdin, catch_exceptions=False)
    return Ran(ran.exit_code, ran.stdout, ran.stderr)
