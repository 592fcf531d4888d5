"""Parsers for durations and times of day, which can look alike: 1:30.

A duration becomes a number of hours, since DuckDB can sum neither times nor intervals.
"""

import re
from collections.abc import Sequence
from datetime import timedelta

from thinkact.tools.sql.files.parsers import CELL, Parser, literal, matches, pattern_parser

_SECONDS = r"[0-5]\d(?:[.,]\d+)?"
_AMOUNT = r"(\d{1,9}(?:[.,]\d+)?)"
_HOUR_WORD = r"h|hrs?|hours?|ч|час|часа|часов|小时"
_UNIT_WORDS = (
    r"d|days?|д|дн|дня|дней|день|天",
    _HOUR_WORD,
    r"m|mins?|minutes?|м|мин|минут[аы]?|分钟?",
    r"s|secs?|seconds?|с|сек|секунд[аы]?|秒",
)
# The groups of each form are the days, hours, minutes and seconds.
_CLOCK = rf"(?:(\d{{1,6}})(?: days?,? | ?d |\.))?(\d{{1,6}}):([0-5]\d)(?::({_SECONDS}))?"
_MINUTES_FIRST = rf"()(?:(\d{{1,6}}):)?(\d{{1,6}}):({_SECONDS})"
_ISO = rf"P(?:{_AMOUNT}D)?(?:T(?:{_AMOUNT}H)?(?:{_AMOUNT}M)?(?:{_AMOUNT}S)?)?"
_IN_WORDS = "".join(rf"(?:{_AMOUNT} ?(?:{words})\.?,? ?)?" for words in _UNIT_WORDS)
_SIGN = "[-−+]?"

_TIME_OF_DAY = pattern_parser(
    "TIME", r"(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?|24:00(?::00)?"
)
_AM_PM = r"\d\d?:\d\d(?::\d\d)? ?[AaPp][Mm]"
_TWELVE_HOURS = Parser(
    "TIME",
    f"CAST(try_strptime(replace({CELL}, ' ', ''), ['%I:%M%p', '%I:%M:%S%p']) AS TIME)",
)
_SCORE_OR_RATIO = r"\d+:(?:\d|[6-9]\d|\d{3,})"
_DURATION_NAME = re.compile(
    r"(?i)dura[tcçz]|dur[ée]e|dauer|elapsed|spent|worked|length|hours|hrs|stunden|heures|horas"
    r"|(?:over|down|up|run|talk|wait|hold)[ _]?time"
    r"|длительн|продолжительн|отработ|затрач|час(?:ы|ов)|时长|工时|耗时|用时"
)
_MINUTES_NAME = re.compile(r"(?i)(?<![h:])\bm+:s+|мм:сс(?<!чч:мм:сс)|min:sec|мин:сек")


def duration_text(duration: timedelta) -> str:
    """Write a workbook's duration. Its sign tells it from a time of day."""
    total = round(duration.total_seconds(), 3)
    minutes, seconds = divmod(abs(total), 60)
    clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    return f"-{clock}" if total < 0 else f"+{clock}"


def time_parsers(name: str, examples: Sequence[str]) -> list[Parser]:
    """List the parsers worth trying on a column with these cells. The first wins a tie.

    So cells are times of day unless one cannot be, such as 26:00 or -0:30, or the name says so.
    """

    def example(pattern: str) -> str:
        return next((text for text in examples if re.fullmatch(_SIGN + pattern, text)), "")

    if example(_AM_PM):
        return [_TWELVE_HOURS]
    if example(_SCORE_OR_RATIO):
        return []
    forms = [form for form in (_CLOCK, _ISO) if example(form)]
    # Without an hour among them, 5m and 3d are as likely to be something else.
    if example(rf".*\d ?(?:{_HOUR_WORD})(?![^\W\d]).*") and example(_IN_WORDS):
        forms.append(_IN_WORDS)
    short, with_fraction = example(r"\d+:\d\d"), example(r"\d+:\d\d[.,]\d+")
    if with_fraction or (short and _MINUTES_NAME.search(name)):
        return [_duration_parser([_MINUTES_FIRST], "minutes", with_fraction or short)]
    if not forms:
        return []
    duration = _duration_parser(forms, "hours", short)
    return [duration] if _DURATION_NAME.search(name) else [_TIME_OF_DAY, duration]


def _duration_parser(forms: list[str], unit: str, two_parts: str) -> Parser:
    """Make a parser for any of the forms. `two_parts` is an example such as 3:45, if any."""
    attempts = [f"WHEN {CELL} = '0' THEN 0"]
    if _CLOCK in forms:  # DuckDB reads the usual form itself, many times faster.
        usual = matches(CELL, r"\d{1,6}:[0-5]\d(?::[0-5]\d)?")
        attempts.insert(0, f"WHEN {usual} THEN epoch(TRY_CAST({CELL} AS INTERVAL))")
    for form in forms:
        pattern = literal(f"^{_SIGN}{form}$")
        parts = f"regexp_extract({CELL}, {pattern}, ['d', 'h', 'm', 's'])"
        seconds = " + ".join(
            f"coalesce(TRY_CAST(replace({parts}.{part}, ',', '.') AS DOUBLE), 0) * {length}"
            for part, length in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
        )
        has_digit = matches(CELL, r".*\d.*")
        attempts.append(f"WHEN {matches(CELL, _SIGN + form)} AND {has_digit} THEN {seconds}")
    sign = f"CASE WHEN left({CELL}, 1) IN ('-', '−') THEN -1 ELSE 1 END"
    sql = f"{sign} * CASE {' '.join(attempts)} END / {3600 if unit == 'hours' else 60}"
    warning = f"holds durations, read as a number of {unit}"
    if two_parts:
        smaller = "minutes" if unit == "hours" else "seconds"
        warning += f" ({two_parts!r} is taken for {unit}:{smaller})"
    return Parser("DOUBLE", sql, unit=unit, warning=warning)
