"""Asking a person about a table of waiting calls, whose rows can be left out or edited first."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from thinkact.cli.approvals import (
    ask_arguments,
    ask_decision,
    ask_rejection,
    discard_typed_keys,
    line_editor,
)
from thinkact.cli.batch_table import Rows, rows_text
from thinkact.errors import DecisionError, SetupError
from thinkact.text import printable_json
from thinkact.views.call_text import question_text

Decision = dict[str, Any]

_ROW_HELP = "To leave out rows, type 2,4-6. To edit, show or undo row 2: e 2, s 2 or u 2."
_ROW_COMMAND = re.compile(r"(e|edit|s|show|u|undo|)\s*(\d[\d\s,-]*)")
_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")


@dataclass
class BatchDialogue:
    rows: Rows
    write: Callable[[str, str], None]
    check_edits: Callable[[dict[str, Decision]], None]
    resume_command: str
    _changes: dict[int, Decision] = field(default_factory=dict)
    """By row. None of them holds until `ask` returns it."""

    def ask(self) -> tuple[dict[str, Decision], bool]:
        """Return the decisions by call id, and whether the person has put the rest off."""
        discard_typed_keys()
        self.write(_ROW_HELP, "")
        while True:
            try:
                typed = line_editor()(self._prompt()).strip().lower()
                match " ".join(typed.split()):
                    case "a" | "all" | "approve" | "approve all" if self._approvable():
                        for number in self._approvable():
                            self._changes.setdefault(number, {"type": "approve"})
                        return self._decisions(), False
                    case "r" | "reject" | "reject all" if self._approvable():
                        self._changes |= dict.fromkeys(self._approvable(), ask_rejection())
                        return self._decisions(), False
                    case "o" | "one" | "one by one":
                        return self._ask_one_by_one()
                    case "l" | "later":
                        return self._put_off()
                    case other:
                        self._change_rows(other)
                if not self._kept():
                    return self._decisions(), False
            except (SetupError, DecisionError) as error:
                self.write(str(error), "red")
            except EOFError:
                return self._put_off()

    def _kept(self) -> list[int]:
        return [n for n in self.rows if self._changes.get(n, {}).get("type") != "reject"]

    def _approvable(self) -> list[int]:
        return [n for n in self._kept() if self.rows[n]["reason"] == "approval"]

    def _prompt(self) -> str:
        count = len(self._approvable())
        which = f"all {count:,}" if count == len(self.rows) else f"{count:,} of {len(self.rows):,}"
        together = f"[a]pprove {which}, [r]eject them, " if count else ""
        return f"{together}[o]ne by one, [l]ater: "

    def _decisions(self) -> dict[str, Decision]:
        return {self.rows[number]["call_id"]: made for number, made in self._changes.items()}

    def _change_rows(self, typed: str) -> None:
        if not (found := _ROW_COMMAND.fullmatch(typed)):
            raise SetupError(f"Type one of the letters in brackets. {_ROW_HELP}")
        action, numbers = found[1][:1], self._numbers_in(found[2])
        if action == "s":
            for number in numbers:
                self.write(f"Row {number}. {question_text(self._as_edited(number))}", "yellow")
            return
        if action == "u":
            self._changes = {n: made for n, made in self._changes.items() if n not in numbers}
        elif action == "e":
            self._edit(numbers)
        else:
            self._refuse(numbers, "unknown_outcome")
            self._changes |= {number: {"type": "reject"} for number in numbers}
        self.write(self._changes_text(), "yellow")

    def _numbers_in(self, typed: str) -> dict[int, None]:
        numbers: dict[int, None] = {}
        for part in re.sub(r" ?- ?", "-", typed).replace(",", " ").split():
            found = _RANGE.fullmatch(part)
            first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
            if not 1 <= first <= last <= len(self.rows):
                raise SetupError(f"{part} names no rows. They go from 1 to {len(self.rows)}.")
            numbers |= dict.fromkeys(range(first, last + 1))
        return numbers

    def _refuse(self, numbers: dict[int, None], *reasons: str) -> None:
        if found := [number for number in numbers if self.rows[number]["reason"] in reasons]:
            raise SetupError(f"Choose [o]ne by one for {rows_text(found)}, which may have run.")

    def _edit(self, numbers: dict[int, None]) -> None:
        self._refuse(numbers, "unknown_outcome", "repeat")
        if len(numbers) > 1:
            raise SetupError("Edit one row at a time.")
        [number] = numbers
        self._change(number, {"type": "edit", "arguments": ask_arguments(self._as_edited(number))})

    def _change(self, number: int, decision: Decision) -> None:
        self.check_edits({self.rows[number]["call_id"]: decision})
        self._changes[number] = decision

    def _as_edited(self, number: int) -> dict[str, Any]:
        """The row's question, without the sources and files that an edit has outdated."""
        question = self.rows[number]
        old, new = question["arguments"], self._changes.get(number, {}).get("arguments")
        if new is None:
            return question
        sources = [
            s for s in question["sources"] if old.get(s["argument"]) == new.get(s["argument"])
        ]
        replaced = printable_json([value for name, value in old.items() if new.get(name) != value])
        files = [
            file
            for file in question.get("files", ())
            if file["path"] not in replaced or file["path"] in printable_json(new)
        ]
        return {**question, "arguments": new, "sources": sources, "files": files}

    def _changes_text(self) -> str:
        sentences = []
        for kind, label in (("reject", "Left out"), ("edit", "Edited")):
            if numbers := [n for n, made in self._changes.items() if made["type"] == kind]:
                sentences.append(f"{label}: {rows_text(numbers)}.")
        return " ".join(sentences) or "All rows are as in the table."

    def _ask_one_by_one(self) -> tuple[dict[str, Decision], bool]:
        """Nothing runs before the last answer, since a program starts anew at each resume."""
        kept = self._kept()
        for at, number in enumerate(kept):
            if not self._ask_row(number):
                for waiting in kept[at:]:  # An edit would approve its row.
                    self._changes.pop(waiting, None)
                return self._decisions(), True
        return self._decisions(), False

    def _ask_row(self, number: int) -> bool:
        """False if the person puts it off."""
        self.write(f"Row {number} of {len(self.rows)}", "bold")
        while decision := ask_decision(self._as_edited(number), self.write):
            try:
                # To approve an edited row is to keep its edit.
                if decision["type"] != "approve" or number not in self._changes:
                    self._change(number, decision)
                return True
            except DecisionError as error:
                self.write(str(error), "red")
        return False

    def _put_off(self) -> tuple[dict[str, Decision], bool]:
        if self._changes:
            flags = ["--approve-all"]
            for call_id, made in self._decisions().items():
                edit = [printable_json(made["arguments"])] if made["type"] == "edit" else []
                flags += [f"--{made['type']}", call_id, *edit]
            self.write("Nothing is decided. To approve the table with your changes:", "yellow")
            self.write(f"{self.resume_command} {shlex.join(flags)}", "")
        return {}, True
