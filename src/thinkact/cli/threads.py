"""The command `threads` and its subcommands. None of them loads a model."""

import os
import sys
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from thinkact.cli.approvals import can_ask, confirm
from thinkact.cli.errors import report_errors
from thinkact.cli.options import JournalOption, Json, ThreadArgument
from thinkact.errors import SetupError
from thinkact.text import counted, one_line, printable, printable_json

if TYPE_CHECKING:
    from thinkact.journal.saver import Journal
    from thinkact.runs.result import Result

app = typer.Typer()


@app.callback(invoke_without_command=True)
def threads(context: typer.Context, journal: JournalOption = None, as_json: Json = False) -> None:
    """List, show, export, delete and prune threads."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: context.params}
    else:
        list_threads(journal=journal, as_json=as_json)


@app.command("list")
@report_errors()
def list_threads(
    limit: Annotated[int, typer.Option(min=1, help="How many, newest first.")] = 50,
    journal: JournalOption = None,
    as_json: Json = False,
) -> None:
    """List threads."""
    from thinkact.runs.searching import search

    with open_existing_journal(journal) as saver:
        found, _ = search(saver, prefix="", limit=limit, cursor=None, words="", status=None)
    rows = [{key: row[key] for key in ("thread", "status", "updated", "task")} for row in found]
    for row in rows:
        row["updated"] = datetime.fromisoformat(row["updated"]).astimezone().isoformat()
    if as_json:
        print(printable_json({"threads": rows}))
    elif not rows:
        print("There are no threads yet. Start one with: thinkact run TASK")
    else:
        columns = (Column(heading, no_wrap=True) for heading in ("Thread", "Status", "Updated"))
        table = Table(*columns, "Task", box=None, pad_edge=False)
        for row in rows:
            row["updated"] = row["updated"][:16].replace("T", " ")
            row["task"] = one_line(row["task"], 60)
            table.add_row(*(Text(printable(cell)) for cell in row.values()))
        Console().print(table)


@app.command()
@report_errors()
def show(thread: ThreadArgument, journal: JournalOption = None, as_json: Json = False) -> None:
    """Show a thread's steps, and what it waits for."""
    from thinkact.cli.display import Display
    from thinkact.runs.history import positions_of

    with open_existing_journal(journal) as saver:
        result = _result(saver, thread)
    if as_json:
        print(printable_json(result.as_json()))
        return
    display = Display(sys.stdout, journal=journal)
    for position, messages in enumerate(positions_of(result.messages)):
        for message in messages:
            display.show(message, prefix=f"{position:>3} ")
    display.write(f"Status: {result.status}")
    display.show_notes(result.notes)
    display.explain_status(result)


@app.command()
@report_errors()
def export(
    thread: ThreadArgument,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE.py", help="Write a test that replays it.")
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="MODULE:NAME", help="For --test: your own graph.")
    ] = None,
    journal: JournalOption = None,
) -> None:
    """Print a whole thread as JSON, or make a regression test of it."""
    from langchain_core.messages import messages_to_dict

    with open_existing_journal(journal) as saver:
        if test:
            _write_test(saver, thread, test, agent)
            return
        if agent:
            raise SetupError("--agent names the agent for a test. Give --test FILE.py too.")
        entries, result = saver.ledger.happened(thread), _result(saver, thread)
        details = {
            "settings": saver.threads.settings(thread),
            "messages": messages_to_dict(result.messages),
            "effects": [e.summary() for e in entries if e.thread == thread and e.was_run],
        }
        print(printable_json(result.as_json() | details))


def _write_test(saver: "Journal", thread: str, path: Path, agent: str | None) -> None:
    from thinkact.evals.recording import HEADING, as_test

    if path.is_file() and not path.read_bytes().startswith(HEADING.encode()):
        raise SetupError(f"{path} exists, and is not a recorded run. Choose another path.")
    write_private_file(path, as_test(saver, thread, agent))
    print(printable(f"Wrote {path}. From this folder, run: pytest {path}"), file=sys.stderr)


@app.command()
@report_errors()
def delete(
    thread: ThreadArgument,
    journal: JournalOption = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Delete a thread and its text. Its forks are kept."""
    from thinkact.journal.contract import holding

    with open_existing_journal(journal) as saver:
        _result(saver, thread)  # Raises if there is no such thread.
        if yes or not can_ask() or confirm(f"Delete the thread {printable(thread)} for good?"):
            with holding(saver.locks, thread):
                saver.delete_thread(thread)
            print(f"Deleted {printable(thread)}.", file=sys.stderr)


@app.command()
@report_errors()
def prune(
    older_than: Annotated[float, typer.Option(metavar="DAYS", min=0, help="Since the last use.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    journal: JournalOption = None,
    as_json: Json = False,
) -> None:
    """Delete old threads, except those that run or wait for a decision."""
    from thinkact.runs.pruning import prune_threads

    with open_existing_journal(journal) as saver:
        deleted, kept = prune_threads(saver, older_than, dry_run=dry_run)
    if as_json:
        print(printable_json({"deleted": deleted, "kept": kept}))
    else:
        verb = "Would delete" if dry_run else "Deleted"
        note = f" Kept {len(kept):,} that run or wait for a decision." if kept else ""
        print(f"{verb} {counted(len(deleted), 'thread')}.{note}")


@app.command()
@report_errors()
def mark_restored(journal: JournalOption = None) -> None:
    """After restoring a backup: keep what was done since from being repeated unasked."""
    from thinkact.runs import restoring

    with open_existing_journal(journal) as saver:
        restored = restoring.mark_restored(saver)
    for thread, messages in restored.stopped.items():
        print(f"Stopped the run on {printable_json(thread)}.")
        for message in messages:
            print(f"  Not begun, and dropped: {printable_json(message)}")
    print(f"Marked {counted(restored.unknown_calls, 'waiting call')} as possibly done.")
    print("Everyone is signed out of the page.")


def open_existing_journal(location: str | None) -> "Journal":
    """Open a journal, but do not create one at a mistyped path."""
    from thinkact.journal.database import file_of
    from thinkact.journal.saver import open_journal
    from thinkact.runs.settings import Settings

    if location and (path := file_of(location)) and not path.exists():
        raise SetupError(f"There is no journal at {location}. Check the path.")
    return open_journal(Settings.load({"journal": location}).journal_location)


def _result(journal: "Journal", thread: str) -> "Result":
    """The result as a server reports it, which also covers a cancel and a worker's error."""
    from thinkact.runs.progress import read_thread_state
    from thinkact.runs.result import read_result

    state = read_thread_state(journal, thread)
    return state.result if state else read_result(journal, thread)


def write_private_file(path: Path, text: str) -> None:
    try:
        with open(path, "w", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
            file.write(text)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}. Check the path.") from None
