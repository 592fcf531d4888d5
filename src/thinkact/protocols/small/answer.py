"""Asking for the answer apart, in plain words and without tools."""

import re

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from thinkact.flow import Flow
from thinkact.protocols.addresses import given_addresses
from thinkact.protocols.asking import Asker
from thinkact.protocols.small.grounding import invented_numbers
from thinkact.protocols.small.work import OUTLINE, PLAN, Work
from thinkact.protocols.step import NO_TABLE, ONE_ROW, ROWS_HEAD, Visible, check_answer, rewritten
from thinkact.protocols.transcript import plain_turns

_REPORT = "Using these results, reply to me in plain words."
_OWN_UP = "That failed, so there is no result. Tell me in one sentence what went wrong."
_NOTHING = "Tell me in one sentence that no such record was found."
_FROM_MEMORY = "\n\n(This is not from your data, which has no table {}.)"
_UNFOUNDED = "\n\n(No result holds {}. Do not rely on that.)"
_UNCHANGED = "\n\n(Nothing was sent or changed.)"
_NO_TABLE = re.compile(rf"Error: {NO_TABLE} (\S+)\. ")
# It sometimes says that it cannot do what has just been done. The results then speak instead.
_DENIAL = re.compile(r"\s*((I'm |I am )?sorry|as an AI)", re.IGNORECASE)
_LIST_STARTS = [f"\n{each}" for each in ("1.", "- ", "* ", "|")]


def ask_answer(work: Work, asker: Asker) -> Flow[AIMessage]:
    step, rows = work.step, _rows(work)
    calls = {c["id"]: c for each in step.messages for c in getattr(each, "tool_calls", ())}
    has_worked = any(each.status != "error" for each in work.last_results)

    def write_finding(result: ToolMessage) -> str:
        arguments = calls.get(result.tool_call_id, {"args": {}})["args"]
        return f"{result.name}({', '.join(map(str, arguments.values()))}) gave:\n{result.text}"

    def visible(so_far: str) -> Visible:
        is_held = has_worked and (len(so_far) < len("I am sorry") or _DENIAL.match(so_far))
        return Visible(answer="" if is_held else so_far)

    missing = _missing_table(work)
    shown = [*work.earlier, work.request] if missing else _laid_out(work)
    messages = [*shown, *step.corrected[len(step.messages) :]]
    turns = plain_turns(messages, "", lambda m: "" if m.tool_calls else m.text, write_finding)
    options = {"stop": _LIST_STARTS, **step.options} if rows else step.options
    reply = yield from asker.ask(turns, visible, **options)
    answer = reply.text.strip()
    if has_worked and _DENIAL.match(answer):
        return rewritten(reply, answer="\n".join(each.text for each in work.last_results))
    check_answer(reply, answer)
    has_queried = any(work.is_query(e.name) and e.status != "error" for e in work.results)
    unfounded = invented_numbers(answer, step.messages) if has_queried else []
    # Retelling a table takes long, and the model drops and reorders rows.
    if rows and not _is_drawn_from(rows, answer):
        answer += f"\n\n```\n{rows}\n```"
    answer += _UNFOUNDED.format(" or ".join(unfounded)) * bool(unfounded)
    answer += _FROM_MEMORY.format(missing) * bool(missing)
    return rewritten(reply, answer=answer + _UNCHANGED * _may_claim_a_write(work))


def _is_drawn_from(rows: str, answer: str) -> bool:
    """A whole sentence that names a value, and not the start of a list or the promise of one."""
    cells = (cell for line in rows.splitlines()[2:] for cell in line.split(" | "))
    return answer.endswith((".", "。")) and any(each in answer for each in cells if each)


def _may_claim_a_write(work: Work) -> bool:
    """Asked to send something, it says that it has, also when it made no such call."""
    can_write = any(work.writes(each.name) for each in work.step.callable)
    names_an_address = can_write and bool(given_addresses([work.request]))
    is_asked = any(map(work.writes, work.held_back)) or names_an_address
    return is_asked and all(work.only_reads(each.name) for each in work.results)


def _missing_table(work: Work) -> str:
    """If a plain question was only ever put to tables that do not exist: one of them."""
    found = [_NO_TABLE.match(each.text) for each in work.results]
    has_more_to_do = any(each.additional_kwargs.keys() & {OUTLINE, PLAN} for each in work.steps)
    return found[0][1] if found and found[0] and all(found) and not has_more_to_do else ""


def _laid_out(work: Work) -> list[BaseMessage]:
    if not work.since or not isinstance(work.since[-1], ToolMessage):
        return work.step.messages
    if all(each.status == "error" for each in work.last_results):
        return [*work.step.messages, HumanMessage(_OWN_UP)]
    if work.found_nothing:
        return [*work.step.messages, HumanMessage(_NOTHING)]
    # It dwells on errors, also on those that were mended.
    found = [each for each in work.results if each.status != "error" or each in work.last_results]
    if all(work.only_reads(e.name) and not work.is_query(e.name) for e in found):
        # After a long text it heeds what comes last. After a query it would discuss the query.
        return [*work.earlier, *found, work.request]
    return [*work.earlier, work.request, *found, HumanMessage(_REPORT)]


def _rows(work: Work) -> str:
    """The last result, if it is a query's and has several rows."""
    if len(last := work.last_results) != 1 or not work.is_query(last[0].name):
        return ""
    text = str(last[0].text)
    return text if re.match(f"{ROWS_HEAD}\n", text) and not text.startswith(ONE_ROW) else ""
