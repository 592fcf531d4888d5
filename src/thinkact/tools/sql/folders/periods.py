"""The year, quarter, month or day in a file's name, such as sales-2024-03 or Umsatz März."""

import re
import unicodedata
from typing import NamedTuple

_MONTHS = (
    "january januar janvier enero gennaio janeiro januari styczeń январь января",
    "february februar février febrero febbraio fevereiro februari luty февраль февраля",
    "march märz maerz mrz mars marzo março maart marzec март марта",
    "april avril abril aprile kwiecień апрель апреля",
    "may mai mayo maggio maio mei maj май мая",
    "june juni juin junio giugno junho czerwiec июнь июня",
    "july juli juillet julio luglio julho lipiec июль июля",
    "august août agosto augustus sierpień август августа",
    "september septembre septiembre settembre setembro wrzesień сентябрь сентября",
    "october oktober octobre octubre ottobre outubro październik октябрь октября",
    "november novembre noviembre novembro listopad ноябрь ноября",
    "december dezember décembre diciembre dicembre dezembro grudzień декабрь декабря",
)
_MONTH_BY_START = {
    name[:length]: number
    for number, names in enumerate(_MONTHS, 1)
    for name in names.split()
    for length in (3, 4, len(name))
}
_CHINESE_MONTHS = "一 二 三 四 五 六 七 八 九 十 十一 十二".split()  # noqa: SIM905
_YEAR = r"(?:19|20)\d\d"
_PARTS = re.compile(
    # A number in brackets or after a v marks a copy or a version, which repeats the same rows.
    r"(?P<copy>\(\d\d?\)|(?<![^\W\d_])(?:v|ver|version|rev|copy)[ ._-]?\d\d?(?!\d))"
    rf"|(?<!\d)(?P<year>{_YEAR})(?P<month>0[1-9]|1[0-2])?(?P<day>[0-3]\d)?(?!\d)[年년]?"
    r"|(?<![^\W\d_])(?P<unit>[qhw])(?P<nth>\d\d?)(?!\d)"
    r"|(?P<chinese>十[一二]?|[一二三四五六七八九])月份?"
    r"|(?P<number>\d+)(?:[月日월일]份?)?"
    r"|(?P<word>[^\W\d_]+?(?=[\W\d_]|$|(?:十[一二]?|[一二三四五六七八九])月))",
    re.IGNORECASE,
)


class DatedName(NamedTuple):
    words: tuple[str, ...]
    """The name without its period."""
    period: tuple[tuple[str, int], ...]
    """Each part as its kind and number, the year first, so that periods sort by time."""

    @property
    def pattern(self) -> tuple[object, ...]:
        """The same for sales-2024-01 and Sales Feb 2025, but not for sales-2024."""
        return tuple(word.casefold() for word in self.words), tuple(k for k, _ in self.period)


def split_period(name: str) -> DatedName:
    name = unicodedata.normalize("NFC", name)
    words: list[str] = []
    period: list[tuple[str, int]] = []
    for found in _PARTS.finditer(name):
        if found["year"]:
            period.append(("year", int(found["year"])))
            period += [("number", int(part)) for part in found.group("month", "day") if part]
        elif found["unit"]:
            period.append((found["unit"].lower(), int(found["nth"])))
        elif found["chinese"]:
            period.append(("number", _CHINESE_MONTHS.index(found["chinese"]) + 1))
        elif found["number"] and _is_month_or_day(found):
            period.append(("number", int(found["number"])))
        elif month := _MONTH_BY_START.get(found[0].casefold()):
            period.append(("number", month))
        else:
            words.append(found[0])
    return DatedName(tuple(words), tuple(sorted(period, key=lambda part: part[0] != "year")))


def _is_month_or_day(found: re.Match[str]) -> bool:
    """The 1 of table1 is a part of its name, unlike that of sales-1, sales01 or 销售1月."""
    digits, before = found["number"], found.string[: found.start()][-1:]
    is_part_of_word = len(digits) == 1 and before.isalpha() and found[0] == digits
    return len(digits) <= 2 and not is_part_of_word
