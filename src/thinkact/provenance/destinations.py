"""Where an address, a path or a URL came from."""

import re
from collections.abc import Callable
from urllib.parse import unquote

from thinkact.provenance.arguments import Form, Value
from thinkact.provenance.evidence import Evidence
from thinkact.provenance.readings import as_free_text, as_own_writing
from thinkact.provenance.source import NOWHERE, Place
from thinkact.provenance.values import ascii_lower, holds_in_quotes, holds_whole, skeleton

DEFAULT = Place("default", "the tool's own default")
_PATH = re.compile(r"\S*[\w/]")
_LONG_WORD = re.compile(r"[^\W_]{4,}")


def place_of(value: Value, evidence: Evidence) -> Place:
    """The most trusted place that holds the value: the user's words, a whole cell, or any text."""
    spellings = _spellings(value)
    fold: Callable[[str], str] = ascii_lower if value.form == "address" else str
    for reading in evidence.said:
        said = fold(reading.texts[0])
        if any(_names(said, fold(spelling), value.form) for spelling in spellings):
            return reading.place
    if value.is_default:
        return DEFAULT
    if column := evidence.first_with_cell(spellings, ignores_case=value.form == "address"):
        is_own = evidence.may_have_written(value.text, column)
        return as_own_writing(column.place) if is_own else column.place
    return _place_in_text(value, evidence)


def _place_in_text(value: Value, evidence: Evidence) -> Place:
    lowered, letters = value.text.lower(), skeleton(value.text)
    for reading in evidence.readings:
        if lowered not in reading.lowered or letters in reading.asked_skeleton:
            continue  # It is not there, or the tool may only be repeating it.
        # A value of several lines must not be pieced together from several cells.
        texts = map(str.lower, reading.texts) if "\n" in lowered else [reading.lowered]
        if reading.place.origin != "user" and any(holds_whole(text, lowered) for text in texts):
            return as_free_text(reading.place)
    return NOWHERE


def public_link(value: Value, evidence: Evidence) -> Place | None:
    """Where the web gave this very URL, in which case fetching it tells nobody anything new.

    Data can be encoded in more ways than can be searched for, so any other URL may carry some.
    """
    spellings = _spellings(value)
    if not evidence.fetched.isdisjoint(spellings):
        return Place("text", "a page that was read before")
    for reading in (reading for reading in evidence.readings if reading.is_web):
        if any(holds_whole(text, spelling) for text in reading.texts for spelling in spellings):
            is_echo = skeleton(value.text) in reading.asked_skeleton
            if not (is_echo or evidence.may_have_written(value.text, reading)):
                return None if _query_has_private_word(value.text, evidence) else reading.place
    return None


def _names(said: str, spelling: str, form: Form) -> bool:
    # Any words of a request could otherwise be taken for the name of a file.
    needs_quotes = form == "path" and not (
        _PATH.fullmatch(spelling) and re.search(r"[./\\]", spelling)
    )
    return holds_in_quotes(said, spelling) if needs_quotes else holds_whole(said, spelling)


def _query_has_private_word(url: str, evidence: Evidence) -> bool:
    """A page can offer a link for each possible answer, and ask for the right one."""
    values = (pair.rpartition("=")[2] for pair in url.partition("?")[2].split("&"))
    words = set(_LONG_WORD.findall(unquote(" ".join(values)).lower()))
    public = {reading.place for reading in evidence.readings if reading.is_web}
    return bool(words) and any(
        not words.isdisjoint(_LONG_WORD.findall(text.lower()))
        for reading in evidence.readings
        if reading.place not in public and reading.place.origin != "user"
        for text in reading.texts
    )


def _spellings(value: Value) -> list[str]:
    """The ways to write a value that all mean the same place."""
    text = value.text
    if value.form == "path":
        plain = text.removeprefix("./")
        return [text] if plain[:1] in "/" else [plain, f"./{plain}"]
    if value.form == "url":
        # People leave out the scheme, and the slash after a host.
        rest = re.sub("^https?://", "", text)
        starts = [text, rest] if rest != text else [text, f"https://{text}"]
        if "/" not in rest.removesuffix("/"):
            starts = [start.removesuffix("/") + end for start in starts for end in ("", "/")]
        return [spelling for spelling in starts if spelling]
    return [text]
