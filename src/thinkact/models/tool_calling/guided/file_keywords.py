"""What a request's words settle about files: which to make, and which to attach."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Literal

from thinkact.models.tool_calling.guided import keywords
from thinkact.models.tool_calling.guided.keywords import FILE_NAME, NOT, SAVE, SEND, has

Content = Literal["table", "chart"]

_CONTENT_OF: dict[str, Content] = {
    ".xlsx": "table",
    ".csv": "table",
    ".png": "chart",
    ".svg": "chart",
}
_TABLE = (
    r"\b(?:(?:excel|xlsx|csv)(?: (?:file|sheet|spreadsheet|workbook|table|report))?|spreadsheet"
    r"|workbook|таблицу|эксел\w*|tableur|hoja de cálculo)\b|(?:excel|csv|电子)?表格|excel|csv"
)
_CHART = (
    r"\b(?:chart(?! of accounts)|graph|plot|diagramm?|histogram|visuali[sz]e|graphique|gráfic[oa]"
    r"|график[ае]?|(?:диа|гисто)грамм\w)\b|图表|(?:柱[状形]|条形|[折曲]线|饼状?|散点|趋势|[张个成])图"
)
_MENTION = re.compile(
    rf"(?P<name>{FILE_NAME.pattern})|(?<![a-z@.])(?:(?P<table>{_TABLE})|(?P<chart>{_CHART}))(?!@)",
    re.IGNORECASE,
)
_MAKE = (
    r"\b(?:make|create|build|draw|prepare|produce|generate|turn|attach|сдела|созда|постро|нарису"
    r"|состав|подготов|выгруз|прилож|пришл|erstell|zeichn|mach|crée|fais|crea|haz)|做|画|绘|制作|生成|导出"
)
_ASKS_FOR = rf"{_MAKE}|{SAVE}|{SEND}|\b(?:want|need|like|give|get|нуж[ен])|给我"
_SHOWS = r"\b(?:show|покаж)|显示|展示"
# A verb such as "plot" is the order and the thing at once.
_STARTS_AN_ORDER = r"(?:^|[,;，]|\b(?:and|then|please|now|you|also))\s*$"
_IS_A_SOURCE = (
    r"\b(?:(?:from|in|of|on|using|per) (?:the|this|that|my|our|your)(?: \w+)?|from|из|по)\s*$"
    r"|(?:根据|从)\w{0,4}$"
)
_IS_A_TARGET = (
    rf"(?:\b(?:to|into|in|as|called|named|в|как|als)|[到为成入]|(?:{_MAKE})\w*)"
    r"(?: \w*file| файл)?\s*$"
)
# As in "tell her that the chart is late".
_IS_IN_A_MESSAGE = rf"(?:{SEND}).*(?:\b(?:that \w|say|ask|about|что)|[\"«“「说])"
_IS_REFUSED = rf"(?:{NOT}(?:\S+\s+){{0,3}}|\b(?:no|not|без)\s+(?:\w+\s+)?)$"
_APPENDS = r"\b(?:append|add|log|допи[сш]|добав)|追加|添加"
_SENTENCE_END = re.compile(r"[.!?](?:\s|$)|[。！？\n]")
_ADDRESS = r"[A-Za-z0-9._+-]+@[A-Za-z0-9.-]+"
_SUBJECT_END = re.compile(rf"[,.;:!?，。；！？\n]|{SEND}|{SAVE}|{_MAKE}|{_ADDRESS}", re.IGNORECASE)
_SMALL_WORD = re.compile(
    "an?|the|and|of|with|for|to|as|in|into|from|too|also|it|them|that|this|these|those|same|both"
    "|then|please|results?|copy|копию|two|everything|оба|обе|файлы|files"
    "|showing|listing|now|can|you|me|file|called|named|data|и|в|со?|по|из|к|на"
    "|его|её|их|ним|ней|это(?:му|го)?|этим|данным|теперь|und|eine?|et|un|y",
    re.IGNORECASE,
)
_SMALL_CHINESE_WORDS = r"[把请再它们的成给和及并与]|然后|[这那一][个张份些]?"
_KINDS = {
    "pie": r"\bpie\b|кругов|饼|kreis",
    "scatter": r"\bscatter\b|точечн|рассея|散点",
    "line": r"\bline(?= (?:chart|graph|plot))|\btrend\b|линейн|динамик|[折曲]线|趋势|linien",
    "bar": r"\b(?:bar|column)(?= (?:chart|graph|plot))|столб[чи]\w*|柱[状形]|条形|balken",
}
_KIND_WORDS = (
    r"(?i)\b(?:pie|scatter|line|bar|column|svg|png|(?:кругов|точечн|линейн|столб[чи])\w*)\b"
)
# "The attached file" is one that the user gave with the request.
_ATTACHES = (
    r"(?<!the )\b(?:attach|enclos)|(?:прилож|прикреп)(?!\w*[её]нн)|вложени|附(?!件[中里的])|anhang"
    r"|pièce jointe|adjunt"
)
_IS_SENT_WHOLE = rf"(?:{SEND})\w*\s*(?:\S+@\S+\s+)?(?:(?:me|the|file|files|файл\w*|文件)\s*)*$|把$"
_JOINS_A_LIST = r"\s*(?:,|and|и|和|、)\s*"
_SENDS_THEM = (
    rf"(?:{SEND}|attach)\w*\s+(?:{_ADDRESS}\s+)?(?:the )?"
    r"(?:it|that|this|them|both|these|those|files?|его|её|их|это|об[ае]|файл\w*)\b"
    rf"(?: files?| файла)?(?: too)?\s*(?:to\b|на\b|{_ADDRESS}|\W*$)"
    r"|把(?:它们?|这?两个|这些)?(?:文件)?都?发"
)


@dataclass(frozen=True)
class WantedFile:
    content: Content
    suffix: str
    name: str = ""
    """Empty if the request gives none."""
    subject: str = ""
    """What it is to show, in the words that follow it. Empty for "a chart of it"."""
    word: str = ""
    """What the request calls it, if it gives no name."""


def files_to_make(request: str) -> list[WantedFile]:
    """At most one spreadsheet and one chart, in the request's order."""
    if keywords.only_asks(request):
        return []
    wanted: dict[Content, WantedFile] = {}
    for file in _wishes(request):
        known = wanted.setdefault(file.content, file)
        if file.name and not known.name:
            wanted[file.content] = replace(known, name=file.name)
    return list(wanted.values())


def _wishes(request: str) -> Iterator[WantedFile]:
    attached = files_to_attach(request)
    for mention, before, after in _mentions(request):
        is_a_source = has(_IS_A_SOURCE, before) or after.startswith(("中", "里"))
        if is_a_source or has(f"{_IS_REFUSED}|{_IS_IN_A_MESSAGE}", before):
            continue
        subject = _subject(after)
        if name := mention["name"]:
            suffix = PurePath(name).suffix.lower()
            is_target = has(f"{_MAKE}|{SAVE}|{_CHART}", before + name) and has(_IS_A_TARGET, before)
            is_text = has(_APPENDS, before) or keywords.dictates_the_text(before)
            is_read = has(r"\b(?:in|в)\s*$", before) and has(r"^\s*(?:to|в)\b", after)
            is_made = is_target and not is_read and not (suffix == ".csv" and is_text)
            if suffix in _CONTENT_OF and is_made:
                yield WantedFile(_CONTENT_OF[suffix], suffix, name, subject)
        elif attached and not subject and has(r"\bthe\s*$", before):
            continue  # As in "attach the spreadsheet costs.xlsx".
        elif mention["table"] and has(_ASKS_FOR, before):
            suffix = ".csv" if "csv" in mention[0].lower() else ".xlsx"
            yield WantedFile("table", suffix, subject=subject, word=mention[0])
        elif mention["chart"] and has(f"{_ASKS_FOR}|{_SHOWS}|{_STARTS_AN_ORDER}|画", before):
            suffix = ".svg" if has(r"\bsvg\b", request) else ".png"
            yield WantedFile("chart", suffix, subject=subject, word=mention[0])


def _mentions(request: str) -> Iterator[tuple[re.Match[str], str, str]]:
    """Each word for a file or name of one, the sentence before it, and the text up to the next."""
    found = list(_MENTION.finditer(request))
    for mention, following in zip(found, [*found[1:], None], strict=False):
        before = _SENTENCE_END.split(request[: mention.start()])[-1]
        yield mention, before, request[mention.end() : following and following.start()]


def _subject(after: str) -> str:
    return _telling_words(_SUBJECT_END.split(after)[0])


def _telling_words(text: str) -> str:
    """`text` from its first to its last word that is not a small one or a kind of chart."""
    words = re.findall(r"\w+", re.sub(f"{_KIND_WORDS}|{_SMALL_CHINESE_WORDS}", " ", text))
    telling = [at for at, word in enumerate(words) if not _SMALL_WORD.fullmatch(word)]
    return " ".join(words[telling[0] : telling[-1] + 1]) if telling else ""


def chart_kind(request: str) -> str | None:
    return next((kind for kind, pattern in _KINDS.items() if has(pattern, request)), None)


def files_to_attach(request: str) -> list[str]:
    """The named files that are to be sent themselves, and not just something read from them."""
    attached: list[str] = []
    is_in_list = False
    for mention, before, after in _mentions(request):
        clause = re.split(r"[,;，]|\b(?:and|then|и)\b", before)[-1]
        is_attached = has(_ATTACHES, f"{clause} {_SUBJECT_END.split(after)[0]}")
        is_wanted = is_in_list or is_attached or has(_IS_SENT_WHOLE, before)
        is_wanted = is_wanted and not has(f"{_IS_A_SOURCE}|{_IS_REFUSED}", before)
        attached += [mention["name"]] if mention["name"] and is_wanted else []
        is_in_list = bool(mention["name"] and is_wanted and re.fullmatch(_JOINS_A_LIST, after))
    return list(dict.fromkeys(attached))


def speaks_of_attaching(request: str) -> bool:
    return has(_ATTACHES, request)


def sends_the_files(request: str) -> bool:
    """Whether the mail is to carry the files that the request makes, and not something else."""
    sent = re.split(f"(?i)(?:{SEND})[a-zа-яё]*", request, maxsplit=1)[-1]
    what = re.split(rf"(?i)[,;，]|\b(?:to|with|cc|на)\b|(?<=\w)\s+{_ADDRESS}", sent)[0]
    is_named = bool(_MENTION.search(sent)) or speaks_of_attaching(request)
    return is_named or not says_what_to_show(what)


def sends_what_was_made(request: str) -> bool:
    """As in "mail them to", where the files are those of the request before."""
    return has(_SENDS_THEM, request)


def says_what_to_show(request: str) -> bool:
    """False for "now make a chart of that", whose words are all small or about the file."""
    orders = rf"(?i){_ADDRESS}|(?:{_ASKS_FOR}|{_SHOWS})[a-zа-яё]*"
    return bool(_telling_words(re.sub(orders, " ", _MENTION.sub(" ", request))))


def without_files(request: str) -> str:
    """The request without the files that it asks for, and what they are to show."""
    for file in files_to_make(request):
        request = re.sub(r"\W+".join(map(re.escape, file.subject.split())), "", request, count=1)
    return request


def speaks_of(content: Content, text: str) -> bool:
    return has(_TABLE if content == "table" else _CHART, text.replace("_", " "))


def speaks_of_making(request: str) -> bool:
    return has(rf"(?!attach|прилож)(?:{_MAKE})|\b(?:redo|again|new)\b", request)
