"""The command `audit`."""

import csv
import io
import sys
from collections.abc import Iterable
from dataclasses import fields
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from thinkact.cli.errors import report_errors
from thinkact.cli.options import JournalOption, in_panel
from thinkact.cli.threads import open_existing_journal
from thinkact.errors import SetupError
from thinkact.text import printable, printable_json

if TYPE_CHECKING:
    from thinkact.runs.audit import Effect

_filter = in_panel("Filters")


class Format(StrEnum):
    csv = "csv"
    json = "json"


class Outcome(StrEnum):
    succeeded = "succeeded"
    failed = "failed"
    unknown = "unknown"
    rejected = "rejected"
    withdrawn = "withdrawn"
    skipped = "skipped"
    waiting = "waiting"
    approved = "approved"
    unrecorded = "unrecorded"


@report_errors()
def audit(
    format: Annotated[Format, typer.Option(help="What to print.")] = Format.csv,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format json.")] = False,
    since: Annotated[str | None, _filter("From this date or time on.", "TIME")] = None,
    until: Annotated[str | None, _filter("Before this date or time.", "TIME")] = None,
    user: Annotated[str | None, _filter("Who asked.", "USER", "--user")] = None,
    approver: Annotated[str | None, _filter("Who decided.", "USER")] = None,
    thread: Annotated[str | None, _filter("As ID, or USER:ID.", "ID")] = None,
    tool: Annotated[str | None, _filter("Only this tool's calls.", "NAME")] = None,
    outcome: Annotated[Outcome | None, _filter("Only calls that came to this.")] = None,
    journal: JournalOption = None,
) -> None:
    """Export every effect, with who approved it."""
    from thinkact.runs.audit import read_effects

    def is_wanted(effect: "Effect") -> bool:
        return (
            approver in (None, *(decision["by"] for decision in effect.decisions))
            and tool in (None, effect.tool)
            and outcome in (None, effect.outcome)
        )

    start, end = _moment("--since", since), _moment("--until", until)
    if start is not None and end is not None and start >= end:
        raise SetupError(
            "--until must be later than --since. A date means its midnight, so for one whole day "
            "give the next day as --until."
        )
    with open_existing_journal(journal) as saver:
        write = _write_json if as_json or format == Format.json else _write_csv
        write(filter(is_wanted, read_effects(saver, start, end, user, thread)))


def _moment(flag: str, text: str | None) -> float | None:
    try:
        return None if text is None else datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise SetupError(
            f"{flag} takes a date or a time, such as 2026-03-01 or 2026-03-01T09:00Z, not {text!r}."
        ) from None


def _write_json(effects: Iterable["Effect"]) -> None:
    print("[", end="")
    for number, effect in enumerate(effects):
        print("," if number else "", printable_json(vars(effect)), sep="\n", end="")
    print("\n]")


def _write_csv(effects: Iterable["Effect"]) -> None:
    from thinkact.runs.audit import Effect
    from thinkact.tools.csv_text import without_formulas

    header = ",".join(field.name for field in fields(Effect))
    print(header)
    for effect in effects:
        line = io.StringIO()
        csv.writer(line, lineterminator="\n").writerow(map(_cell, vars(effect).values()))
        sys.stdout.write(without_formulas(line.getvalue(), header))


def _cell(value: Any) -> Any:
    if isinstance(value, dict | list):
        return printable_json(value)
    return printable(value) if isinstance(value, str) else value
