"""Detecting the encoding of text, for every tool that reads a file or a page."""

import codecs
import io
import logging
import re
from pathlib import Path
from typing import BinaryIO

log = logging.getLogger("thinkact")

# With rarer encodings among them, a short file is often taken for one of those.
_CANDIDATES = (
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("cp866", "koi8-r", "gb18030", "big5", "cp932", "euc-jp", "cp949"),
)
# chardet judges by prose. A table has only a few names, so a close call goes to what is common.
# Russian in capitals, as banks export it, has the bytes of lower-case KOI8-R.
_WEIGHTS = {"cp1252": 2, "cp1251": 5, "koi8-r": 0.5}
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_BLOCK_BYTES = 1 << 20
_SAMPLE_BYTES = 200_000


def encoding_of(path: Path) -> str | None:
    """Detect a file's encoding, and tell the user if it is not UTF-8. None if it is not text."""
    with path.open("rb") as file:
        return detect_encoding(file, path.name)


def decode(data: bytes, name: str = "") -> str | None:
    """Decode bytes by `detect_encoding`. None if they are not text."""
    encoding = detect_encoding(io.BytesIO(data), name)
    return data.decode(encoding, errors="replace") if encoding else None


def detect_encoding(file: BinaryIO, name: str = "") -> str | None:
    """None if it is not text. Given the file's `name`, logs any encoding other than UTF-8."""
    sample = file.read(4096)
    if sample.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    # Many control bytes mean UTF-16, UTF-32 or no text at all, and the start tells which.
    if len(_CONTROL_BYTE.findall(sample)) <= max(2, len(sample) // 50):
        sample = _non_ascii_lines(file)
        text = sample.decode(errors="replace")
        non_ascii = len(text) - len(text.encode("ascii", errors="ignore"))
        # A few damaged bytes do not make it another encoding.
        if not non_ascii or non_ascii > 5 * text.count("\ufffd"):
            return "utf-8"
    import chardet

    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=len(sample),
        compat_names=False,
        include_encodings=_CANDIDATES,
    )
    best = max(guesses, key=lambda g: g["confidence"] * _WEIGHTS.get(g["encoding"] or "", 1))
    if name and best["encoding"]:
        log.warning("%s: read as %s.", name, best["encoding"])
    return best["encoding"]


def _non_ascii_lines(file: BinaryIO) -> bytes:
    """Collect the lines that tell encodings apart. The first may come late in a large file."""
    file.seek(0)
    sample = b""
    while len(sample) < _SAMPLE_BYTES and (block := file.read(_BLOCK_BYTES)):
        block += file.readline(_BLOCK_BYTES)
        if not block.isascii():
            sample += b"".join(line for line in block.splitlines(True) if not line.isascii())
    return sample
