"""An uploaded file's name, made safe to show and to use as that of a local copy."""

import re
import unicodedata
from collections.abc import Collection
from pathlib import PurePosixPath, PureWindowsPath

from thinkact.errors import SetupError
from thinkact.text import free_name

_MAX_STEM_BYTES = 160
_MAX_SUFFIX_CHARS = 16
# Controls, what turns the direction of text, and what is no character.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def clean_name(given: str) -> str:
    """The last part of the path, without what would hide the file, and not too long."""
    # Browsers and curl write a quotation mark so.
    last = PureWindowsPath(given.replace("%22", '"').replace(":", "_")).name
    name = " ".join(unicodedata.normalize("NFC", _UNSAFE.sub(" ", last)).split()).strip(". ")
    if not name:
        raise SetupError("The file has no name. Give it one, such as sales.csv.")
    suffix = PurePosixPath(name).suffix
    suffix = suffix if len(suffix) <= _MAX_SUFFIX_CHARS else ""
    stem = name.removesuffix(suffix).encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
    return stem.rstrip() + suffix


def numbered_name(name: str, taken: Collection[str]) -> str:
    """`name`, or else the first free one of "name (2)", "name (3)" and so on."""
    path, in_use = PurePosixPath(name), set(map(str.casefold, taken))
    return free_name(path.stem, path.suffix, lambda other: other.casefold() in in_use, " ({})")
