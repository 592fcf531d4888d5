"""The commands that run an agent."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import typer

from thinkact.cli import deciding
from thinkact.cli.display import Display, call_text
from thinkact.cli.reporting import EXIT_CODES, INTERRUPTED
from thinkact.errors import DecisionError
from thinkact.journal.saver import open_journal
from thinkact.runs.build import build_agent
from thinkact.runs.fork import fork as fork_thread
from thinkact.runs.result import Result, read_result
from thinkact.runs.runner import Decisions, Runner, new_thread_id
from thinkact.runs.settings import Settings
from thinkact.testing import ScriptedModel
from thinkact.text import without_secrets


@dataclass
class _Sitting:
    runner: Runner
    display: Display

    def see_through(self, begin: Callable[[], Result], **more: Any) -> int:
        """Run, ask about each pause while there is someone to ask, and give the exit code."""
        runner = self.runner
        try:
            result = begin()
            while result.questions and deciding.can_ask():
                pending = result.questions[0].value
                if not (decision := deciding.ask(self.display, pending)):
                    break
                try:
                    result = runner.resume({pending["call_id"]: decision})
                except DecisionError as error:
                    self.display.say(str(error), "red")
                    result = read_result(runner.journal, runner.thread)
        except KeyboardInterrupt:
            if not runner.journal.get_tuple(runner.config):
                raise
            result = read_result(runner.journal, runner.thread)
            result.error = "Interrupted."
            self.display.finish(result, **more)
            return INTERRUPTED
        self.display.finish(result, **more)
        return EXIT_CODES[result.status]


@contextmanager
def _sitting(
    flags: dict[str, Any], thread: str | None, as_json: bool, settings_of: str | None = None
) -> Iterator[_Sitting]:
    settings = Settings.load(flags)
    shown = flags["journal"] and without_secrets(flags["journal"])
    display = Display(sys.stderr, as_json=as_json, journal=shown)
    with open_journal(settings.journal_location) as journal, display.watching():
        if settings_of:
            settings = Settings.load(flags, journal.threads.settings(settings_of))
        yield _Sitting(Runner(settings, journal, thread or new_thread_id(), display.show), display)


def run(task: str, flags: dict[str, Any], thread: str | None, as_json: bool) -> None:
    with _sitting(flags, thread, as_json) as sitting:
        raise typer.Exit(sitting.see_through(lambda: sitting.runner.start(task)))


def resume(thread: str, flags: dict[str, Any], decisions: Decisions, as_json: bool) -> None:
    with _sitting(flags, thread, as_json, settings_of=thread) as sitting:
        raise typer.Exit(sitting.see_through(lambda: sitting.runner.resume(decisions)))


def fork(
    source: str,
    at: int | None,
    edit: dict[str, Any],
    flags: dict[str, Any],
    thread: str | None,
    as_json: bool,
) -> None:
    with _sitting(flags, thread, as_json, settings_of=source) as sitting:
        runner, display = sitting.runner, sitting.display
        runner.first_task = read_result(runner.journal, source).first_task
        fork_thread(runner.journal, lambda: runner.agent, source, runner.thread, at, **edit)
        display.say(f"Forked {source} as {runner.thread}.")
        effects = [each.summary() for each in runner.journal.ledger.happened(runner.thread)]
        for each in effects:
            lead = "Already done" if each["status"] == "done" else "May have been done"
            display.say(f"{lead}: {call_text(each['tool'], each['arguments'])}", "yellow")
        raise typer.Exit(sitting.see_through(lambda: runner.resume({}), effects=effects))


def chat(flags: dict[str, Any], thread: str | None, as_json: bool) -> None:
    with _sitting(flags, thread, as_json) as sitting:
        runner, code = sitting.runner, 0
        runner.agent  # noqa: B018 (built now, so that a wrong setting shows before the first line)
        sitting.display.say(f"Thread {runner.thread}. An empty line or Ctrl-D leaves.", "dim")
        for line in _typed_lines():
            code = sitting.see_through(partial(runner.start, line))
            # With nobody to ask, the next line would reject the call that waits.
            if code in (EXIT_CODES["paused"], INTERRUPTED) and not deciding.can_ask():
                break
        raise typer.Exit(0 if deciding.can_ask() else code)


def _typed_lines() -> Iterator[str]:
    read: Callable[[], str] = sys.stdin.readline
    if deciding.can_ask():
        read = partial(deciding.prompter().prompt, "> ")
    while True:
        try:
            line = read().strip()
        except EOFError:
            return
        except KeyboardInterrupt:
            if deciding.can_ask():
                continue
            raise
        if not line:
            return
        yield line


def graph(flags: dict[str, Any]) -> None:
    # The graph's shape does not depend on the model, so none is loaded.
    agent = build_agent(Settings.load(flags), None, model=ScriptedModel([]))
    print(agent.get_graph().draw_mermaid())
