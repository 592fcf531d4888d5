"""Which tools the model may choose from at this point of a job."""

import re

from thinkact.models.tool_calling.guided import keywords
from thinkact.models.tool_calling.guided.destinations import (
    addresses_to_write,
    destination_argument,
    files_to_write,
    path_argument,
    still_to_write,
)
from thinkact.models.tool_calling.guided.exchanges import Exchange
from thinkact.models.tool_calling.guided.grounding import numbers_in
from thinkact.models.tool_calling.guided.job import Job, address_argument
from thinkact.models.tool_calling.guided.reports import attachments
from thinkact.models.tool_calling.guided.templates import Values
from thinkact.models.tool_calling.schemas import ToolSchema

_ROWS_OF_A_SENTENCE = 2
_SCALES_BY_A_NUMBER = re.compile(r"[*/]\s*\(?\s*\d|\d\s*\*")
_LIMIT = re.compile(r"(?i)LIMIT \d+")


def available_reads(job: Job) -> list[ToolSchema]:
    if job.has_failed_too_often:
        return []
    return [tool for tool in job.read_tools if not _is_a_detour(job, tool)]


def must_look_first(job: Job) -> bool:
    """Whether the request needs the data. A model may say that it has no access, or guess."""
    if job.exchanges or job.earlier_reads:
        return False
    return _needs_a_fact_to_write(job) or keywords.speaks_of_any(job.request.text, job.topics)


def _needs_a_fact_to_write(job: Job) -> bool:
    """Whether something is to be sent or saved that only the unread data can give."""
    is_unread = bool(job.query_tools) and not (job.exchanges or job.earlier_reads)
    return (
        is_unread and bool(still_to_write(job)) and not keywords.dictates_the_text(job.request.text)
    )


def has_rows_for_answer(job: Job) -> bool:
    """Whether a question's query has just found a list. A model would retell it badly."""
    last = job.exchanges[-1] if job.exchanges else None
    if not (last and last.table and job.is_query(last.call["name"])):
        return False
    is_question = not (keywords.speaks_of_sending(job.request.text) or still_to_write(job))
    return is_question and len(last.table.rows) > _ROWS_OF_A_SENTENCE


def _is_a_detour(job: Job, tool: ToolSchema) -> bool:
    """Whether, beside a database, a tool would only lead the model astray.

    It seeks tables among the files, reworks a query's result, and asks what it has just found.
    """
    if not job.query_tools:
        return False
    request = job.request.text
    if path_argument(tool):
        is_only_to_write = keywords.speaks_of_saving(request) and len(files_to_write(job)) == 1
        return is_only_to_write or not keywords.speaks_of_files(job.said_by_user)
    is_calculator = job.language_of(tool.name) == "arithmetic"
    if is_calculator and _needs_a_fact_to_write(job):
        return len(numbers_in(request)) < 2
    query = next((done for done in job.reads[::-1] if job.is_query(done.call["name"])), None)
    if not query or query.has_failed:
        return False
    if has_rows_for_answer(job):
        return bool(job.language_of(tool.name)) or not tool.required
    if job.is_query(tool.name):
        return has_mailing_list(job) or _has_queried_enough(job)
    if not tool.required:
        return not keywords.speaks_of_time(request)  # Such as the clock.
    return is_calculator and not _leaves_arithmetic(job, query)


def _has_queried_enough(job: Job) -> bool:
    """One result for each part of the request, and one more try if a query fell short."""
    queries = [done for done in job.reads if job.is_query(done.call["name"])]
    results = [done for done in queries if not done.has_failed]
    found = [done for done in results if _holds_more_than_addresses(done)]
    parts = keywords.count_parts(job.request.text)
    return len(found) >= parts or len(results) > parts


def _holds_more_than_addresses(query: Exchange) -> bool:
    values = Values.of([query.table] if query.table and not query.has_found_nothing else [])
    return len(values.names) > len(values.addresses)


def has_mailing_list(job: Job) -> bool:
    """Whether the rows hold recipients and something to tell them. A new query would drop some."""
    if addresses_to_write(job) or not keywords.speaks_of_sending(job.request.text):
        return False
    values = Values.of([done.table for done in job.last_reads if done.table and done.table.rows])
    return 0 < len(values.addresses) < len(values.columns)


def _leaves_arithmetic(job: Job, query: Exchange) -> bool:
    written = str(query.call["args"])
    if _SCALES_BY_A_NUMBER.search(written):
        return False
    if query.table and len(query.table.rows) == 1:
        written = _LIMIT.sub("", written)  # It changed nothing, so its number is still unused.
    unused = {*numbers_in(job.request.text)} - {*numbers_in(written)}
    has_other_results = sum(not done.has_failed for done in job.reads) > 1
    return bool(unused) or has_other_results or keywords.speaks_of_arithmetic(job.request.text)


def available_writes(job: Job) -> list[ToolSchema]:
    """None before a needed read, or after one that found nothing: a write would be a guess."""
    if _needs_a_fact_to_write(job):
        return [tool for tool in job.write_tools if not destination_argument(tool)]
    if any(done.has_failed or done.has_found_nothing for done in job.last_reads):
        return []
    return [tool for tool in job.write_tools if _may_be_wanted(job, tool)]


def _may_be_wanted(job: Job, tool: ToolSchema) -> bool:
    request = job.request.text
    if address_argument(tool):
        inner = (call for done in job.programs for call in job.writes_in_program(done))
        if any(call["tool"] == tool.name for call in inner):
            return bool({*still_to_write(job)} & {*addresses_to_write(job)})
        if {*attachments(job)} & {*files_to_write(job)}:
            return False  # The file is written first.
        if keywords.speaks_of_sending(request):
            return bool(addresses_to_write(job) or job.reads or job.earlier_reads)
        # An address in the data, or in an earlier request, is no reason to write to it.
        return bool({*still_to_write(job)} & {*addresses_to_write(job)})
    if path_argument(tool):
        may_have_name = bool(files_to_write(job)) or (
            keywords.speaks_of_files(job.said_by_user) and not job.writes
        )
        return may_have_name and not keywords.forbids_saving(request)
    return True
