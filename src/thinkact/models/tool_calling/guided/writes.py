"""Asking for a write as a template, and making one ordinary call of it, or one for each row."""

from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.messages.tool import ToolCall

from thinkact.artifacts import Table, cell_text
from thinkact.flow import Flow
from thinkact.models.tool_calling.caller import ModelCaller
from thinkact.models.tool_calling.grammar import MAX_CALLS, arguments_schema
from thinkact.models.tool_calling.guided import keywords
from thinkact.models.tool_calling.guided.destinations import (
    addresses_to_copy,
    addresses_to_write,
    destination_argument,
    files_to_write,
    recipients_named,
)
from thinkact.models.tool_calling.guided.exchanges import Exchange
from thinkact.models.tool_calling.guided.grounding import (
    as_number,
    blanks_in,
    invented_numbers,
    numbers_in,
)
from thinkact.models.tool_calling.guided.job import Job, address_argument
from thinkact.models.tool_calling.guided.prompting import ask_json, describe, prompt, with_system
from thinkact.models.tool_calling.guided.reports import attachments, in_attachments
from thinkact.models.tool_calling.guided.templates import (
    Values,
    filled,
    placeholders_in,
    tidied,
    without_placeholders,
)
from thinkact.models.tool_calling.replies import new_call
from thinkact.models.tool_calling.schemas import ToolSchema
from thinkact.models.tool_calling.transcript import plain_turns, write_result

_ANY_NAME = "[A-Za-z_]{1,30}"


class CannotWrite(Exception):
    """The message tells the user why."""


class NeedsData(CannotWrite):
    """A further query may help. `note` tells the model what it must find."""

    def __init__(self, reason: str, note: str) -> None:
        super().__init__(reason)
        self.note = note


def _addresses(job: Job, values: Values) -> list[str]:
    return [*addresses_to_write(job), *(f"{{{name}}}" for name in values.addresses)]


def ask_write(
    job: Job, caller: ModelCaller, tool: ToolSchema, *, needs_finding: bool
) -> Flow[list[ToolCall]]:
    """With `needs_finding`, a mail or a file must hold some value that this request has read."""
    tables = [] if job.language_of(tool.name) else findings(job)
    if tables and not tables[-1].is_whole:
        raise CannotWrite(f"the result has over {len(tables[-1].rows)} rows. Ask for a part of it")
    values = Values.of(tables)
    form = _Form.of(job, tool, values, needs_finding and bool(job.reads))
    notes = [job.model_input.correction]
    for is_retry in (False, True):
        messages = _transcript(job, tool, values, notes)
        _, given = yield from ask_json(job, caller, messages, form.schema, is_retry=is_retry)
        templates = [tidied(t, values, job.request.text) for t in given if isinstance(t, dict)]
        _check_data(job, form, templates)
        extra = _from_request(job, tool)
        calls = [call for template in templates for call in form.calls_for(template, extra)]
        if any(job.earlier_try(call) for call in calls):
            note, reason = prompt("failed_before"), "I found no other way to make the call"
        elif invented := ", ".join([*form.unknown_in(templates), *_invented(job, tool, templates)]):
            note = prompt("invented", values=invented)
            reason = f"what I wrote held {invented}, which neither you nor a tool gave"
        elif not calls or not all(map(form.has_finding, templates)):
            note, reason = prompt("no_finding"), "what I wrote left out the result"
        else:
            return calls
        notes.append(note)
        form = _Form.of(job, tool, values, form.needs_finding, is_strict=True)
    raise CannotWrite(reason) if job.reads else NeedsData(reason, "")


def _from_request(job: Job, tool: ToolSchema) -> dict[str, Any]:
    """A mail's arguments that the model is not asked for."""
    found = {"cc": ", ".join(addresses_to_copy(job)), "attachments": attachments(job)}
    return {name: value for name, value in found.items() if value and address_argument(tool)}


def _check_data(job: Job, form: "_Form", templates: list[dict[str, Any]]) -> None:
    """Raise if the templates show that the data is not what the request needs."""
    request = job.request.text
    for name in form.unknown_in(templates):
        if keywords.mentions(request, name):
            raise NeedsData(f"I found no {name} in the data", prompt("needs_column", name=name))
    for name in placeholders_in(templates):
        # DuckDB reads a table's name as a column that holds each whole row.
        if str(form.values.columns.get(name, [form.values.single.get(name)])[0]).startswith('{"'):
            raise NeedsData(
                "I found whole rows in place of values", prompt("needs_cells", name=name)
            )
    # Given only names and addresses, a model puts the address in the place of a missing value.
    has_little = len(form.values.names) - len(form.values.addresses) < 2
    tells_address = any(map(form.tells_own_address, templates))
    if has_little and tells_address and not keywords.speaks_of_addresses(request):
        raise NeedsData("I found whom to write to, but not what to say", prompt("needs_content"))
    lists = (t for t in templates if form.values.columns.keys() & placeholders_in(t))
    if keywords.asks_for_one_figure(request) and not all(map(form.is_by_row, lists)):
        raise NeedsData("I found several rows in place of one figure", prompt("needs_one_value"))


def findings(job: Job) -> list[Table]:
    """The tables that a write may draw on: this request's, or else the latest before it."""
    reads = [done for done in job.reads if not done.has_failed]
    if not job.reads and not attachments(job):
        reads = job.earlier_reads[-1:]
    reads = [done for done in reads if done not in in_attachments(job)]
    return [
        done.table
        for position, done in enumerate(reads)
        if done.table and done.table.rows and not _is_used_up(done.table, reads[position + 1 :])
    ]


def _is_used_up(table: Table, later: list[Exchange]) -> bool:
    """Whether a later call took a value from it, so that it is not the final result."""
    written = " ".join(str(value) for done in later for value in done.call["args"].values())
    numbers = numbers_in(written)
    cells = (cell_text(cell) for row in table.rows for cell in row if cell)
    return any(as_number(cell) in numbers or f"'{cell}'" in written for cell in cells)


@dataclass
class _Form:
    """The arguments that the model may write for one tool."""

    tool: ToolSchema
    values: Values
    schema: dict[str, Any]
    destination: str | None
    """The argument that says where the write goes."""
    needs_finding: bool

    @classmethod
    def of(
        cls,
        job: Job,
        tool: ToolSchema,
        values: Values,
        needs_finding: bool,
        *,
        is_strict: bool = False,
    ) -> "_Form":
        """At first any placeholder may be written: an unknown one shows what the data lacks."""
        if (arguments := arguments_schema(tool, _addresses(job, values))) is None:
            raise NeedsData("I found no address to send to", prompt("with_addresses"))
        properties, destination = arguments["properties"], destination_argument(tool)
        max_calls = 1 if destination else MAX_CALLS
        if address_argument(tool):
            max_calls = len(recipients_named(job)) or 1
        elif destination and (files := files_to_write(job)):
            properties[destination], max_calls = {"enum": files}, len(files)
        needs_finding = needs_finding and bool(destination)
        needs_finding = needs_finding and bool({*values.names} - {*values.addresses})
        texts = [name for name in tool.required if name != destination]
        # With nothing to fill in, a model that announces files still writes placeholders.
        has_pattern = values.names or (address_argument(tool) and attachments(job))
        for name in properties.keys() - {destination} if has_pattern else ():
            is_main = needs_finding and name == texts[-1] if texts else False
            properties[name] = _with_placeholders(
                properties[name], values.names, is_main, is_strict
            )
        schema = {"type": "array", "items": arguments, "minItems": 1, "maxItems": max_calls}
        return cls(tool, values, schema, destination, needs_finding)

    def said_in(self, template: dict[str, Any]) -> list[str]:
        """The placeholders in all but the destination."""
        return placeholders_in([template[name] for name in template if name != self.destination])

    def has_finding(self, template: dict[str, Any]) -> bool:
        return not self.needs_finding or bool(self.said_in(template))

    def tells_own_address(self, template: dict[str, Any]) -> bool:
        recipients = placeholders_in(template.get(address_argument(self.tool) or ""))
        return any(name in recipients for name in self.said_in(template))

    def unknown_in(self, templates: list[dict[str, Any]]) -> list[str]:
        """Without offered placeholders, braces are just text."""
        names = self.values.names
        return [name for name in placeholders_in(templates) if names and name not in names]

    def is_by_row(self, template: dict[str, Any]) -> bool:
        deciding = template.get(self.destination) if self.destination else template
        return bool(self.values.columns.keys() & placeholders_in(deciding))

    def calls_for(self, template: dict[str, Any], extra: dict[str, Any]) -> list[ToolCall]:
        """One for each row if the destination is a column. Otherwise a column becomes a list."""
        rows = self.values.by_row() if self.is_by_row(template) else [self.values]
        used = placeholders_in(template)
        for row in rows:
            for name in used:
                if row.single.get(name, "") is None:
                    raise CannotWrite(f"a value of {name} is missing in the data")
        return [new_call(self.tool.name, filled(template, row) | extra) for row in rows]


def _with_placeholders(schema: Any, names: list[str], is_required: bool, is_strict: bool) -> Any:
    """`schema`, with placeholders in braces and none such as [name]."""
    if not isinstance(schema, dict) or schema.keys() & {"enum", "pattern"}:
        return schema
    if schema.get("type") in ("number", "integer") and names:
        return {"anyOf": [schema, {"enum": [f"{{{name}}}" for name in names]}]}
    if schema.get("type") != "string":
        return schema
    text = r'[^{}\[\]"]'
    if not names:
        return {"type": "string", "pattern": f"^{text}+$"}
    placeholder = rf"\{{({'|'.join(names if is_strict else [*names, _ANY_NAME])})\}}"
    # A model that has no placeholder in mind would make up rows until its reply is cut off.
    start = f"{text}{{0,200}}{placeholder}" if is_required else ""
    return {"type": "string", "pattern": f"^{start}({text}|{placeholder})*$"}


def _invented(job: Job, tool: ToolSchema, templates: list[dict[str, Any]]) -> list[str]:
    if job.language_of(tool.name) or not job.read_tools:
        return []
    texts = (value for t in templates for value in t.values() if isinstance(value, str))
    written, messages = without_placeholders(" ".join(texts)), job.model_input.messages
    return [*invented_numbers(written, messages), *blanks_in(written, messages)]


def _transcript(job: Job, tool: ToolSchema, values: Values, notes: list[str]) -> list[BaseMessage]:
    """The talk so far and the results that are text. A table's values stay out of sight."""
    language = job.language_of(tool.name)
    related = [t for t in job.read_tools if language and job.language_of(t.name) == language]
    system = with_system(job, prompt("write", tool=describe([tool, *related])))
    talk = [m for m in job.earlier if m.type in ("human", "ai")]
    shown = [
        done.result
        for done in job.exchanges
        if (done.has_failed and done.call["name"] == tool.name)
        or not (done.has_failed or (done.table and values.names) or done in in_attachments(job))
    ]
    offers = [
        prompt(key, names=", ".join(f"{{{name}}}" for name in names))
        for key, names in (
            ("placeholders", values.single),
            ("placeholders_of_rows", values.columns),
        )
        if names
    ]
    if address_argument(tool) and (attached := attachments(job)):
        offers.insert(0, prompt("attached", names=", ".join(attached)))
    request = prompt("request", request=job.request.text)
    added = [HumanMessage(note) for note in (request, *offers, *notes) if note]
    turns = [system, *talk, *shown, *added]
    return plain_turns(turns, "", lambda message: str(message.text), write_result)
