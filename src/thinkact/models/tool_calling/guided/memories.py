"""Memories in the guided loop. The program makes the call that "remember that ..." asks for.

A small model would reword the fact, look for it in the tables, or only say that it will remember.
"""

import json
import re
from dataclasses import replace

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.messages.tool import ToolCall

from thinkact.context import current_context
from thinkact.models.tool_calling.addresses import given_addresses
from thinkact.models.tool_calling.guided import keywords
from thinkact.models.tool_calling.guided.exchanges import Exchange
from thinkact.models.tool_calling.guided.job import Job
from thinkact.models.tool_calling.replies import ModelInput, new_call
from thinkact.prompts import load_prompts
from thinkact.words import index_terms, key_terms

_MAX_RELATED = 3
_SAYS_NO_TOPIC = "mail email send address отправь письмо адрес 发邮件 地址"
_POLITE = r"(?:(?:please|and|also|now|ok|okay|пожалуйста|и|ещё|еще),? |请你?)*"
_LATER = r"(?: (?:for (?:later|next time|(?:the )?future(?: reference)?)|from now on|на будущее))?"
_REMEMBER = re.compile(
    rf"{_POLITE}(?:(?:remember|(?:keep|bear) in mind|запомни(?:те)?)(?: this)?{_LATER}"
    # "Remember to mail Ann" asks for a mail.
    r"(?:,? that\b:?|,? что\b|[:,]| to(?= always| never)|(?= (?!to\b|that\b|this\b|it\b|это\b)))"
    r"|for future reference[,:]|记住[：:，,]?)\s*(?P<text>\S.*)",
    re.I | re.S,
)
_REMEMBER_AFTER = re.compile(
    rf"(?P<text>.+?[.!。！])\s*{_POLITE}(?:remember (?:that|this|it)|запомни(?:те)?(?: это)?"
    rf"|记住(?:这一?点)?){_LATER}(?:,? please)?[.!。！]?",
    re.I | re.S,
)
_FORGET = re.compile(
    rf"{_POLITE}(?:(?:forget|забудь(?:те)?)\b|忘[记掉])[,:：，]?\s*"
    r"(?:(?:what I (?:said|told you)|the (?:memory|note|rule)|that|about|что|про|о)\b[,:]?\s*)*"
    r"(?P<text>\S.*)",
    re.I | re.S,
)
_SPEAKS_OF_MEMORY = (
    r"\b(?:remember|memor(?:y|ies|i[sz]e)|forget|in mind|from now on|in (?:the )?future"
    r"|запомн|забуд|впредь|merke?\b|vergiss|retiens|oublie|recuerda|olvida)"
    r"|记住|忘[记掉]|以后"
)
_NEXT_PART = re.compile(r"(?<=[.!])\s+|(?<=[。！])|\n|, and (?:then )?")
_ORDER = (
    rf"^(?:(?:now|then|please|теперь|затем),? |现在|请)*(?:(?:{keywords.SEND}|{keywords.SAVE})"
    r"|(?:tell me|show|list|give me|find|count|покажи|скажи|посчитай)\b)|^[^.!。！\n]*[?？]"
)


def memory_call(job: Job) -> ToolCall | None:
    """The call that the request spells out, if it is still to be made."""
    call, _ = _split(job)
    return None if call is None or _made(job, call) else call


def is_only_about_memory(job: Job) -> bool:
    call, rest = _split(job)
    return bool(call) and not rest


def remaining_input(job: Job) -> ModelInput:
    """What is left for the model. It is offered the memory's tools only if they may be wanted."""
    model_input, (call, rest) = job.model_input, _split(job)
    hidden = _tool_names(job).values()
    if not hidden or (not call and keywords.has(_SPEAKS_OF_MEMORY, job.request.text)):
        return model_input
    if call and rest and (done := _made(job, call)):
        model_input = replace(model_input, messages=_as_two_requests(job, done, rest))
    schemas = {name: tool for name, tool in model_input.schemas.items() if name not in hidden}
    tools = [tool for tool in model_input.tools if getattr(tool, "name", "") not in hidden]
    return replace(model_input, schemas=schemas, tools=tools)


def unrelated_addresses(job: Job) -> set[str]:
    """Those that only memories give which share no word with the request, so are not meant."""
    if not (memories := current_context().memories):
        return set()
    others: list[BaseMessage] = [m for m in job.model_input.messages if m.type != "system"]
    others += map(SystemMessage, _related(job))
    return {*given_addresses([*map(SystemMessage, memories)])} - {*given_addresses(others)}


def with_related(job: Job, question: str) -> str:
    """The question after the memories that bear on it: a small model heeds the end."""
    # Shown an address, the model looks for it in the tables.
    related = [text for text in _related(job) if "@" not in text][-_MAX_RELATED:]
    quoted = (json.dumps(text, ensure_ascii=False) for text in related)
    return "\n".join(
        [*(load_prompts("memory")["related"].format(text=t) for t in quoted), question]
    )


def _related(job: Job) -> list[str]:
    """The memories that share a word with the request, other than one such as "mail"."""
    if not (memories := current_context().memories):
        return []
    asked = set(key_terms(job.request.text)) - set(key_terms(_SAYS_NO_TOPIC))
    return [text for text in memories if not asked.isdisjoint(index_terms(text))]


def _tool_names(job: Job) -> dict[str, str]:
    """By what each does: remember or forget."""
    tools = (job.tool_named(tool.name) for tool in job.model_input.callable)
    marked = ((tool, getattr(tool, "metadata", None) or {}) for tool in tools)
    return {details["memory"]: tool.name for tool, details in marked if "memory" in details}


def _split(job: Job) -> tuple[ToolCall | None, str]:
    """The call that the request begins with, and any further request after it."""
    if not (names := _tool_names(job)):
        return None, ""
    request = job.request.text.strip()
    remembers = _REMEMBER.fullmatch(request) or _REMEMBER_AFTER.fullmatch(request)
    action, found = ("remember", remembers) if remembers else ("forget", _FORGET.fullmatch(request))
    if not found or action not in names:
        return None, ""
    text, rest = found["text"], ""
    for gap in _NEXT_PART.finditer(text):
        if keywords.has(_ORDER, text[gap.end() : gap.end() + 500]):
            text, rest = text[: gap.start()], text[gap.end() :]
            break
    if action == "forget":
        text = _memory_named(text)
    if not key_terms(text) or text.endswith(("?", "？")):
        return None, ""
    return new_call(names[action], {"text": text}), rest


def _memory_named(words: str) -> str:
    """The one memory that has all these words. "Forget it" and the like name none."""
    terms = set(key_terms(words))
    found = [text for text in current_context().memories if terms.issubset(index_terms(text))]
    return found[0] if terms and len(found) == 1 else ""


def _made(job: Job, call: ToolCall) -> Exchange | None:
    """By the tool alone, since a person may have edited the text."""
    return next((done for done in job.exchanges if done.call["name"] == call["name"]), None)


def _as_two_requests(job: Job, done: Exchange, rest: str) -> list[BaseMessage]:
    """The thread as if the user had sent the further request after the memory was dealt with."""
    first = HumanMessage(job.request.text.strip().removesuffix(rest).strip())
    second = job.request.model_copy(update={"content": rest})
    after = next(n for n, message in enumerate(job.since) if message is done.result) + 1
    return [*job.earlier, first, AIMessage(done.result.text), second, *job.since[after:]]
