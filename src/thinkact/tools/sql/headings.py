"""What a query says about its result's presentation: names for people, and the rows' order."""

import re
from collections.abc import Sequence

from sqlglot import exp

from thinkact.tools.charts.chart import RowOrder
from thinkact.tools.charts.values import could_be_english
from thinkact.tools.sql.catalog import TableSchema
from thinkact.tools.sql.parsing import parse, tables_used

# The English wording, and the one for a name in another language.
_AGGREGATES: dict[type[exp.Expr], tuple[str, str]] = {
    exp.Sum: ("total {}", "{}"),
    exp.Avg: ("average {}", "{} (avg)"),
    exp.Median: ("median {}", "{} (median)"),
    exp.Min: ("lowest {}", "{} (min)"),
    exp.Max: ("highest {}", "{} (max)"),
    exp.Count: ("{} count", "{} (count)"),
}
_OPERATORS: dict[type[exp.Expr], str] = {exp.Add: "+", exp.Sub: "−", exp.Mul: "×", exp.Div: "/"}
_SAME_VALUE = (exp.Round, exp.Cast, exp.Coalesce, exp.Nullif, exp.Trim, exp.Lower, exp.Upper)
# How functions and formats name a part of a date, from the shortest period to the longest.
_PERIODS = {
    "hour": r"\bhour\b|%H\b",
    "day": r"\bday\b|%d\b|\bDD\b",
    "week": r"\bweek\b|%W\b",
    "month": r"\bmonth(name)?\b|%[mbB]\b|\bMM\b",
    "quarter": r"\bquarter\b",
    "year": r"\byear\b|%Y\b|\bYYYY\b",
}


def readable_names(query: str, dialect: str, columns: list[str]) -> list[str]:
    """A heading for each column, such as "Total amount" for `round(sum(Amount), 2)`."""
    tree = parse(query, dialect)
    selected = tree.selects if isinstance(tree, exp.Query) else []
    if len(selected) == len(columns) and not any(node.is_star for node in selected):
        names = [
            _describe(node, dialect) or name for node, name in zip(selected, columns, strict=True)
        ]
    else:
        names = list(map(_words, columns))
    return [name[:1].upper() + name[1:] if name[1:2].islower() else name for name in names]


def row_order(query: str, dialect: str) -> RowOrder:
    tree = parse(query, dialect)
    if tree is None or any(select.args.get("order") for select in tree.find_all(exp.Query)):
        return "sorted"
    return "arbitrary" if tree.find(exp.Group) else "stored"


def source_titles(query: str, tables: Sequence[TableSchema]) -> list[str]:
    """What stands above the query's tables in their files, which often names the unit."""
    readings = [table.reading for table in tables_used(query, tables)]
    return list(dict.fromkeys(reading.title for reading in readings if reading and reading.title))


def _describe(node: exp.Expr, dialect: str) -> str:
    if isinstance(node, exp.Alias | exp.Column):
        return _words(node.output_name)
    if isinstance(node, _SAME_VALUE):
        return _describe(node.this, dialect)
    if isinstance(node, exp.Paren):
        return f"({_describe(node.this, dialect)})"
    if isinstance(node, exp.Distinct):
        return ", ".join(_describe(part, dialect) for part in node.expressions)
    if isinstance(node, exp.Count) and not node.find(exp.Column):
        return "count"
    if wordings := _AGGREGATES.get(type(node)):
        name = _describe(node.this, dialect)
        wording = wordings[0] if could_be_english(name) else wordings[1]
        return (
            name if name.startswith("total") and isinstance(node, exp.Sum) else wording.format(name)
        )
    if sign := _OPERATORS.get(type(node)):
        return f"{_describe(node.this, dialect)} {sign} {_describe(node.expression, dialect)}"
    sql = node.sql(dialect)
    used = {column.name for column in node.find_all(exp.Column)}
    if len(used) != 1 or node.find(exp.AggFunc, exp.Case, exp.If):
        return sql
    name = _words(used.pop())
    unnamed = node.transform(lambda part: exp.column("x") if isinstance(part, exp.Column) else part)
    for period, pattern in _PERIODS.items():
        if re.search(pattern, unnamed.sql(dialect), re.IGNORECASE):
            return period if could_be_english(name) else name
    return name if isinstance(node, exp.Substring | exp.Left | exp.Date) else sql


def _words(name: str) -> str:
    """`unit_price` and `UnitPrice` as "unit price". Capitals such as USD stay."""
    if " " in name:
        return name
    words = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", name).split("_")
    return " ".join(word.lower() if word[1:].islower() else word for word in words).strip() or name
