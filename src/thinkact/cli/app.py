"""The commands and their arguments. What is slow to import is imported when a command runs."""

import io
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from thinkact.cli import doctor, eval_command, serving
from thinkact.cli.options import Journal, Json, Thread, in_panel, recent_threads, with_settings
from thinkact.cli.reporting import reported

app = typer.Typer(
    help="A ReAct agent that can be trusted with real tools.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
threads_app = typer.Typer()
app.add_typer(threads_app, name="threads")

ThreadName = Annotated[str, typer.Argument(metavar="THREAD", autocompletion=recent_threads)]
_calls = partial(in_panel("Decisions"), metavar="ID")


@app.command()
@with_settings
def run(
    task: Annotated[str, typer.Argument(metavar="TASK", help="What to do; - reads it from stdin.")],
    flags: dict[str, Any],
    thread: Thread = None,
    as_json: Json = False,
) -> None:
    """Do one task."""
    with reported(as_json, thread):
        from thinkact.cli import agent_commands

        agent_commands.run(sys.stdin.read() if task == "-" else task, flags, thread, as_json)


@app.command()
@with_settings
def chat(flags: dict[str, Any], thread: Thread = None, as_json: Json = False) -> None:
    """Talk, with memory across turns. An empty line or Ctrl-D leaves."""
    with reported(as_json, thread):
        from thinkact.cli import agent_commands

        agent_commands.chat(flags, thread, as_json)


@app.command(context_settings={"allow_extra_args": True})
@with_settings
def resume(
    context: typer.Context,
    thread: ThreadName,
    flags: dict[str, Any],
    approve: Annotated[list[str] | None, _calls("Run this call.")] = None,
    reject: Annotated[list[str] | None, _calls("Do not run this call.")] = None,
    reason: Annotated[str | None, _calls("Why, for the model.", metavar="TEXT")] = None,
    edit: Annotated[
        list[str] | None, _calls("Run it with these arguments.", metavar="ID JSON")
    ] = None,
    done: Annotated[list[str] | None, _calls("This call did take effect.")] = None,
    retry: Annotated[list[str] | None, _calls("It did not; run it again.")] = None,
    as_json: Json = False,
) -> None:
    """Go on with a thread that paused, failed or was interrupted."""
    # Typer has no repeatable option of two values, so each --edit's JSON arrives as an argument.
    loose = [thread, *context.args]
    edited = [each for each in loose if edit and each.lstrip().startswith(("{", "["))]
    thread = next((each for each in loose if each not in edited), thread)
    with reported(as_json, thread):
        from thinkact.cli import agent_commands, deciding

        decisions = deciding.from_flags(
            {"approve": approve, "reject": reject, "edit": edit, "done": done, "retry": retry},
            arguments=[each for each in loose if each is not thread],
            reason=reason,
        )
        agent_commands.resume(thread, flags, decisions, as_json)


@app.command()
@with_settings
def fork(
    source: ThreadName,
    flags: dict[str, Any],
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
    thread: Thread = None,
    as_json: Json = False,
) -> None:
    """Start a new thread from an earlier step, and run it."""
    with reported(as_json, thread):
        from thinkact.cli import agent_commands, deciding

        changed = None if arguments is None else deciding.read_arguments(arguments)
        edit = {"message": message, "result": result, "arguments": changed, "call_id": call}
        agent_commands.fork(source, at, edit, flags, thread, as_json)


@app.command()
@with_settings
def graph(flags: dict[str, Any]) -> None:
    """Print the agent's graph as Mermaid."""
    with reported():
        from thinkact.cli import agent_commands

        agent_commands.graph(flags)


@app.command()
def trace(
    thread: ThreadName,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it as a page.")] = None,
    prompt: Annotated[
        int | None, typer.Option(metavar="STEP", help="Show the exact prompt of this step.")
    ] = None,
    journal: Journal = None,
    as_json: Json = False,
) -> None:
    """Show a thread's runs as trees of spans."""
    with reported():
        from thinkact.cli import tracing
        from thinkact.cli.thread_commands import ThreadCommands

        with ThreadCommands.on(journal, as_json) as commands:
            tracing.trace(commands.journal, thread, as_json, html, prompt)


app.command("eval")(eval_command.evaluate)
app.command()(serving.serve)
app.command()(serving.worker)
app.command()(doctor.doctor)


@threads_app.callback(invoke_without_command=True)
def threads(context: typer.Context, journal: Journal = None, as_json: Json = False) -> None:
    """List, show, export, delete and prune threads."""
    context.obj = {"journal": journal, "as_json": as_json}
    if context.invoked_subcommand is None:
        list_threads(context)


def _on_threads(
    context: typer.Context, command: str, journal: str | None, as_json: bool, *arguments: Any
) -> None:
    with reported():
        from thinkact.cli.thread_commands import ThreadCommands

        given = context.obj
        with ThreadCommands.on(
            journal or given["journal"], as_json or given["as_json"]
        ) as commands:
            getattr(commands, command)(*arguments)


@threads_app.command("list")
def list_threads(
    context: typer.Context,
    limit: Annotated[int, typer.Option(min=1, help="How many, newest first.")] = 50,
    journal: Journal = None,
    as_json: Json = False,
) -> None:
    """List threads."""
    _on_threads(context, "list_recent", journal, as_json, limit)


@threads_app.command()
def show(
    context: typer.Context, thread: ThreadName, journal: Journal = None, as_json: Json = False
) -> None:
    """Show a thread's steps, and what it waits for."""
    _on_threads(context, "show", journal, as_json, thread)


@threads_app.command()
def export(
    context: typer.Context,
    thread: ThreadName,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE.py", help="Write a test that replays it.")
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="MODULE:NAME", help="For --test: your own graph.")
    ] = None,
    journal: Journal = None,
) -> None:
    """Print a whole thread as JSON, or make a regression test of it."""
    if test or agent:
        return _on_threads(context, "export_test", journal, False, thread, test, agent)
    return _on_threads(context, "export", journal, True, thread)


@threads_app.command()
def delete(
    context: typer.Context,
    thread: ThreadName,
    journal: Journal = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Delete a thread and its text. Its forks are kept."""
    _on_threads(context, "delete", journal, False, thread, yes)


@threads_app.command()
def prune(
    context: typer.Context,
    older_than: Annotated[float, typer.Option(metavar="DAYS", min=0, help="Since the last use.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    journal: Journal = None,
    as_json: Json = False,
) -> None:
    """Delete old threads, except those that run or wait for a decision."""
    _on_threads(context, "prune", journal, as_json, older_than, dry_run)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    app(prog_name="thinkact")
