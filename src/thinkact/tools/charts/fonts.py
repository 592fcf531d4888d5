"""Finding installed fonts for the characters that matplotlib's own font lacks."""

import re
import unicodedata
from contextlib import suppress

from matplotlib import font_manager
from matplotlib.font_manager import FontEntry, FontPath, fontManager

_DEFAULT = "DejaVu Sans"  # Comes with matplotlib, and has Latin, Greek and Cyrillic.
_PLACEHOLDERS = "Last Resort High-Efficiency"  # Has a box for every character.
_UNREADABLE_FONT = (OSError, RuntimeError, ValueError)


def fonts_for(text: str) -> tuple[list[str], set[str]]:
    """The font families to try in turn for `text`, and the characters that none of them has."""
    families = [_DEFAULT]
    # Joiners and variation selectors have no shape of their own.
    missing = {char for char in text if not re.match("[\n\u200b-\u200f\ufe00-\ufe0f]", char)}
    missing -= _characters_in(fontManager.findfont(_DEFAULT), missing)
    if not missing:
        return families, missing
    _register_new_fonts()
    fonts: dict[str, set[str]] = {}
    for font in sorted(fontManager.ttflist, key=lambda font: _preference(font, text)):
        if font.name not in fonts and not re.match(r"\.?Last ?Resort", font.name):
            with suppress(*_UNREADABLE_FONT):
                fonts[font.name] = _characters_in(FontPath(font.fname, font.index), missing)
                if fonts[font.name] == missing:
                    break
    while fonts[best := max(fonts, key=lambda name: len(fonts[name] & missing))] & missing:
        families.append(best)
        missing = missing - fonts[best]
    # Unless it is named, matplotlib prints a warning whenever it uses that font.
    return [*families, _PLACEHOLDERS] if missing else families, missing


def _characters_in(path: FontPath, wanted: set[str]) -> set[str]:
    font = font_manager.get_font(path)
    return {char for char in wanted if font.get_char_index(ord(char))}


def _register_new_fonts() -> None:
    """Add the fonts installed since matplotlib made its list, which it never renews by itself."""
    known = {font.fname for font in fontManager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts()) - known):
        with suppress(*_UNREADABLE_FONT):
            fontManager.addfont(path)


def _preference(font: FontEntry, text: str) -> tuple[object, ...]:
    """Sorts plain sans-serif fonts first, and those for the text's own forms of Han characters."""
    scripts = {unicodedata.name(char, "").partition(" ")[0] for char in set(text)}
    region = "JP" if scripts & {"HIRAGANA", "KATAKANA"} else "KR" if "HANGUL" in scripts else "SC"
    words = font.name.split()
    is_regular = font.style == "normal" and font.weight in (400, "normal", "regular")
    return not is_regular, "Mono" in words, "Sans" not in words, region not in words, font.name
