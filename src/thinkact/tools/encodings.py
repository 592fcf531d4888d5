"""Telling the encoding of a text file as people save it."""

import codecs
import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BLOCK = 1 << 20
_EVIDENCE_BYTES = 20_000
_CONVINCING = 0.75
_CONTROLS = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_WORD = re.compile(r"[A-Za-z]*[^\x00-\x7f][A-Za-z\x80-\U0010ffff]*")
_MARKS_OF_PRINT = re.compile("[\xa0«»“”„‘’–—…№€£¥°·•©®™§±×²³½¿¡]")


def encoding_of(path: Path) -> str | None:
    """None for a file that is not text."""
    with path.open("rb") as file:
        return _detect(file)


def decode(data: bytes) -> str | None:
    """None for bytes that are not text."""
    encoding = _detect(io.BytesIO(data))
    return None if encoding is None else data.decode(encoding, errors="replace")


def _detect(file: BinaryIO) -> str | None:
    head = file.read(4096)
    for mark, name in _MARKS:
        if head.startswith(mark):
            return name
    if wide := _unmarked_utf16(head):
        return wide
    if len(_CONTROLS.findall(head)) > max(2, len(head) // 50):
        return None
    file.seek(0)
    if _is_utf8(file):
        return "utf-8"
    file.seek(0)
    evidence = bytearray()
    while len(evidence) < _EVIDENCE_BYTES and (lines := file.readlines(_EVIDENCE_BYTES)):
        evidence += b"".join(line for line in lines if not line.isascii())
    return _legacy(bytes(evidence[: 10 * _EVIDENCE_BYTES]))


def _unmarked_utf16(head: bytes) -> str | None:
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) < max(2, len(head) / 20) or min(even, odd) > max(even, odd) / 10:
        return None
    name = "utf-16-le" if odd > even else "utf-16-be"
    return None if _CONTROLS.search(head.decode(name, errors="ignore").encode()) else name


def _is_utf8(file: BinaryIO) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        while block := file.read(_BLOCK):
            decoder.decode(block)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return False
    return True


def _legacy(evidence: bytes) -> str | None:
    as_utf8 = evidence.decode(errors="replace")
    damaged = as_utf8.count("\ufffd")
    if sum(not each.isascii() for each in as_utf8) > 5 * damaged:
        return "utf-8"
    # Statistical detectors need prose. A table has a few names, so their spelling is judged first.
    scores = {name: _share(evidence, name, is_word) for name, is_word in _SPELLINGS}
    best = max(scores, key=lambda name: scores[name])
    if scores[best] >= _CONVINCING:
        return best
    from charset_normalizer import from_bytes

    match = from_bytes(evidence).best()
    return match.encoding if match else best if scores[best] else None


def _share(evidence: bytes, encoding: str, is_word: Callable[[str], float]) -> float:
    text = evidence.decode(encoding, errors="replace")
    words = _WORD.findall(_MARKS_OF_PRINT.sub(" ", text))
    return sum(map(is_word, words)) / len(words) if words else 1


def _has_usual_case(word: str) -> bool:
    return word.isalpha() and (word.islower() or word.isupper() or word.istitle())


def _is_western(word: str) -> float:
    accented = sum(not each.isascii() for each in word)
    if len(word) == 1:
        return 0.9 * (word in "àèéåÀÈÉ")
    return _has_usual_case(word) and accented <= (len(word) + 1) / 2


def _is_russian(word: str) -> float:
    if not (re.fullmatch("(?i)[а-яёіїєґў]+", word) and _has_usual_case(word)):
        return 0
    is_sayable = re.search("(?i)[аеёиоуыэюяіїє]", word) and not re.match("(?i)[ъыь]", word)
    return 1 if is_sayable else 0.8


def _is_chinese(word: str) -> float:
    """By the first byte in GB2312: punctuation and common characters, then rare ones."""
    leads = [each.encode("gb2312", errors="replace")[0] for each in word if not each.isascii()]
    weights = [1 if b in (0xA1, 0xA3) or 0xB0 <= b <= 0xD7 else 0.6 * (b > 0xD7) for b in leads]
    return sum(weights) / len(weights)


# In the order that settles a tie.
_SPELLINGS = (
    ("cp1252", _is_western),
    ("gb18030", _is_chinese),
    ("cp1251", _is_russian),
    ("cp866", _is_russian),
    ("koi8-r", _is_russian),
)
