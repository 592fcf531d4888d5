"""Detecting the encoding of text, for every tool that reads a file or a page."""

import io
import logging
from pathlib import Path
from typing import BinaryIO

log = logging.getLogger("thinkact")

# With rarer encodings among them, a short file is often taken for one of those.
_CANDIDATES = (
    *("utf-8", "utf-8-sig"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("cp866", "koi8-r", "gb18030", "big5", "cp932", "euc-jp", "cp949"),
)
_START_BYTES = 500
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
    if not (sample := _sample(file)):
        return "utf-8"
    import chardet

    encoding = chardet.detect(
        sample, max_bytes=len(sample), compat_names=False, include_encodings=_CANDIDATES
    )["encoding"]
    if name and encoding and not encoding.startswith("utf-8"):
        log.warning("%s: its encoding is a guess: %s.", name, encoding)
    return encoding


def _sample(file: BinaryIO) -> bytes:
    """Collect what is not plain ASCII. The first such line may come late in a large file."""
    start = file.read(_START_BYTES) + file.readline(_BLOCK_BYTES)
    sample = b"" if start.isascii() and b"\0" not in start else start
    while len(sample) < _SAMPLE_BYTES and (block := file.read(_BLOCK_BYTES)):
        block += file.readline(_BLOCK_BYTES)
        if not block.isascii():
            sample += b"".join(line for line in block.splitlines(True) if not line.isascii())
    return sample
