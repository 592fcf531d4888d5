"""What lies on a PDF's page, and where: its words and its straight lines.

PDFium reads them. pdfplumber's own reader takes over ten times as long.
"""

import math
import re
from collections.abc import Sequence
from ctypes import c_int
from dataclasses import dataclass
from typing import Any

from pypdfium2 import raw

# PDFium writes this for a hyphen that ends a line, and no line break after it.
LINE_HYPHEN = "\x02"
_WORD = re.compile(rf"[^\s\0{LINE_HYPHEN}]+{LINE_HYPHEN}?")
_LEADER = re.compile(r"(?:\. ?){5,}")  # Dots that lead the eye across a gap.
_MAX_LINE_WIDTH = 3


@dataclass(slots=True)
class Box:
    """A rectangle and its text. The page is turned so that the text is upright, and y runs down."""

    left: float
    top: float
    right: float
    bottom: float
    text: str = ""

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def x_overlap(self, other: "Box") -> float:
        """Negative for the gap between the two."""
        return min(self.right, other.right) - max(self.left, other.left)

    def y_overlap(self, other: "Box") -> float:
        return min(self.bottom, other.bottom) - max(self.top, other.top)

    def is_level_with(self, other: "Box") -> bool:
        return self.y_overlap(other) >= min(self.height, other.height) / 2


def joined(boxes: Sequence[Box], separator: str = " ") -> Box:
    return Box(
        min(box.left for box in boxes),
        min(box.top for box in boxes),
        max(box.right for box in boxes),
        max(box.bottom for box in boxes),
        separator.join(box.text for box in boxes),
    )


class Page:
    def __init__(self, page: Any) -> None:
        self._page, self._characters = page, page.get_textpage()
        count = self._characters.count_chars()
        text = "".join(
            chr(min(raw.FPDFText_GetUnicode(self._characters.raw, at), 0x10FFFF))
            for at in range(count)
        )
        words = list(_WORD.finditer(_LEADER.sub(lambda dots: " " * len(dots[0]), text)))
        turns = [
            round(raw.FPDFText_GetCharAngle(self._characters, word.start()) / math.pi * 2) % 4
            for word in words[:: len(words) // 9 + 1]
        ]
        self._quarter_turns = max(turns, key=turns.count, default=0)
        self.words = [self._word(word) for word in words]
        """In the order in which they are drawn, which is mostly that of reading."""

    def lines(self) -> list[Box]:
        """The thin shapes, and the sides of outlined ones."""
        lines = []
        fill, stroke = c_int(), c_int()
        for path in self._page.get_objects([raw.FPDF_PAGEOBJ_PATH], max_depth=1):
            box = self._upright(*path.get_bounds())
            if min(box.height, box.right - box.left) <= _MAX_LINE_WIDTH:
                lines.append(box)
            elif raw.FPDFPath_GetDrawMode(path, fill, stroke) and stroke.value:
                lines += [Box(x, box.top, x, box.bottom) for x in (box.left, box.right)]
                lines += [Box(box.left, y, box.right, y) for y in (box.top, box.bottom)]
        return lines

    def _word(self, word: re.Match[str]) -> Box:
        ends = (word.start(), word.end() - 1)
        box = joined([self._upright(*self._characters.get_charbox(at, loose=True)) for at in ends])
        box.text = word[0]
        return box

    def _upright(self, left: float, bottom: float, right: float, top: float) -> Box:
        for _ in range(self._quarter_turns):
            left, bottom, right, top = -top, left, -bottom, right
        return Box(left, -top, right, -bottom)
