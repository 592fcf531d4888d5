"""What a row's own text says: that it is empty, a footnote, the header again, or named a total."""

from collections.abc import Sequence

from thinkact.tools.sql.files.header import RULED_LINE
from thinkact.tools.sql.files.parsers import SPACES, cleaned, literal, matches

MARK = "__non_data__"
"""A column that is NULL for a record, '' for an empty row, or else a kind and the row's text."""
HEADER, NOTE, TOTAL = "h", "n", "t"

TOTAL_WORDS = (
    r"(?:(?:grand|sub|sous)[- ]?)?tota(?:ls?|le|al|lt|ux|les)|sum|(?:zwischen|gesamt)?summe"
    r"|(?:ins)?gesamt|(?:gesamt)?ergebnis|razem|ogółem|celkem|összesen|yhteensä|toplam|jumlah"
    r"|(?:общий |под|промежуточный )?итого?|всего|всього|разом|σύνολο"
    r"|المجموع|الإجمالي|합계|소계|총계"
)
UNSPACED_TOTAL_WORDS = r"[合总總小] *[计計]|汇总|総計|集計"
"""In scripts that put no space between words."""
TOTAL_LABEL_PATTERN = (
    rf"(?i)(?:{TOTAL_WORDS}|{UNSPACED_TOTAL_WORDS})(?: *[:：(].*| (?:for|по|за|général|general).*)?"
    r"|(?:sub-?total|итого|всего) .*"
)
_BREAK = r"[\x00-@\[-`{-~\x{a0}–—]"
TOTAL_WORD_PATTERN = rf"(?:^|{_BREAK})(?i:{TOTAL_WORDS})(?:{_BREAK}|$)|{UNSPACED_TOTAL_WORDS}"
_ONLY_LINES = rf"{RULED_LINE}|[-–— ]+"
"""A ruled line, or a dash in each cell."""
_FOOTNOTE = (
    r"(?is)(?:sources?|notes?|источник|примечани[ея]|注|备注|数据来源) *[:：].*|[*#] .*"
    r"|(?:generated|exported|printed|сформировано?) .*|\(?\d+ (?:rows?|records?).*"
)


def mark_sql(names: Sequence[str]) -> str:
    """SQL for MARK. A row marked TOTAL is only kept from deciding the columns' types."""
    if len(names) == 1:
        cell = cleaned("c0")
        return f"CASE WHEN {cell} IS NULL OR {matches(cell, RULED_LINE)} THEN '' END"
    marked = f"{TOTAL_LABEL_PATTERN}|{_FOOTNOTE}|{_ONLY_LINES}"
    suspect = f"[{SPACES}]*(?:{marked})?[{SPACES}]*"
    # Most long tables begin with an id or a date, which is quicker to tell without a pattern.
    is_id = "c0 >= '0' AND c0 < ':' AND NOT contains(c0, ' ')"
    is_no_label = f"CASE WHEN {is_id} THEN true ELSE NOT {matches('c0', suspect)} END"
    is_plainly_a_record = f"c0 != {literal(names[0])} AND {is_no_label}"
    # The cells are named once, in a list: DuckDB sets memory aside for each use of a column.
    listed = ", ".join(f"c{at}" for at in range(len(names)))
    cells = f"list_transform([{listed}], lambda cell: {cleaned('cell')})"
    filled = "list_filter(cells, lambda cell: cell IS NOT NULL)"
    first, whole = f"{filled}[1]", f"array_to_string({filled}, ' ')"
    rest = f"substr({whole}, length({first}) + 1)"
    # A firm named Total has a city; a total has only numbers beside it.
    only_numbers = matches(
        rest, r"(?:[^\pL]|\d[eE]|руб|元)*\d(?:[^\pL]|руб|元)*|(?: #NOT CALCULATED)+"
    )
    is_header = f"cells[1] = {literal(names[0])} AND cells[2] = {literal(names[1])}"
    verdict = f"""CASE
        WHEN {first} IS NULL THEN ''
        WHEN {is_header} THEN '{HEADER}' || {whole}
        WHEN NOT {matches(first, marked)} THEN NULL
        WHEN {matches(whole, _ONLY_LINES)} THEN ''
        WHEN {matches(first, TOTAL_LABEL_PATTERN)} AND {only_numbers} THEN '{TOTAL}' || {whole}
        WHEN {matches(first, _FOOTNOTE)} AND {rest} = '' THEN '{NOTE}' || {whole}
    END"""
    judged = f"list_transform([{cells}], lambda cells: {verdict})[1]"
    return f"CASE WHEN {is_plainly_a_record} THEN NULL ELSE {judged} END"
