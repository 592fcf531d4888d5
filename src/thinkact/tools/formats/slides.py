"""The text of each slide of a PowerPoint presentation."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import pptx
from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.oxml import parse_xml
from pptx.oxml.ns import qn
from pptx.shapes.group import GroupShape
from pptx.util import Cm

from thinkact.tools.formats.tables import Cell, table_text

_ROW_HEIGHT = Cm(0.5)  # Shapes whose tops differ by less stand side by side.


def slide_texts(data: bytes) -> list[str]:
    return [
        "\n\n".join(filter(None, _blocks(s))) for s in pptx.Presentation(io.BytesIO(data)).slides
    ]


def _blocks(slide: Any) -> Iterator[str]:
    title = slide.shapes.title
    if title is not None and title.has_text_frame and title.text.strip():
        yield f"# {' '.join(title.text.split())}"
    yield from _shape_texts(shape for shape in slide.shapes if shape != title)
    for relation in slide.part.rels.values():
        if relation.reltype == RELATIONSHIP_TYPE.DIAGRAM_DATA:  # SmartArt
            paragraphs = parse_xml(relation.target_part.blob).iter(qn("a:p"))
            yield "\n".join(paragraph.text for paragraph in paragraphs if paragraph.text)
    notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
    if notes is not None and (text := _text(notes)):
        yield f"Speaker notes: {text}"


def _shape_texts(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in _in_reading_order(shapes):
        if isinstance(shape, GroupShape):
            yield from _shape_texts(shape.shapes)
        elif getattr(shape, "has_table", False):
            yield _table(shape.table)
        elif getattr(shape, "has_chart", False):
            yield from _chart(shape.chart)
        elif shape.has_text_frame and not _is_slide_number(shape):
            yield _text(shape.text_frame)


def _in_reading_order(shapes: Iterable[Any]) -> list[Any]:
    """Sort from top to bottom, and from left to right. The file has them from back to front."""
    placed, row_top = [], None
    for shape in sorted(shapes, key=lambda shape: shape.top or 0):
        if row_top is None or (shape.top or 0) - row_top > _ROW_HEIGHT:
            row_top = shape.top or 0
        placed.append((row_top, shape.left or 0, shape))
    return [shape for *_, shape in sorted(placed, key=lambda place: place[:2])]


def _is_slide_number(shape: Any) -> bool:
    return bool(
        shape.is_placeholder and shape.placeholder_format.type == PP_PLACEHOLDER.SLIDE_NUMBER
    )


def _text(frame: Any) -> str:
    return str(frame.text).replace("\v", "\n").strip()


def _table(table: Any) -> str:
    return table_text(
        [
            Cell(_text(cell), row, column, cell.span_height, cell.span_width)
            for row, cells in enumerate(row.cells for row in table.rows)
            for column, cell in enumerate(cells)
            if not cell.is_spanned
        ]
    )


def _chart(chart: Any) -> Iterator[str]:
    """Yield a chart's title, and its figures as a table."""
    if chart.has_title and chart.chart_title.has_text_frame:
        yield _text(chart.chart_title.text_frame)
    try:
        plots = list(chart.plots)
    except ValueError:  # python-pptx does not know some kinds, such as bars in 3D.
        return
    for plot in plots:
        labels = [" ".join(levels) for levels in plot.categories.flattened_labels]
        cells = [Cell(label, row, 0) for row, label in enumerate(labels, 1)]
        for column, series in enumerate(plot.series if labels else (), 1):
            values = ("" if value is None else f"{value:.15g}" for value in series.values)
            cells += [Cell(text, row, column) for row, text in enumerate([series.name, *values])]
        yield table_text(cells)
