"""Rendering the templates, with filters that keep text from being taken for HTML."""

import base64
import hashlib
import json
import re
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from langchain_core.messages import BaseMessage, ToolCall, ToolMessage, get_notification_metadata
from markdown_it import MarkdownIt
from markupsafe import Markup

from thinkact.artifacts import Table, cell_text
from thinkact.attachments import attachments_in
from thinkact.incremental import shared_start
from thinkact.journal.saver import Journal
from thinkact.metadata import EDITED_ARGUMENTS, NOTE_AFTER, NOTE_BEFORE, SUBAGENT, stop_reason_of
from thinkact.provenance.source import grouped
from thinkact.runs.history import history_json
from thinkact.runs.result import Result
from thinkact.runs.traces import model_calls, prompts_of
from thinkact.runs.unreported_calls import InnerCalls, unreported_calls
from thinkact.text import counted, printable, shorten
from thinkact.tool_calls.decisions import CHOICES
from thinkact.tool_calls.declaration import RUN_PYTHON
from thinkact.tool_calls.format_1 import upgraded
from thinkact.tool_calls.outcomes import outcome_of, results_in
from thinkact.tool_calls.outputs import outputs_of
from thinkact.trace.labels import duration, facts
from thinkact.trace.spans import Span
from thinkact.views import charts
from thinkact.views.batch import split_waiting
from thinkact.views.outputs import Links, listings_of, picture_type
from thinkact.views.wording import for_page, stop_reason_text

_MAX_ROWS = 50
_MAX_CELL_CHARS = 200
_MAX_LONE_ROW_CELL_CHARS = 4000

# No raw HTML and no images: an image's address could carry the thread's data away.
_markdown = (
    MarkdownIt("commonmark", {"html": False, "breaks": True}).enable("table").disable("image")
)


def _markdown_html(text: str) -> Markup:
    tokens = _markdown.parse(printable(text))
    for token in (token for block in tokens for token in (block, *(block.children or ()))):
        if token.type == "link_open":
            token.attrs.update(rel="noopener noreferrer nofollow", title=token.attrs["href"])
        # A cell's alignment is an inline style, which the content security policy forbids.
        token.attrs.pop("style", None)
    return Markup(_markdown.renderer.render(tokens, _markdown.options, {}))


def _ago(moment: str) -> str:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds()
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= size:
            return f"{counted(int(seconds // size), unit)} ago"
    return "just now"


def thread_url(thread: str) -> str:
    return "/threads/" + quote(thread, safe="", errors="replace")


def _is_lines(value: Any) -> bool:
    """Whether it is a list of texts that can be written one to a line, and read back the same."""
    if not (isinstance(value, list) and value and all(isinstance(item, str) for item in value)):
        return False
    return value == [line.strip() for line in printable("\n".join(value)).splitlines() if line]


def _is_flat_list(value: Any) -> bool:
    """Whether it reads well on one line."""
    are_numbers = isinstance(value, list) and all(isinstance(item, int | float) for item in value)
    return are_numbers or _is_lines(value)


def _is_reviewers_answer(result: ToolMessage) -> bool:
    """`HumanInTheLoopMiddleware` lets a person give a call's result, and does not run the tool."""
    match get_notification_metadata(result):
        case {"source": "hitl_interrupt_decision", "data": {"decision": "respond"}}:
            return True
    return False


def _pretty(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, indent=2, default=str)


def _is_plain(value: Any) -> bool:
    """Whether it is a text that a page shows exactly as it is."""
    return isinstance(value, str) and printable(value) == value


def _editable(value: Any) -> str:
    return "\n".join(value) if _is_lines(value) else _pretty(value)


def _table(message: ToolMessage) -> dict[str, Any] | None:
    """A result's first rows as text, and what to say below them. None if it has no rows."""
    result = upgraded(message)
    table = Table.of(result)
    if not (table and table.rows):
        return None
    max_chars = _MAX_CELL_CHARS if len(table.rows) > 1 else _MAX_LONE_ROW_CELL_CHARS
    rows = [
        ["NULL" if cell is None else shorten(cell_text(cell), max_chars) for cell in row]
        for row in table.rows[:_MAX_ROWS]
    ]
    total = table.total_rows or len(table.rows)
    size = counted(total, "row")
    if len(rows) < total:
        size = f"The first {len(rows)} of {'' if table.is_whole else 'at least '}{size}"
    proposal = table.better_query and f"Proposed instead: {table.better_query}"
    notes = [size, NOTE_BEFORE.get(result), proposal, NOTE_AFTER.get(result)]
    return {"columns": table.columns, "rows": rows, "notes": [note for note in notes if note]}


def _result_text(result: ToolMessage) -> str:
    text = str(result.text)
    if EDITED_ARGUMENTS.get(result) is not None:  # The call shows its edit, as the note does.
        text = text.removeprefix(NOTE_BEFORE.get(result) or "")
    if outcome_of(result) == "rejected":  # LangChain's review says so of an approver too.
        text = re.sub("^User rejected", "A reviewer rejected", text)
    for note in outputs_of(result).notes:  # They are listed below it.
        text = text.replace(f"\n{note}", "")
    return for_page(text, is_from_tool=True) if result.status == "error" else text


def _finalize(value: Any) -> Any:
    """Spell out the characters that hide or reorder text."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_templates = Environment(
    loader=PackageLoader("thinkact.views"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_finalize,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    ago=_ago,
    attachments=attachments_in,
    counted=counted,
    duration=duration,
    editable=_editable,
    json=json.dumps,
    facts=facts,
    for_page=for_page,
    grouped=grouped,
    markdown=_markdown_html,
    thread_url=thread_url,
    picture_type=picture_type,
    pretty=_pretty,
    report=SUBAGENT.get,
    result_text=_result_text,
    stop_reason_text=stop_reason_text,
    table=_table,
    thousands="{:,}".format,
)
_templates.tests.update(
    lines=_is_lines, flat_list=_is_flat_list, plain=_is_plain, reviewers_answer=_is_reviewers_answer
)
_templates.globals.update(
    CHOICES=CHOICES, RUN_PYTHON=RUN_PYTHON, charts=charts, split_waiting=split_waiting
)


def render(template: str, /, **values: Any) -> str:
    return _templates.get_template(f"{template}.html").render(values)


def transcript(
    messages: list[BaseMessage], links: Links | None = None, unreported: InnerCalls | None = None
) -> list[dict[str, Any]]:
    """Messages as the templates take them: their JSON, the "source" itself, and its "outputs"."""
    listings, history = listings_of(messages, links or Links()), history_json(messages)
    edits = {result.tool_call_id: EDITED_ARGUMENTS.get(result) for result in results_in(messages)}
    for data, message in zip(history, messages, strict=True):
        for call, proposed in zip(
            data.get("calls", ()), getattr(message, "tool_calls", ()), strict=True
        ):
            recorded = (unreported or {}).get(call["call_id"], [])
            call |= _as_it_ran(proposed, edits.get(call["call_id"]), recorded)
        reason = stop_reason_of(message)
        data["stop_reason"] = None if reason == "answered" else reason
    parts = zip(history, messages, listings, strict=True)
    return [{**data, "source": message, "outputs": listing} for data, message, listing in parts]


def _as_it_ran(
    proposed: ToolCall, edited: dict[str, Any] | None, recorded: list[dict[str, Any]]
) -> dict[str, Any]:
    """What a call's result, or the ledger if it has none yet, adds to what the model proposed."""
    own = next((call for call in recorded if call["call_id"] == proposed["id"]), {})
    edited = own["arguments"] if own.get("edited") else edited
    return {
        "arguments": proposed["args"] if edited is None else edited,
        "proposed": proposed["args"],
        "edited": edited is not None,
        "unreported_status": own["status"] if own.get("has_begun") else None,
        "unreported": [call for call in recorded if call is not own],
    }


def trace_html(journal: Journal, thread: str, result: Result, runs: list[Span]) -> str:
    """Render a trace as one HTML file, which loads nothing and runs no script."""
    prompts = []
    previous: dict[str, Any] = {"messages": [], "options": {}}
    for span, prompt in prompts_of(journal, thread, model_calls(runs)):
        # Each prompt in full would make the file grow with the square of the thread.
        shared = shared_start(previous["messages"], prompt["messages"])
        options = {} if prompt["options"] == previous["options"] else prompt["options"]
        changes = {**prompt, "messages": prompt["messages"][shared:], "options": options}
        prompts.append((span, shared, changes))
        previous = prompt
    unreported = unreported_calls(journal, thread, result.messages)
    static = files("thinkact.views") / "static"
    style = "".join((static / name).read_text("utf-8") for name in ("base.css", "thread.css"))
    return render(
        "export",
        thread=thread,
        result=result,
        messages=transcript(result.messages, unreported=unreported),
        runs=runs,
        prompts=prompts,
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )
