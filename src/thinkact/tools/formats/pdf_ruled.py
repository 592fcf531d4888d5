"""Finding a PDF's tables that have lines round their cells."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from thinkact.tools.formats.pdf_aligned import text_lines
from thinkact.tools.formats.pdf_page import Box
from thinkact.tools.formats.tables import Cell, is_amount

_TOLERANCE = 3
# More is a drawing or graph paper, and the time grows with the square of it.
_MAX_CROSSINGS = 6000

Bounds = tuple[float, float, float, float]


def ruled_tables(words: list[Box], lines: list[Box]) -> Iterator[tuple[set[int], list[Cell]]]:
    """Yield each table, as the indexes of its words and its cells."""
    for bounds in _grids(lines):
        xs = sorted({x for left, _, right, _ in bounds for x in (left, right)})
        ys = sorted({y for _, top, _, bottom in bounds for y in (top, bottom)})
        cells, first_of = [], {}
        for left, top, right, bottom in bounds:
            row, column = ys.index(top), xs.index(left)
            cell = Cell("", row, column, ys.index(bottom) - row, xs.index(right) - column)
            cells.append(cell)
            for down in range(row, row + cell.height):
                for across in range(column, column + cell.width):
                    first_of[down, across] = row, column
        inside, words_of = set(), defaultdict(list)
        for index, word in enumerate(words):
            row = bisect(ys, (word.top + word.bottom) / 2) - 1
            column = bisect(xs, (word.left + word.right) / 2) - 1
            if (row, column) in first_of:
                inside.add(index)
                words_of[first_of[row, column]].append(word)
        contents = [text_lines(words_of[cell.row, cell.column]) for cell in cells]
        for cell, content in zip(cells, contents, strict=True):
            cell.text = "\n".join(" ".join(phrase.text for phrase in line) for line in content)
        filled = [cell for cell in cells if cell.text]
        is_grid = len({c.row for c in filled}) > 1 and len({c.column for c in filled}) > 1
        # Where only some rows or columns are ruled, how the text is aligned tells more.
        if is_grid and sum(map(_has_several_amounts, contents)) <= len(filled) / 10:
            yield inside, cells


def _has_several_amounts(lines: list[list[Box]]) -> bool:
    return any(
        is_amount(a.text) and is_amount(b.text)
        for a, b in pairwise(p for line in lines for p in line)
    )


def _grids(lines: list[Box]) -> list[list[Bounds]]:
    """Find the cells that the lines enclose, and group those that touch."""
    edges = [_edge(line) for line in lines]
    if len({edge["orientation"] for edge in edges}) < 2:
        return []
    from pdfplumber import table

    edges = table.merge_edges(edges, _TOLERANCE, _TOLERANCE, _TOLERANCE, _TOLERANCE)
    upright = sum(edge["orientation"] == "v" for edge in edges)
    if upright * (len(edges) - upright) > 20 * _MAX_CROSSINGS:
        return []
    crossings = table.edges_to_intersections(edges, _TOLERANCE, _TOLERANCE)
    if len(crossings) > _MAX_CROSSINGS:
        return []
    return table.cells_to_tables(table.intersections_to_cells(crossings))


def _edge(line: Box) -> dict[str, Any]:
    """The line's middle, as pdfplumber describes an edge."""
    left, top, right, bottom = line.left, line.top, line.right, line.bottom
    if is_upright := line.height > right - left:
        left = right = (left + right) / 2
    else:
        top = bottom = (top + bottom) / 2
    return {
        "orientation": "v" if is_upright else "h",
        "x0": left,
        "x1": right,
        "top": top,
        "bottom": bottom,
        "width": right - left,
        "height": bottom - top,
    }
