"""Refusing what a read-only transaction of MySQL or MariaDB would still allow.

Such a transaction keeps the tables as they are. It does not keep a statement from writing a file,
taking a lock, changing a setting or ending the transaction.
"""

import re
from itertools import pairwise

from thinkact.prompts import load_prompts
from thinkact.tools.sql.catalog import QueryFailed

PROMPTS = load_prompts("sql")
# As the server divides a statement in the mode ANSI_QUOTES. sqlglot's rules for comments differ,
# and what only we take for a comment would run unchecked.
_TOKEN = re.compile(
    r"""(?P<skipped>[ \t\r\n\f\v]+|(?:\#|--(?=[\x00-\x20\x7f]|\Z))[^\n\0]*|/\*(?![!+]|M!).*?\*/)
    |'(?:[^'\\]|\\.|'')*+'|"(?:[^"]|"")*+"|`(?:[^`]|``)*+`
    |[\w$\x80-\U0010ffff]+|/\*|.""",
    re.VERBOSE | re.DOTALL,
)
_FIRST_WORDS = {"SELECT", "WITH", "VALUES", "TABLE", "("}
# A number needs no space after it: 1e0INTO is two words to the server.
_REFUSED_WORD = re.compile(r"(?:\d+(?:E\d+)?|E\d+)?(INTO|UPDATE|DELETE|LOCK|FOR)")
_REFUSED_FUNCTIONS = {"LOAD_FILE", "GET_LOCK", "NEXTVAL", "SETVAL"}


def check_is_query(query: str) -> None:
    """Raise QueryFailed unless it is one statement that does nothing but read tables."""
    tokens = [token.upper() for token in _tokens(query)]
    if ";" in tokens:
        raise QueryFailed(PROMPTS["several_statements"])
    if not tokens or tokens[0] not in _FIRST_WORDS:
        raise QueryFailed(PROMPTS["read_only"])
    for token, following in pairwise([*tokens, ""]):
        if token == "/*":
            raise QueryFailed(PROMPTS["executable_comment"])
        if token in ("'", '"', "`", "\\", "\0"):
            raise QueryFailed(PROMPTS["stray_character"].format(character=token))
        word = _REFUSED_WORD.fullmatch(token)
        if word and (word[1] != "FOR" or following == "SHARE"):
            raise QueryFailed(PROMPTS["read_only"])
    for name in called_functions(query):
        if name.upper() in _REFUSED_FUNCTIONS or "." in name:
            raise QueryFailed(PROMPTS["refused_function"].format(name=name))


def called_functions(query: str) -> set[str]:
    """Each name that stands before a bracket, with its database if it has one."""
    tokens = ["", "", *(token.strip('"`') for token in _tokens(query))]
    names = set()
    for index in (index for index, token in enumerate(tokens) if token == "("):
        is_qualified = index > 2 and tokens[index - 2] == "."
        names.add("".join(tokens[index - 3 : index]) if is_qualified else tokens[index - 1])
    return names


def _tokens(query: str) -> list[str]:
    tokens = [found[0] for found in _TOKEN.finditer(query) if not found["skipped"]]
    while tokens and tokens[-1] == ";":
        tokens.pop()
    return tokens
