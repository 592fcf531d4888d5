"""Running the command: in this process, which is quick, or as a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from tests.support.processes import CONTEXT
from thinkact.cli.app import app, main

COMMAND = [sys.executable, "-m", "thinkact"]
# CliRunner.invoke would build it again for each call, which takes longer than most commands.
_PARSER = get_command(app)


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
    with CliRunner().isolation(input=stdin) as (stdout, stderr, _):
        with pytest.raises(SystemExit) as ended:
            _PARSER.main(arguments, prog_name="thinkact")
        sys.stdout.flush()
        sys.stderr.flush()
        return Ran(ended.value.code or 0, stdout.getvalue().decode(), stderr.getvalue().decode())


class ForkedCommand:
    """The command with three pipes, like a `Popen`, but forked from the fork server.

    It starts ten times as fast, and does not end as Python does: `atexit` is not run.
    """

    def __init__(self, *arguments):
        self._errors = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        (its_input, our_input), (our_output, its_output) = CONTEXT.Pipe(False), CONTEXT.Pipe(False)
        given = (arguments, dict(os.environ), its_input, its_output, self._errors.name)
        self._process = CONTEXT.Process(target=_main_on_pipes, args=given)
        with its_input, our_input, our_output, its_output:
            self._process.start()
            self.stdin = os.fdopen(os.dup(our_input.fileno()), "w")
            self.stdout = os.fdopen(os.dup(our_output.fileno()))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.join()
        for file in (self.stdin, self.stdout, self._errors):
            file.close()

    def communicate(self, timeout):
        self.stdin.close()
        self._process.join(timeout)
        assert self.returncode is not None, "it did not end"
        return self.stdout.read(), self._errors.read()

    def kill(self):
        self._process.kill()

    @property
    def returncode(self):
        return self._process.exitcode


def _main_on_pipes(arguments, environment, reader, writer, error_file):
    os.environ.clear()
    os.environ.update(environment)
    sys.stdin.close()
    for number, source in enumerate(
        (reader.fileno(), writer.fileno(), os.open(error_file, os.O_WRONLY))
    ):
        os.dup2(source, number)
    streams = [os.fdopen(number, mode, 1, closefd=False) for number, mode in enumerate("rww")]
    sys.stdin, sys.stdout, sys.stderr = streams
    sys.argv = ["thinkact", *arguments]
    main()
