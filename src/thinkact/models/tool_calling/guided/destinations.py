"""Where a write goes: the addresses and file names that a request gives."""

import re
from typing import Any

from langchain_core.messages import HumanMessage

from thinkact.models.tool_calling.addresses import given_addresses
from thinkact.models.tool_calling.guided import file_keywords, keywords
from thinkact.models.tool_calling.guided.exchanges import Exchange, exchanges_in
from thinkact.models.tool_calling.guided.job import Job, address_argument
from thinkact.models.tool_calling.guided.memories import unrelated_addresses
from thinkact.models.tool_calling.schemas import ToolSchema

_PATH_ARGUMENT = re.compile(r"(?i)file_?(path|name)?|path|folder")


def path_argument(tool: ToolSchema) -> str | None:
    return next(filter(_PATH_ARGUMENT.fullmatch, tool.properties), None)


def destination_argument(tool: ToolSchema) -> str | None:
    return address_argument(tool) or path_argument(tool)


def text_files_named(job: Job) -> list[str]:
    """The request's files, but for spreadsheets and charts to make and files only to attach."""
    request = job.request.text
    made = [f.name for f in file_keywords.files_to_make(request) if job.saving_tool(f.content)]
    is_only_sent = job.fills_in("attachments") and not keywords.speaks_of_saving(request)
    attached = file_keywords.files_to_attach(request) if is_only_sent else []
    named = dict.fromkeys(keywords.FILE_NAME.findall(request))
    return [name for name in named if name not in (*made, *attached)]


def addresses_to_copy(job: Job) -> list[str]:
    copied = given_addresses([HumanMessage(keywords.copied_in(job.request.text))])
    # "Send a copy to" the only address names the recipient.
    has_others = {*given_addresses([job.request])} - {*copied}
    is_copy = has_others or keywords.says_cc(job.request.text)
    return copied if is_copy and job.fills_in("cc") else []


def recipients_named(job: Job) -> list[str]:
    copied = addresses_to_copy(job)
    return [address for address in given_addresses([job.request]) if address not in copied]


def addresses_to_write(job: Job) -> list[str]:
    """Those given in words and not yet written to. One in a table travels by its placeholder."""
    tabular = {id(done.result) for done in exchanges_in(job.model_input.messages) if done.table}
    given = given_addresses([m for m in job.model_input.messages if id(m) not in tabular])
    left_out = {*addresses_to_copy(job), *unrelated_addresses(job)}
    return _unused([address for address in given if address not in left_out], job, job.writes)


def files_to_write(job: Job) -> list[str]:
    """Those that the request names, but for the ones that were read if there are others."""
    named = text_files_named(job)
    return _unused(_unused(named, job, _good_reads(job)) or named, job, job.writes)


def still_to_write(job: Job) -> list[str]:
    """What the request names, and no call has been made with."""
    named: list[str] = []
    for tool in job.write_tools:
        if address_argument(tool) and not keywords.forbids_sending(job.request.text):
            named += recipients_named(job)
        elif path_argument(tool) and not keywords.forbids_saving(job.request.text):
            named += text_files_named(job)
    return _unused(list(dict.fromkeys(named)), job, [*_good_reads(job), *job.writes])


def asks_for_a_write(job: Job) -> bool:
    """Whether the request names where something is to go, or has its addresses in the data."""
    can_send = any(map(address_argument, job.write_tools))
    is_unsent = can_send and not job.writes and keywords.speaks_of_sending(job.request.text)
    return is_unsent or bool(still_to_write(job))


def _good_reads(job: Job) -> list[Exchange]:
    return [done for done in job.reads if not done.has_failed]


def _unused(names: list[str], job: Job, exchanges: list[Exchange]) -> list[str]:
    used = [value for done in exchanges for value in done.call["args"].values()]
    inner = (call for done in exchanges for call in job.writes_in_program(done))
    used += (
        part for call in inner for value in call["arguments"].values() for part in _parts(value)
    )
    return [name for name in names if name not in used]


def _parts(value: Any) -> list[Any]:
    """A program may put several addresses in one argument."""
    return value if isinstance(value, list) else re.split(r"\s*[,;]\s*", str(value))
