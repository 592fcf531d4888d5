"""The commands that build an agent: `run`, `chat`, `resume`, `fork` and `graph`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from thinkact.cli import approvals
from thinkact.cli.errors import EXIT_CODES, INTERRUPTED, report_errors
from thinkact.cli.options import (
    Flags,
    Json,
    ThreadArgument,
    ThreadOption,
    in_panel,
    refuse_agent_options,
    with_settings,
)
from thinkact.errors import DecisionError
from thinkact.garbage import freeze_libraries
from thinkact.views.call_text import call_text

if TYPE_CHECKING:
    from thinkact.cli.display import Display
    from thinkact.runs.result import Result
    from thinkact.runs.runner import Decisions, Runner

_decision = partial(in_panel("Decisions"), metavar="ID")
_ATTACH = in_panel("Run")(
    "An image, a document or text for the model; repeatable.", "FILE", "--attach", readable=False
)
_APPROVE_ALL = in_panel("Decisions")(
    "Run the calls that wait for approval now, apart from those that another flag names.",
    None,
    "--approve-all",
)
CallIds = list[str] | None


@with_settings
def run(
    task: Annotated[str, typer.Argument(metavar="TASK", help="What to do; - reads it from stdin.")],
    flags: Flags,
    files: Annotated[list[Path] | None, _ATTACH] = None,
    thread: ThreadOption = None,
    as_json: Json = False,
) -> None:
    """Do one task."""
    with _open_runner(flags, thread, as_json) as (runner, display):
        from thinkact.runs.attaching import attach

        attachments = [attach(file) for file in files or ()]
        task = approvals.read_message(sys.stdin.read) if task == "-" else task
        raise typer.Exit(_run_and_ask(runner, display, partial(runner.start, task, attachments)))


@with_settings
def chat(flags: Flags, thread: ThreadOption = None, as_json: Json = False) -> None:
    """Talk, with memory across turns. An empty line or Ctrl-D leaves."""
    with _open_runner(flags, thread, as_json) as (runner, display):
        runner.agent  # noqa: B018 (built now, so that a wrong setting shows before the first line)
        display.write(f"Thread {runner.thread}. An empty line or Ctrl-D leaves.", "dim")
        code = 0
        for line in approvals.typed_lines():
            code = _run_and_ask(runner, display, partial(runner.start, line))
            # With nobody to ask, the next line would reject the call that waits.
            if code in (EXIT_CODES["paused"], INTERRUPTED) and not approvals.can_ask():
                break
        raise typer.Exit(0 if approvals.can_ask() else code)


@with_settings
def resume(
    context: typer.Context,
    thread: ThreadArgument,
    flags: Flags,
    approve: Annotated[CallIds, _decision("Run this call.")] = None,
    approve_all: Annotated[bool, _APPROVE_ALL] = False,
    reject: Annotated[CallIds, _decision("Do not run this call.")] = None,
    reason: Annotated[str | None, _decision("Why, for the model.", metavar="TEXT")] = None,
    edit: Annotated[CallIds, _decision("Run it with these arguments.", metavar="ID JSON")] = None,
    done: Annotated[CallIds, _decision("This call did take effect.")] = None,
    retry: Annotated[CallIds, _decision("It did not; run it again.")] = None,
    respond: Annotated[
        CallIds, _decision("Answer the graph's own interrupt.", metavar="ID=JSON")
    ] = None,
    as_json: Json = False,
) -> None:
    """Go on with a thread that paused, failed or was interrupted."""
    # Typer has no repeatable option of two values, so each --edit's JSON arrives as an argument.
    words = [thread, *context.args]
    if edit:
        thread = next((word for word in words if not word.lstrip().startswith(("{", "["))), thread)
    words.remove(thread)
    call_ids = {"approve": approve, "reject": reject, "edit": edit, "done": done, "retry": retry}
    call_ids["respond"] = respond
    with _open_runner(flags, thread, as_json, settings_of=thread) as (runner, display):
        paused = runner.result()
        decisions = approvals.decisions_from_flags(call_ids, words, reason, paused.short_ids)
        for question in (pending.value for pending in paused.questions):
            if approve_all and question["reason"] == "approval":
                decisions.setdefault(question["call_id"], {"type": "approve"})
        raise typer.Exit(_run_and_ask(runner, display, partial(runner.resume, decisions)))


@with_settings
def fork(
    source: ThreadArgument,
    flags: Flags,
    at: Annotated[
        int | None,
        typer.Option(metavar="STEP", help="The last step to keep; see: thinkact threads show."),
    ] = None,
    message: Annotated[str | None, typer.Option(help="Replaces that step's user message.")] = None,
    result: Annotated[str | None, typer.Option(help="Replaces that step's tool result.")] = None,
    arguments: Annotated[
        str | None, typer.Option(metavar="JSON", help="Replaces the arguments of that step's call.")
    ] = None,
    call: Annotated[str | None, typer.Option(metavar="ID", help="Which of its calls.")] = None,
    thread: ThreadOption = None,
    as_json: Json = False,
) -> None:
    """Start a new thread from an earlier step, and run it."""
    with _open_runner(flags, thread, as_json, settings_of=source) as (runner, display):
        parsed = None if arguments is None else approvals.parse_arguments(arguments)
        runner.fork(source, at, message=message, result=result, arguments=parsed, call_id=call)
        display.write(f"Forked {source} as {runner.thread}.")
        entries = runner.journal.ledger.happened(runner.thread)
        effects = [entry.summary() for entry in entries if entry.was_run]
        for effect in effects:
            label = "Already done" if effect["status"] == "done" else "May have been done"
            text = call_text(effect["tool"], effect["arguments"])
            display.write(f"{label}: {text}", "yellow")
        raise typer.Exit(_run_and_ask(runner, display, partial(runner.resume, {}), effects=effects))


@with_settings
@report_errors()
def graph(flags: Flags) -> None:
    """Print the agent's graph as Mermaid."""
    from thinkact.runs.build import build_agent
    from thinkact.runs.settings import Settings
    from thinkact.testing import ScriptedModel

    # The graph's shape does not depend on the model, so none is loaded.
    agent = build_agent(Settings.load(flags), None, model=ScriptedModel([]))
    print(agent.get_graph().draw_mermaid())


@contextmanager
def _open_runner(
    flags: Flags, thread: str | None, as_json: bool, settings_of: str | None = None
) -> Iterator[tuple["Runner", "Display"]]:
    """`settings_of` names a thread whose stored settings apply wherever no flag is given."""
    with report_errors(as_json, thread):
        from thinkact.cli.display import Display
        from thinkact.journal.saver import open_journal
        from thinkact.runs.build import load_agent
        from thinkact.runs.runner import Runner, new_thread_id
        from thinkact.runs.settings import Settings

        freeze_libraries()
        settings = Settings.load(flags)
        display = Display(sys.stderr, as_json=as_json, journal=flags["journal"])
        with open_journal(settings.journal_location) as journal, display.capture_output():
            if stored := journal.threads.settings(settings_of) if settings_of else {}:
                settings = Settings.load(flags, stored)
            runner = Runner(settings, journal, thread or new_thread_id(), display.show)
            if own_agent := stored.get("agent"):  # From `thinkact mcp --agent`.
                refuse_agent_options(flags, but=("yes", "auto"))
                runner.agent, runner.stores_settings = load_agent(own_agent, journal), False
            yield runner, display


def _run_and_ask(
    runner: "Runner", display: "Display", begin: Callable[[], "Result"], **extra_json: Any
) -> int:
    """Run, and ask about the waiting calls if there is someone to ask. Return the exit code."""
    try:
        result, is_put_off = begin(), False
        while result.questions and approvals.can_ask() and not is_put_off:
            decisions, is_put_off = _ask(runner, display, result)
            try:
                result = runner.resume(decisions) if decisions else result
            except DecisionError as error:
                display.write(str(error), "red")
                result = runner.result()
        code = EXIT_CODES[result.status]
    except KeyboardInterrupt:
        if not runner.journal.get_tuple(runner.config):
            raise
        result, code = runner.result(), INTERRUPTED
        result.error = "Interrupted."
    display.finish(result, **extra_json)
    return code


def _ask(runner: "Runner", display: "Display", result: "Result") -> tuple["Decisions", bool]:
    """Return the person's decisions, and whether they have put the rest off."""
    from thinkact.cli.batch_dialogue import BatchDialogue
    from thinkact.cli.display import fits_a_table

    display.show_program_progress(result)
    rows = dict(enumerate((question.value for question in result.questions), 1))
    if is_table := fits_a_table(result):
        display.show_table(rows)
    display.show_notes(result.notes)  # A program's have not been shown with a result yet.
    if is_table:
        check, command = partial(runner.check_edits, result), display.command("resume", result)
        return BatchDialogue(rows, display.write, check, command).ask()
    decision = approvals.ask_decision(rows[1], display.write)
    return ({rows[1]["call_id"]: decision}, False) if decision else ({}, True)
