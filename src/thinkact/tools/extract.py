"""Extracting the text from the bytes of a text file or an HTML page."""

import codecs
import re
import unicodedata
from contextlib import suppress
from typing import Any

from thinkact.tools import encodings

_CHARSET = re.compile(rb"""<(?:meta|\?xml)[^<>]{0,200}?(?:charset|encoding)=["']?([\w-]+)""", re.I)
# Browsers read these labels as their supersets, and pages rely on it.
_SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030", "iso8859-1": "cp1252", "ascii": "cp1252"}
# A log's colour codes would stick to the word that follows them.
_CONTROL_CODES = re.compile("\x1b\\[[0-9;]*m|[\0\x1a]")
_MAX_MERGED_PLACES = 200_000  # A small page can claim millions.
_SKIPPED_TAGS = ("script", "style", "template", "noscript", "svg", "nav")
_HEADINGS = ("title", "h1", "h2", "h3", "h4", "h5", "h6")
_BLOCKS = (
    "address article aside blockquote div dl figure footer header main ol p pre section table ul"
)
_ENDINGS = {
    **dict.fromkeys((*_HEADINGS, *_BLOCKS.split()), "\n\n"),
    **dict.fromkeys(("br", "caption", "dd", "dt", "li", "tr"), "\n"),
    **dict.fromkeys(("td", "th"), " | "),
}


class Unreadable(Exception):
    """No text can be extracted. The message completes "it ...", as in "it needs a password"."""


class NoText(Unreadable):
    """The file is sound, but holds only pictures."""


def plain_text(data: bytes, charset: str | None = None, name: str = "") -> str:
    text = _decode_as_declared(data, charset) or encodings.decode(data, name)
    if text is None:
        raise Unreadable("is not text")
    return unicodedata.normalize("NFC", re.sub("\r\n?", "\n", _CONTROL_CODES.sub("", text)))


def _decode_as_declared(data: bytes, charset: str | None) -> str | None:
    if not charset or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return None
    # A page that was saved again as UTF-8 often keeps its old label. The reverse seldom decodes.
    with suppress(UnicodeError):
        if b"\0" not in data:
            return data.decode("utf-8-sig")
    with suppress(LookupError, ValueError):
        name = codecs.lookup(charset).name
        return None if name == "utf-8" else data.decode(_SUPERSETS.get(name, name))
    return None


def decode_html(data: bytes, charset: str | None = None, name: str = "") -> str:
    declared = _CHARSET.search(data[:4096])
    return plain_text(data, charset or (declared[1].decode() if declared else None), name)


def html_text(source: str) -> str:
    """Extract the visible text without menus. Headings and lists are marked as in Markdown."""
    from lxml import etree

    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    root = etree.fromstring(source.encode(errors="replace") or b" ", parser)
    if any("depth" in error.message for error in parser.error_log.filter_from_fatals()):
        raise Unreadable("is nested too deeply")  # The parser has dropped the rest.
    if root is None:
        return ""
    etree.strip_elements(root, *_SKIPPED_TAGS, with_tail=False)
    merged = root.xpath("//*[@colspan or @rowspan]")
    if 0 < sum(_span(c, "colspan") * _span(c, "rowspan") for c in merged) <= _MAX_MERGED_PLACES:
        for table in list(root.iter("table")):
            _fill_spans(table)
    parts, in_pre, in_cell = [], 0, 0
    for event, element in etree.iterwalk(root, events=("start", "end")):
        tag, change = element.tag, 1 if event == "start" else -1
        in_pre += change if tag == "pre" else 0
        ending = _ENDINGS.get(tag, "")
        if in_cell and tag in ("p", "div"):
            parts.append(" ")  # Word wraps each cell's text in a paragraph.
        elif event == "end":
            parts.append(ending)
        elif tag == "li" or ending == "\n\n":
            parts.append("\n- " if tag == "li" else "\n\n# " if tag in _HEADINGS else "\n\n")
        in_cell += change if tag in ("td", "th") else 0
        text = (element.text if event == "start" else element.tail) or ""
        parts.append(text if in_pre else re.sub(r"\s+", " ", text))
    lines = (" ".join(line.split()) for line in "".join(parts).split("\n"))
    return re.sub(r"\n\n+", "\n\n", "\n".join(lines)).replace("\n\n- ", "\n- ").strip()


def _fill_spans(table: Any) -> None:
    """Add an empty cell for each further place that a merged cell takes, to keep the columns."""
    ends: dict[int, int] = {}  # By column, the first row below a merged cell.
    for number, row in enumerate(table.xpath("tr | */tr")):
        column = 0
        for cell in row.xpath("td | th"):
            while ends.get(column, 0) > number:
                cell.addprevious(row.makeelement("td"))
                column += 1
            width = _span(cell, "colspan")
            ends.update(
                dict.fromkeys(range(column, column + width), number + _span(cell, "rowspan"))
            )
            for _ in range(width - 1):
                cell.addnext(row.makeelement("td"))
            column += width


def _span(cell: Any, name: str) -> int:
    return int(text) if re.fullmatch(r"[1-9]\d{0,2}", text := cell.get(name, "")) else 1
