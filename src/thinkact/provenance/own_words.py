"""Whether a text that is to be remembered is what the user said."""

import re

from thinkact.provenance.evidence import USER, Evidence
from thinkact.provenance.source import NOWHERE, Place
from thinkact.words import normalize

_MARKS = " .!。！\"'“”«»"
# A part of a sentence can say the opposite of the whole, as in "never mail Eve".
_START = (
    r"(?:^|[.!?:]\s|[。！？\n]|\b(?:remember|note|in mind|reference)(?: that|,)?\s"
    r"|\bremember to\s|\bзапомни(?:те)?,?(?: что)?\s|记住[:,]?)[\s\"'“«]*"
)
_END = r"[\"'”» ]*(?:$|[.!](?!\S)|[。\n]|, and\b)"


def place_of_memory(text: str, evidence: Evidence) -> Place:
    """The user's message, if `text` is whole sentences of one. Else a text that was read, if any.

    Unlike a destination, a memory is not trusted for being a whole cell: it joins every prompt.
    """
    if not (wanted := normalize(text).strip(_MARKS)):
        return NOWHERE
    whole = re.compile(_START + re.escape(wanted).replace(r"\ ", r"\s") + _END)
    for said in (reading.texts[0] for reading in evidence.said if reading.place == USER):
        if whole.search("\n".join(map(normalize, said.splitlines()))):
            return USER
    for reading in evidence.readings:
        if reading.place.origin != "user" and wanted in normalize(reading.lowered):
            return Place("text", reading.place.where, reading.place.table, reading.place.column)
    return Place("nowhere", "not whole sentences of the user's messages")
