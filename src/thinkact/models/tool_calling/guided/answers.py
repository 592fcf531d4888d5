"""The last message of a run. What was and was not done is told by the program, not the model."""

from langchain_core.messages import AIMessage

from thinkact.artifacts import cell_text
from thinkact.metadata import EDITED_ARGUMENTS
from thinkact.models.tool_calling.guided.destinations import asks_for_a_write, still_to_write
from thinkact.models.tool_calling.guided.exchanges import Exchange
from thinkact.models.tool_calling.guided.grounding import invented_numbers
from thinkact.models.tool_calling.guided.job import Job
from thinkact.text import one_line

_UNCHANGED = "Nothing was sent or changed."
_QUOTED_WRITES = 3


def report(job: Job, problem: str = "") -> AIMessage:
    """Each write with its result, and `problem`: why the rest was not done."""
    is_quoted = len(job.writes) <= _QUOTED_WRITES
    lines = [*_saved_files(job), *(_outcome(job, done, is_quoted) for done in job.writes)]
    if problem:
        opening = "The rest was not done" if job.changes else _UNCHANGED.removesuffix(".")
        lines.append(f"{opening}: {problem.removesuffix('.')}.")
    notes = dict.fromkeys(note for done in job.reads if done.table for note in done.table.notes)
    # A saved file's result has them too.
    lines = [line for line in "\n".join(lines).splitlines() if line not in notes]
    # After an empty line, or Markdown would take the notes for more of a quoted mail.
    return AIMessage("\n\n".join(filter(None, ("\n".join(lines), "\n".join(notes)))))


def _saved_files(job: Job) -> list[str]:
    """How the last try at each file ended."""
    last_tries = {done.call["name"]: done for done in job.saves}.values()
    return [
        f"{done.call['name']}: {done.result.text}" if done.has_failed else done.result.text
        for done in last_tries
    ]


def _outcome(job: Job, write: Exchange, is_quoted: bool) -> str:
    if job.is_program(write.call["name"]):
        return str(write.result.text)  # It counts the program's calls.
    given = {name: value for name, value in write.call["args"].items() if name != "cc"}
    arguments = [value for value in given.values() if isinstance(value, str)]
    if write.has_failed:
        return f"{write.call['name']}({one_line(''.join(arguments[:1]), 80)}): {write.result.text}"
    is_edited = EDITED_ARGUMENTS.get(write.result) is not None
    if is_edited or not is_quoted or len(arguments) < 2:
        return str(write.result.text)
    return f"{write.result.text}\n> {one_line(arguments[-1], 300)}"


def checked(job: Job, answer: str) -> str:
    """The model's answer to a question, with the rows that it rests on and any doubt about it."""
    parts = [answer.strip()]
    found = [done for done in job.reads if not done.has_failed]
    tables = [done for done in found if done.table]
    if found and _is_left_out(found[-1], answer):
        parts.append(f"```\n{found[-1].result.text}\n```")
    if tables and (invented := invented_numbers(answer, job.model_input.messages)):
        parts.append(f"(No result holds {' or '.join(invented)}. Do not rely on that.)")
    if found and found[-1].has_found_nothing:
        parts.append("(The data has no such records.)")
    if job.reads and not found:
        parts.append("(This is not from your data: every call failed.)")
    if job.changes:
        parts.append(report(job).text)
    # Asked to send something, a model may say that it has.
    if asks_for_a_write(job):
        left = ", ".join(still_to_write(job)) or "anyone"
        parts.append(f"(Nothing went to {left}.)" if job.changes else f"({_UNCHANGED})")
    return "\n\n".join(filter(None, parts))


def _is_left_out(read: Exchange, answer: str) -> bool:
    """Whether the answer needs the result beside it. A small model drops and alters rows."""
    if not read.table or read.has_found_nothing:
        return False
    shown = answer.replace(",", "").casefold()
    cells = (cell_text(cell).replace(",", "").casefold() for cell in read.table.rows[0])
    return len(read.table.rows) > 1 or not any(cell in shown for cell in cells)
