"""The text of a Word document, with headings and lists marked as in Markdown.

The body's XML is walked here, since python-docx's paragraphs leave out text boxes, content
controls and tracked insertions.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import docx
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import qn

from thinkact.tools.formats.tables import Cell, table_text

_PARAGRAPH, _TABLE, _TEXT_BOX = qn("w:p"), qn("w:tbl"), qn("w:txbxContent")
_VALUE = qn("w:val")
_TEXTS = (qn("w:t"), qn("m:t"))
_CHARACTERS = {qn("w:tab"): "\t", qn("w:br"): "\n", qn("w:cr"): "\n", qn("w:noBreakHyphen"): "-"}
_NOTE_MARKS = (qn("w:footnoteReference"), qn("w:endnoteReference"))
_UNSEEN = {
    *map(qn, ("w:pPr", "w:rPr", "w:del", "w:moveFrom", "w:rt")),
    # A second copy of a shape, for older programs.
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",
}
_HIDDEN = f"{qn('w:rPr')}/{qn('w:vanish')}"
_NOTE_PARTS = (RELATIONSHIP_TYPE.FOOTNOTES, RELATIONSHIP_TYPE.ENDNOTES)
_MARGIN_PARTS = (RELATIONSHIP_TYPE.HEADER, RELATIONSHIP_TYPE.FOOTER)
_MAX_STYLE_DEPTH = 10
_MAX_COLUMNS = 64

Element = Any


def word_text(data: bytes) -> str:
    document = docx.Document(io.BytesIO(data))

    def parts(kinds: tuple[str, ...]) -> list[Element]:
        related = document.part.rels.values()
        return [parse_xml(rel.target_part.blob) for rel in related if rel.reltype in kinds]

    styles = {style.get(qn("w:styleId")): style for style in document.styles.element}
    reader = _Reader({name: _mark(styles, style) for name, style in styles.items() if name}, {})
    reader.notes = {
        (f"{note.tag}Reference", note.get(qn("w:id"))): " ".join(reader.blocks(note))
        for part in parts(_NOTE_PARTS)
        for note in part
    }
    margins = (block for part in parts(_MARGIN_PARTS) for block in reader.blocks(part))
    blocks = [*dict.fromkeys(b for b in margins if not b.isdigit())]
    blocks += reader.blocks(document.element.body)
    return "\n\n".join(blocks).replace("\n\n- ", "\n- ")


@dataclass
class _Reader:
    marks: dict[str, str]
    """By style, what goes before a paragraph: "## " or "- "."""
    notes: dict[tuple[str, str], str]
    """Footnotes and endnotes, by the tag and the id of the mark that refers to them."""

    def blocks(self, container: Element, in_cell: bool = False) -> Iterator[str]:
        """Yield the text of each paragraph and table. A text box follows its paragraph."""
        for element in _find(container, _PARAGRAPH, _TABLE):
            if element.tag == _TABLE:
                yield from filter(None, [self._table(element)])
                continue
            boxes: list[Element] = []
            if text := "".join(self._pieces(element, boxes)).strip():
                style = _property(element, "w:pPr", "w:pStyle") or ""
                mark = "" if in_cell else _own_mark(element) or self.marks.get(style, "")
                yield mark + (" ".join(text.split()) if mark.startswith("#") else text)
            for box in boxes:
                yield from self.blocks(box, in_cell)

    def _pieces(self, parent: Element, boxes: list[Element]) -> Iterator[str]:
        for element in parent:
            tag = element.tag
            if tag in _TEXTS:
                yield element.text or ""
            elif tag in _CHARACTERS:
                yield _CHARACTERS[tag]
            elif tag in _NOTE_MARKS:
                yield f" (note: {self.notes.get((tag, element.get(qn('w:id'))), '')})"
            elif tag == _TEXT_BOX:
                boxes.append(element)
            elif tag not in _UNSEEN and not _is_hidden(element):
                yield from self._pieces(element, boxes)

    def _table(self, table: Element) -> str:
        cells: list[Cell] = []
        above: dict[int, Cell] = {}
        for number, row in enumerate(_find(table, qn("w:tr"))):
            column = int(_property(row, "w:trPr", "w:gridBefore") or 0)
            for element in _find(row, qn("w:tc")):
                width = min(int(_property(element, "w:tcPr", "w:gridSpan") or 1), _MAX_COLUMNS)
                if _property(element, "w:tcPr", "w:vMerge") in ("", "continue") and column in above:
                    above[column].height += 1
                else:
                    text = "\n".join(self.blocks(element, in_cell=True))
                    above[column] = Cell(text, number, column, width=width)
                    cells.append(above[column])
                column += width
        return table_text(cells)


def _find(parent: Element, *tags: str) -> Iterator[Element]:
    """Yield the outermost elements with these tags, also from wrappers such as content controls."""
    for element in parent:
        if element.tag in tags:
            yield element
        elif element.tag not in _UNSEEN:
            yield from _find(element, *tags)


def _property(element: Element, *path: str) -> str | None:
    """The value of a property: None if it is absent, and "" if it has none."""
    found = element.find("/".join(map(qn, path)))
    return None if found is None else str(found.get(_VALUE, ""))


def _is_hidden(run: Element) -> bool:
    found = run.find(_HIDDEN)
    return found is not None and found.get(_VALUE) not in ("0", "false")


def _own_mark(element: Element) -> str:
    """The mark that a paragraph's or a style's own properties call for."""
    level = _property(element, "w:pPr", "w:outlineLvl")
    if level and level.isdecimal() and int(level) < 9:
        return "#" * min(int(level) + 1, 6) + " "
    if _property(element, "w:name") == "Title":
        return "# "
    return "" if _property(element, "w:pPr", "w:numPr", "w:numId") in (None, "0") else "- "


def _mark(styles: dict[str, Element], style: Element) -> str:
    """The mark of a style, or of the nearest one that it is based on."""
    for _ in range(_MAX_STYLE_DEPTH):
        if mark := _own_mark(style):
            return mark
        if (base := _property(style, "w:basedOn")) is None or base not in styles:
            break
        style = styles[base]
    return ""
