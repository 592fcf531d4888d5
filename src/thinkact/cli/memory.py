"""The command `memory` and its subcommands. None of them loads a model."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from thinkact.cli.errors import report_errors
from thinkact.cli.options import JournalOption, Json, journal_flag
from thinkact.cli.threads import open_existing_journal
from thinkact.errors import SetupError
from thinkact.text import printable, printable_json

if TYPE_CHECKING:
    from thinkact.memory.memories import Memories, Memory

app = typer.Typer()

User = Annotated[
    str | None, typer.Option(metavar="NAME", help="A server's user. Default: the local user.")
]
MemoryId = Annotated[str, typer.Argument(metavar="ID", help="As the list shows it.")]
MemoryText = Annotated[str, typer.Argument(metavar="TEXT")]


@app.callback(invoke_without_command=True)
def memory(
    context: typer.Context, user: User = None, journal: JournalOption = None, as_json: Json = False
) -> None:
    """List, add, edit and delete what the agent remembers."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: context.params}
    else:
        list_memories(user, journal, as_json)


@app.command("list")
@report_errors()
def list_memories(user: User = None, journal: JournalOption = None, as_json: Json = False) -> None:
    """List memories, newest first."""
    with _open_memories(journal, user) as memories:
        found = memories.newest_first()
    if as_json:
        print(printable_json({"memories": [memory.as_json() for memory in found]}))
    elif not found:
        flags = (f" --user {shlex.quote(user)}" if user else "") + journal_flag(journal)
        print(
            printable(f"There are no memories yet. Add one with: thinkact memory add TEXT{flags}")
        )
    else:
        print("\n".join(map(_as_line, found)))


@app.command()
@report_errors()
def add(
    text: MemoryText, user: User = None, journal: JournalOption = None, as_json: Json = False
) -> None:
    """Add a memory."""
    with _open_memories(journal, user, may_create=True) as memories:
        _show(memories.add(text), as_json)


@app.command()
@report_errors()
def edit(
    memory_id: MemoryId,
    text: MemoryText,
    user: User = None,
    journal: JournalOption = None,
    as_json: Json = False,
) -> None:
    """Replace a memory's text."""
    with _open_memories(journal, user) as memories:
        _show(memories.edit(memory_id, text), as_json)


@app.command()
@report_errors()
def delete(memory_id: MemoryId, user: User = None, journal: JournalOption = None) -> None:
    """Delete a memory."""
    with _open_memories(journal, user) as memories:
        text = memories.get(memory_id).text
        memories.delete(memory_id)
    print(f"Deleted: {printable(text)}", file=sys.stderr)


@contextmanager
def _open_memories(
    location: str | None, user: str | None, *, may_create: bool = False
) -> Iterator["Memories"]:
    from thinkact.journal.saver import open_journal
    from thinkact.memory.memories import Memories

    if user == "":
        raise SetupError("--user is empty. Name a server's user, or leave it out.")
    opened = open_journal(location) if location and may_create else open_existing_journal(location)
    with opened as journal:
        yield Memories(journal.store, user)


def _show(memory: "Memory", as_json: bool) -> None:
    print(printable_json(memory.as_json()) if as_json else _as_line(memory))


def _as_line(memory: "Memory") -> str:
    return printable(f"{memory.id}  {memory.text}")
