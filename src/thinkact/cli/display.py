"""Printing a run as it goes. Progress is on stderr, and the answer on stdout."""

import logging
import os
import shlex
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolMessage
from rich.console import Console

from thinkact.attachments import attachments_in
from thinkact.cli.batch_table import Rows, batch_lines
from thinkact.cli.errors import print_error
from thinkact.cli.options import journal_flag
from thinkact.metadata import note_heading
from thinkact.models.tool_calling.replies import thought_of
from thinkact.runs.result import Result
from thinkact.text import printable, printable_json, shorten
from thinkact.tool_calls.outputs import outputs_of
from thinkact.views.call_text import call_text, program_text, question_text

_MAX_CHARS, _MAX_LINES = 600, 12
_THOUGHT, _TEXT = "Thought", ""  # The labels of a reply's two streams.
_STYLES = {_THOUGHT: "dim", "Action": "cyan", "Observation": "green", "You": "bold"}
_RESUME_FLAGS = {
    "approval": "--approve {call_id} | --reject {call_id} | --edit {call_id} JSON",
    "unknown_outcome": "--done {call_id} | --retry {call_id}",
    "repeat": "--approve {call_id} | --done {call_id} | --reject {call_id}",
}
_AFTER_CALL_ID = {"edit": " JSON", "respond": "=JSON"}
_STATUS_WORDS = {"success": "done", "error": "failed"}


def fits_a_table(result: Result) -> bool:
    """Whether to ask about all calls at once. A graph's own interrupts differ in their choices."""
    return len(result.questions) > 1 and all("choices" not in q.value for q in result.questions)


def _resume_flags(question: dict[str, Any]) -> str:
    choices = question.get("choices", ())  # Only a graph's own interrupt has them.
    flags = (f"--{choice} {{call_id}}{_AFTER_CALL_ID.get(choice, '')}" for choice in choices)
    return (" | ".join(flags) or _RESUME_FLAGS[question["reason"]]).format(**question)


class Display(logging.Handler):
    """Prints messages. It is a log handler too, so that a warning never lands inside a line."""

    def __init__(self, progress: TextIO, *, as_json: bool = False, journal: str | None) -> None:
        super().__init__()
        self._console = Console(file=progress, highlight=False, soft_wrap=True)
        self._stdout, self._as_json, self._journal = sys.stdout, as_json, journal
        self._open_label: str | None = None  # Of the streamed line that has not ended yet.
        self._streamed: dict[str, str] = defaultdict(str)  # Of the current reply, by label.
        self._streamed_answer = ""
        self._notes: list[str] = []  # Those that this run has shown.
        self._table: Rows = {}  # The one that was printed last.

    @contextmanager
    def capture_output(self) -> Iterator[None]:
        log = logging.getLogger("thinkact")
        log.addHandler(self)
        log.propagate = False
        try:
            with redirect_stdout(sys.stderr):  # What a tool prints must not get into the JSON.
                yield
        finally:
            self._end_line()
            log.removeHandler(self)
            log.propagate = True

    def emit(self, record: logging.LogRecord) -> None:
        if record.name != "thinkact.reading":  # Those are shown with the results that they bear on.
            self.write(record.getMessage(), "yellow")

    def write(self, text: str, style: str = "") -> None:
        self._end_line()
        self._console.out(printable(text), style=style)

    def show(self, message: BaseMessage, prefix: str = "") -> None:
        if isinstance(message, AIMessageChunk):
            self._stream(_THOUGHT, thought_of(message))
            self._stream(_TEXT, "" if message.tool_calls else message.text)
        elif isinstance(message, AIMessage):
            self._show_reply(message, prefix)
            self._end_line()
            self._streamed.clear()
        elif isinstance(message, ToolMessage):
            self._show_result(message, prefix)
        else:
            self._line(prefix, "You" if message.type == "human" else "System", message.text)
        for file in attachments_in(message):
            self._line(prefix, "Attached", str(file), "dim")

    def finish(self, result: Result, **extra_json: Any) -> None:
        self._end_line()
        self.show_notes(result.notes)  # Of results from before a pause.
        notes, self._notes = {"notes": self._notes} if self._notes else {}, []
        if self._as_json:
            print(
                printable_json(result.as_json() | notes | extra_json), file=self._stdout, flush=True
            )
        elif result.answer is not None and not self._is_on_screen(result.answer):
            print(printable(result.answer), file=self._stdout, flush=True)
        self._streamed_answer = ""
        self.explain_status(result)

    def command(self, name: str, result: Result) -> str:
        """A command to suggest, on the same thread and journal."""
        return f"thinkact {name} {shlex.quote(result.thread or '')}{journal_flag(self._journal)}"

    def show_table(self, rows: Rows, ids: Mapping[str, str] | None = None) -> None:
        self._table = rows
        for text, style in batch_lines(rows, self._console.width, ids):
            self.write(text, style)

    def show_program_progress(self, result: Result) -> None:
        """Say what each program that has not ended has done so far."""
        for program in (call for call in result.calls if call["status"] == "pending"):
            ended = (call for call in program.get("calls", ()) if call["status"] != "pending")
            if counts := Counter((call["tool"], call["status"]) for call in ended):
                listed = ", ".join(
                    f"{tool} ({count:,} {_STATUS_WORDS.get(status, status)})"
                    for (tool, status), count in counts.items()
                )
                self.write(f"The program's calls so far: {listed}.")

    def explain_status(self, result: Result) -> None:
        """If the run has no answer, say why, and how to go on."""
        resume = self.command("resume", result)
        if fits_a_table(result):
            self._explain_table(result)
        else:
            self.show_program_progress(result)
            for question in (interrupt.value for interrupt in result.questions):
                self.write(question_text(question), "yellow")
                self.write(f"{resume} {_resume_flags(question)}")
        if result.has_late_result and not result.questions:
            self.write(f"A call that timed out has ended since. To go on: {resume}", "yellow")
        elif result.status == "paused" and not result.questions:
            self.write("Paused by the graph itself. Go on with it where it was started.")
        elif result.status == "failed" and result.answer is None:
            print_error(f"{result.error or 'The run did not finish.'} To go on: {resume}")
        elif result.status in ("stopped", "failed"):
            self.write(f"The run stopped before it was done: {result.stop_reason}.", "yellow")

    def _explain_table(self, result: Result) -> None:
        rows = dict(enumerate((question.value for question in result.questions), 1))
        resume = self.command("resume", result)
        if rows == self._table:
            self.write(f"For the table with each call's id: {self.command('threads show', result)}")
        else:
            self.show_program_progress(result)
            self.show_table(rows, result.short_ids)
        for reason in dict.fromkeys(question["reason"] for question in rows.values()):
            if reason == "approval":
                self.write(f"{resume} --approve-all [--reject ID] [--edit ID JSON]")
            self.write(f"{resume} {_RESUME_FLAGS[reason].format(call_id='ID')}")

    def _is_on_screen(self, answer: str) -> bool:
        """Whether the answer was streamed to where stdout goes, and so would show twice."""
        try:
            same_file = os.path.sameopenfile(self._stdout.fileno(), self._console.file.fileno())
        except (OSError, ValueError):
            return False
        return same_file and self._streamed_answer.strip() == answer.strip()

    def _show_result(self, result: ToolMessage, prefix: str) -> None:
        """Print the start of a result, and then its notes, which must not be cut off with it."""
        notes = outputs_of(result).notes
        text = result.text.replace("\n" + "\n".join(notes), "") if notes else result.text
        lines = shorten(text, _MAX_CHARS).splitlines()
        text = "\n".join([*lines[:_MAX_LINES], "…"] if len(lines) > _MAX_LINES else lines)
        self._line(prefix, "Observation", text, "red" if result.status == "error" else "")
        self.show_notes(notes)

    def show_notes(self, notes: list[str]) -> None:
        for note in notes:
            if note not in self._notes:
                self._notes.append(note)
                self.write(" ".join(note.splitlines()), "yellow")

    def _show_reply(self, reply: AIMessage, prefix: str) -> None:
        """Print the parts of a whole reply that have not been streamed."""
        thought, shown = thought_of(reply), self._streamed[_THOUGHT]
        if heading := note_heading(reply):
            if reply.text.strip() not in shown:
                self._line(prefix, heading, reply.text, "dim")
            return
        self._streamed_answer = self._streamed[_TEXT]
        if reply.tool_calls and not self._streamed_answer:
            thought = "\n".join(filter(None, (thought, reply.text)))
        rest = "" if thought in shown else thought.removeprefix(shown)
        if rest.strip() and self._open_label == _THOUGHT:
            self._stream(_THOUGHT, rest)
        elif thought.strip() and not shown:
            self._line(prefix, _THOUGHT, thought)
        for call in reply.tool_calls:
            if program := program_text(call["name"], call["args"]):
                self._line(prefix, "Action", f"{call['name']}\n{program}")
            else:
                text = call_text(call["name"], call["args"])
                self._line(prefix, "Action", shorten(text, _MAX_CHARS))
        if prefix and not reply.tool_calls:
            self._line(prefix, "Answer", reply.text)

    def _stream(self, label: str, text: str) -> None:
        if not text:
            return
        if self._open_label != label:
            self._end_line()
            self._open_label, self._streamed[label] = label, ""
            self._console.out(f"{label}: " if label else "", style=_STYLES.get(label), end="")
        self._streamed[label] += text
        self._console.out(printable(text), style=_STYLES.get(label), end="")

    def _line(self, prefix: str, label: str, text: str, style: str = "") -> None:
        self._end_line()
        self._console.out(f"{prefix}{label}: ", style=style or _STYLES.get(label), end="")
        # Indented, so that a line in a result cannot pass for one of ours.
        self._console.out(printable(text).replace("\n", "\n" + " " * (len(prefix) + 2)))

    def _end_line(self) -> None:
        if self._open_label is not None:
            self._open_label = None
            self._console.out("")
