"""Spreadsheets and charts. The model writes the query, and the program saves and attaches."""

import os
import re
from pathlib import Path

from langchain_core.messages import HumanMessage
from langchain_core.messages.tool import ToolCall

from thinkact.artifacts import Table
from thinkact.flow import Flow
from thinkact.metadata import EDITED_ARGUMENTS
from thinkact.models.tool_calling.caller import ModelCaller
from thinkact.models.tool_calling.guided import file_keywords, keywords
from thinkact.models.tool_calling.guided.destinations import (
    asks_for_a_write,
    files_to_write,
    text_files_named,
)
from thinkact.models.tool_calling.guided.exchanges import Exchange, exchanges_in
from thinkact.models.tool_calling.guided.file_keywords import WantedFile
from thinkact.models.tool_calling.guided.job import Job
from thinkact.models.tool_calling.guided.prompting import prompt
from thinkact.models.tool_calling.guided.queries import ask_query
from thinkact.models.tool_calling.replies import new_call
from thinkact.resources import resource_of
from thinkact.text import free_name

_WORDS_IN_A_NAME = 5
_MAX_STEM_LENGTH = 60
_MOST_DATED_BARS = 24
_IS_DATED = re.compile(r"\d{4}(-\d\d|$)")


def files_due(job: Job) -> list[WantedFile]:
    """Those that the request asks for, and that are not saved yet."""
    saved = {job.saved_by(done.call["name"]) for done in [*_good(job.saves), *_reused(job)]}
    return [f for f in _wanted(job) if job.saving_tool(f.content) and f.content not in saved]


def obstacle(job: Job) -> str:
    """Why the files cannot be had, if that is so. A mail without them would be a wrong one."""
    # Only a fault of the query comes with a table, and only that is worth another try.
    if any(done.has_failed and not done.table for done in job.saves):
        return "a file was not saved"
    if files_due(job) and job.has_failed_too_often:
        return "I found no query that works"
    own_tools = " ".join(f"{tool.name} {job.in_brief(tool).description}" for tool in job.tools)
    for file in _wanted(job) if job.query_tools else ():
        if file.suffix == ".csv" or job.saving_tool(file.content):
            continue
        if not file_keywords.speaks_of(file.content, own_tools):
            return f"I have no tool to save a {file.content}. Give me a folder with --workdir"
    return ""


def next_call(
    job: Job, caller: ModelCaller, question: str, tested_call: str | None
) -> Flow[ToolCall | None]:
    """The call that saves the next file, or first its query. None if the model writes none.

    `tested_call` is a read that only served to test the request's condition.
    """
    # The chart comes first: if it refuses the rows, the spreadsheet is not to hold them either.
    file = min(files_due(job), key=lambda file: file.content != "chart")
    if (read := _read_to_save(job)) and read.call["id"] != tested_call:
        return _save_call(job, file, read)
    note = prompt(f"rows_for_{file.content}")
    if job.exchanges and job.exchanges[-1].has_failed:
        question, note = f"{question}\n{note}", ""
    query = yield from ask_query(job, caller, job.query_tools[0], question, note)
    if not (earlier := query and job.earlier_try(query)):
        return query
    return None if job.exchanges[-1].has_failed else _save_call(job, file, earlier)


def attachments(job: Job) -> list[str]:
    """The files that the request's mail is to carry."""
    if not job.fills_in("attachments"):
        return []
    request = job.request.text
    saves = [*_reused(job), *_good(job.saves)] if file_keywords.sends_the_files(request) else []
    files = [_path_of(done) for done in sorted(saves, key=lambda done: _is_chart(job, done))]
    files += file_keywords.files_to_attach(request)
    is_attached = file_keywords.speaks_of_attaching(request)
    if not files and is_attached and file_keywords.sends_what_was_made(request):
        files = text_files_named(job)
    return list(dict.fromkeys(files))


def is_mail_ready(job: Job) -> bool:
    """Whether a mail with files needs no look at the data, unlike "mail the total with a.pdf"."""
    if not (attachments(job) and asks_for_a_write(job)) or files_to_write(job):
        return False
    rest = keywords.FILE_NAME.sub("", job.request.text)
    needs_data = keywords.speaks_of_any(rest, job.topics) or keywords.asks_for_one_figure(rest)
    return bool(job.changes or _reused(job)) or not needs_data


def in_attachments(job: Job) -> list[Exchange]:
    """The calls that went into the attached files. The mail's text needs nothing from them."""
    if not (job.changes and attachments(job)):
        return []
    return job.exchanges[: job.exchanges.index(job.changes[-1]) + 1]


def figure_for_the_mail(job: Job) -> str:
    """The part of the request that asks for a figure beside the files, until that is found."""
    rest = file_keywords.without_files(job.request.text)
    is_found = any(done not in in_attachments(job) for done in _good(job.reads))
    is_due = job.query_tools and not (is_found or job.has_failed_too_often)
    return rest if is_due and keywords.asks_for_a_figure_in_the_text(rest) else ""


def _wanted(job: Job) -> list[WantedFile]:
    """Without a word such as "plot" where it names one of the user's tables or columns."""
    files = file_keywords.files_to_make(job.request.text)
    return [file for file in files if not keywords.speaks_of_any(file.word, job.topics)]


def _reused(job: Job) -> list[Exchange]:
    """The earlier saves that a request such as "mail the chart" or "mail them" means."""
    request, wanted = job.request.text, _wanted(job)
    if file_keywords.speaks_of_making(request) or not keywords.speaks_of_sending(request):
        return []
    if not wanted:
        asked = [at for at, message in enumerate(job.earlier) if isinstance(message, HumanMessage)]
        last_turn = _good(exchanges_in(job.earlier[max(asked, default=0) :]))
        saves = [done for done in last_turn if job.saved_by(done.call["name"])]
        return saves if file_keywords.sends_what_was_made(request) else []
    latest = {job.saved_by(done.call["name"]): done for done in _good(exchanges_in(job.earlier))}
    return [latest[f.content] for f in wanted if f.content in latest and not (f.subject or f.name)]


def _read_to_save(job: Job) -> Exchange | None:
    """The query that has just run or been saved, or for "a chart of that" an earlier request's."""
    is_follow_up = not job.exchanges and not file_keywords.says_what_to_show(job.request.text)
    last = (job.earlier_reads if is_follow_up else job.exchanges)[-1:]
    have_one_subject = not all(file.subject for file in _wanted(job))
    if have_one_subject and job.saves and _good(job.saves[-1:]) == last:
        last = (job.reads or job.earlier_reads)[-1:]
    usable = [done for done in _good(last) if job.is_query(done.call["name"])]
    return usable[0] if usable and not usable[0].has_found_nothing else None


def _save_call(job: Job, file: WantedFile, read: Exchange) -> ToolCall:
    tool = job.saving_tool(file.content)
    assert tool
    arguments = {"query": _query_of(read)}
    if file.content == "chart":
        arguments["kind"] = file_keywords.chart_kind(job.request.text) or _usual_kind(read.table)
    arguments["filepath"] = file.name or _free_name(job, tool.name, _stem(job, file, read), file)
    return new_call(tool.name, arguments)


def _usual_kind(table: Table | None) -> str:
    rows = table.rows if table else []
    return "line" if len(rows) > _MOST_DATED_BARS and _IS_DATED.match(str(rows[0][0])) else "bar"


def _stem(job: Job, file: WantedFile, read: Exchange) -> str:
    """A name for the file, from the request's words or else the result's columns."""
    subjects = [other.subject for other in (file, *_wanted(job)) if other.subject]
    named = subjects[0] if subjects else " ".join(read.table.columns if read.table else ())
    words = re.findall(r"[^\W_]+", named.lower())[:_WORDS_IN_A_NAME]
    return "-".join(words)[:_MAX_STEM_LENGTH] or file.content


def _free_name(job: Job, tool: str, stem: str, file: WantedFile) -> str:
    """A name that nobody asked for must not put one of the user's files at risk."""
    folder = resource_of(job.tool_named(tool), os.PathLike)  # type: ignore[type-abstract]
    return free_name(
        stem, file.suffix, lambda name: bool(folder and os.path.lexists(Path(folder, name)))
    )


def _is_chart(job: Job, save: Exchange) -> bool:
    return job.saved_by(save.call["name"]) == "chart"


def _good(exchanges: list[Exchange]) -> list[Exchange]:
    return [done for done in exchanges if not done.has_failed]


def _query_of(done: Exchange) -> str:
    return str(done.call["args"].get("query", ""))


def _path_of(save: Exchange) -> str:
    """A person may have given the file another name when they approved it."""
    return str((EDITED_ARGUMENTS.get(save.result) or save.call["args"])["filepath"])
