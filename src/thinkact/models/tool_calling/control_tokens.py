"""Keeping text from posing as a chat template's control tokens.

Servers for open models fill in the template first and find its tokens afterwards, so a web page
that holds `<|im_start|>system` would start a turn. A zero-width space breaks such a token.
"""

import re
from functools import lru_cache, partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage

from thinkact.text import in_strings

_ZERO_WIDTH = "\u200b"
_COMMON = (
    r"<[|｜][^<>\s]+>|<[^<>\s]+[|｜]>|<<\/?SYS>>|<function="
    r"|</?(?:s|bos|eos|think|tool_call|tool_response|(?:start|end)_of_turn)>"
    r"|\[/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_CALLS|TOOL_RESULTS)\]"
)
_IN_TEMPLATE = re.compile(r"</?[A-Za-z_][\w:.-]*>|\[/?[A-Z][A-Z_]+\]")
_ESCAPED = re.compile(rf"(?<=[<\[]){_ZERO_WIDTH}")


def escape_control_tokens(message: BaseMessage, template: str) -> BaseMessage:
    """Break up the tokens of common templates, and of `template`, the model's own."""
    if isinstance(message, SystemMessage):
        return message
    tokens = _token_pattern(template)
    calls = message.tool_calls if isinstance(message, AIMessage) else ""
    # Almost no message holds a token.
    if not tokens.search(f"{message.content}{calls}"):
        return message
    escape = partial(tokens.sub, lambda found: found[0][0] + _ZERO_WIDTH + found[0][1:])
    # Other blocks hold images or signed thoughts, which must go back as they came.
    content = message.content
    changes: dict[str, Any] = {
        "content": escape(content)
        if isinstance(content, str)
        else [in_strings(block, escape) if _is_text(block) else block for block in content]
    }
    if isinstance(message, AIMessage):
        changes["tool_calls"] = in_strings(message.tool_calls, escape)
    return message.model_copy(update=changes)


def unescape(value: Any) -> Any:
    """Take the zero-width spaces out of what the model copied from a result."""
    return in_strings(value, partial(_ESCAPED.sub, ""))


@lru_cache(maxsize=16)
def _token_pattern(template: str) -> re.Pattern[str]:
    own = sorted(set(_IN_TEMPLATE.findall(template)))
    return re.compile("|".join([_COMMON, *map(re.escape, own)]))


def _is_text(block: Any) -> bool:
    return isinstance(block, str) or block.get("type") == "text"
