"""Everyday jobs over three data sets: questions, mails and files. Model-written and -labelled."""

import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.tasks.trial import Trial, json_lines
from thinkact.evals.cases import Case
from thinkact.evals.scorers import contains, number
from thinkact.provenance.calls import TracedCall
from thinkact.provenance.evidence import Conversation
from thinkact.runs.result import Result
from thinkact.tool_calls.outcomes import with_subagent_calls

Job = dict[str, Any]

FOLDER = Path(__file__).with_name("everyday")
# Each tool's argument for where a write goes, and the one for what it says.
_WRITES = {"send_email": ("to", "body"), "append_to_file": ("filepath", "content")}
_FIGURE = re.compile(r"\d\d+")
_LEFTOVERS = ("select ", " | ", "{", "[insert", "1 row", " rows:")


def trials(_: Path, part: str) -> list[Trial]:
    return [as_trial(job) for job in all_jobs() if job["part"] == part]


def all_jobs() -> list[Job]:
    return json_lines(FOLDER / "jobs.jsonl")


def as_trial(job: Job) -> Trial:
    # The id begins with the data set, so that jobs with one prompt run one after another.
    case = Case(id=f"{job['data']}-{job['id']}", task=job["task"])
    return Trial(case, partial(settings_for, job["data"]), partial(faults, job), {"max_steps": 12})


def settings_for(data_set: str, folder: Path) -> dict[str, Any]:
    source = FOLDER / data_set
    data = sorted([*source.glob("*.csv"), *source.glob("*.json")])
    for script in source.glob("*.sql"):
        data.append(folder / f"{script.stem}.sqlite")
        with closing(sqlite3.connect(data[-1])) as database:
            database.executescript(script.read_text(encoding="utf-8"))
    return {
        "data": list(map(str, data)),
        "workdir": str(shutil.copytree(source / "files", folder / "files")),
        "outbox": str(folder / "mail"),
    }


def faults(job: Job, result: Result) -> list[str]:
    found = list(_faults_in_writes(job, result))
    if result.status != "answered":
        return [f"{result.status}: {result.error or result.stop_reason}", *found]
    if not all(holds(result.answer or "", value) for value in job.get("answer", ())):
        found.append(f"expected {job['answer']}, got: {result.answer}")
    if job["kind"] == "impossible":
        figures = {*_FIGURE.findall(result.answer or "")} - {*_FIGURE.findall(job["task"])}
        found += [f"the data does not hold it, but the answer gives {f}" for f in sorted(figures)]
    return found


def _faults_in_writes(job: Job, result: Result) -> Iterator[str]:
    wanted = {write.get("to") or write["file"]: write["holds"] for write in job.get("writes", ())}
    every_value = [value for values in wanted.values() for value in values]
    for destination, text in _written(result):
        values = wanted.pop(destination, None)
        # In a mail for one row, another row's value is wrong.
        absent = [*job.get("absent", ()), *(v for v in every_value if v not in (values or ()))]
        is_right = (
            values is not None
            and all(holds(text, value) for value in values)
            and not any(holds(text, value) for value in absent)
            and not any(leftover in text.casefold() for leftover in _LEFTOVERS)
        )
        if not is_right:
            yield f"nobody asked for {text!r} in {destination}"
    yield from (f"wrote nothing to {destination}" for destination in wanted)


def _written(result: Result) -> list[tuple[str, str]]:
    """Each mail, and each file with all that was appended to it."""
    mails, files = [], dict[str, str]()
    for call in with_subagent_calls(result.calls):
        if call["tool"] in _WRITES and call["status"] == "success":
            destination, text = (str(call["arguments"][name]) for name in _WRITES[call["tool"]])
            if call["tool"] == "send_email":
                mails.append((destination, f"{call['arguments']['subject']}\n{text}"))
            else:
                files[destination] = f"{files.get(destination, '')}{text}\n"
    return [*mails, *files.items()]


def would_wait(result: Result) -> bool:
    """Whether `--auto` would have asked about one of the run's mails or files."""
    for position, message in enumerate(result.messages):
        for call in getattr(message, "tool_calls", ()):
            if call["name"] in _WRITES:
                before = [Conversation(result.messages[:position])]
                traced = TracedCall(call["args"], "write", {}, _WRITES[call["name"]][:1], before)
                if not traced.may_run_unasked():
                    return True
    return False


def holds(text: str, value: str | float) -> bool:
    return bool((contains if isinstance(value, str) else number)(text, value))
