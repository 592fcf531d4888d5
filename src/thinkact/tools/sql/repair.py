"""Queries to propose in place of one that failed or found nothing, where only one reading fits."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from thinkact.tools.sql.advice import parse
from thinkact.tools.sql.catalog import Column, Table, quoted

_MOST_JOINS = 3

_Link = tuple[Table, str, Table, str]
"""A foreign key, in either direction: a table and its column, and those that they equal."""
_Sources = dict[str, Table]
"""A SELECT's tables, by the names that they have in it."""


def with_joins(query: str, dialect: str, tables: Sequence[Table]) -> str | None:
    """`query` with each column taken from the table that has it, joined by foreign keys."""
    if (tree := parse(query, dialect)) is None:
        return None
    before = tree.sql(dialect)
    for select in list(tree.find_all(exp.Select)):
        if sources := _sources(select, tables):
            _resolve(select, sources, tables)
    return mended if (mended := tree.sql(dialect)) != before else None


def _sources(select: exp.Select, tables: Sequence[Table]) -> _Sources | None:
    """None if it reads anything but the database's own tables."""
    by_name = {each.name.casefold(): each for each in tables}
    read = [e.this for e in select.find_all(exp.From, exp.Join) if e.parent_select is select]
    names = [".".join(p.name for p in e.parts) if isinstance(e, exp.Table) else "" for e in read]
    if not all(each.casefold() in by_name for each in names):
        return None
    return {e.alias_or_name: by_name[name.casefold()] for e, name in zip(read, names, strict=True)}


def _resolve(select: exp.Select, sources: _Sources, tables: Sequence[Table]) -> None:
    outer = (select.parent_select and _sources(select.parent_select, tables)) or {}
    aliases = {each.alias.casefold() for each in select.expressions}
    columns = [
        each
        for each in select.find_all(exp.Column)
        if each.parent_select is select and not each.is_star
        if each.table or each.name.casefold() not in aliases
    ]
    for column in columns:
        if not _holders(column.name, sources) and not _is_found(column, outer):
            # A qualifier that is a table's name says which table is meant.
            named = [each for each in tables if each.name.casefold() == column.table.casefold()]
            wanted = [each for each in named if _has(each, column.name)]
            wanted = wanted or [each for each in tables if _has(each, column.name)]
            # Only an outer join finds the rows that have no partner.
            side = "left" if isinstance(column.parent, exp.Is) else None
            _join(select, sources, _only_path(sources, wanted, tables), side)
    for column in columns:
        holders = _holders(column.name, sources)
        is_ambiguous = len(holders) > 1 and not column.table
        if holders and (is_ambiguous or not _is_found(column, outer | sources)):
            column.set("table", _identifier(holders[0]))


def _has(table: Table, name: str) -> bool:
    return any(each.name.casefold() == name.casefold() for each in table.columns)


def _holders(name: str, sources: _Sources) -> list[str]:
    return [alias for alias, table in sources.items() if _has(table, name)]


def _is_found(column: exp.Column, sources: _Sources) -> bool:
    qualifier = column.table.casefold()
    return any(qualifier in ("", each.casefold()) for each in _holders(column.name, sources))


def _only_path(sources: _Sources, wanted: list[Table], tables: Sequence[Table]) -> list[_Link]:
    """The shortest way to one of `wanted`; none if there are two."""
    links, reached = list(_links(tables)), set(sources.values())
    paths = [[link] for link in links if link[0] in reached and link[2] not in reached]
    for _ in range(_MOST_JOINS):
        if arrived := [path for path in paths if path[-1][2] in wanted]:
            return arrived[0] if len(arrived) == 1 else []
        reached |= {path[-1][2] for path in paths}
        paths = [
            [*path, link]
            for path in paths
            for link in links
            if link[0] is path[-1][2] and link[2] not in reached
        ]
    return []


def _links(tables: Sequence[Table]) -> Iterator[_Link]:
    keys = {
        f"{quoted(table.name)}({quoted(column.name)})".casefold(): (table, column.name)
        for table in tables
        for column in table.columns
    }
    for table in tables:
        # A reference that names no column is to the primary key.
        if len(primary := [each.name for each in table.columns if each.is_key]) == 1:
            keys[quoted(table.name).casefold()] = table, primary[0]
    for table in tables:
        for column in table.columns:
            if target := keys.get(column.refers_to.casefold()):
                yield table, column.name, *target
                yield *target, table, column.name


def _join(select: exp.Select, sources: _Sources, path: list[_Link], side: str | None) -> None:
    for near, own, far, theirs in path:
        alias = next(name for name, table in sources.items() if table is near)
        name = far.name.removeprefix(f"{far.schema}.")
        sides = (exp.column(*map(_identifier, each)) for each in ((own, alias), (theirs, name)))
        table = exp.table_(_identifier(name), far.schema and _identifier(far.schema))
        select.join(table, on=next(sides).eq(next(sides)), join_type=side, copy=False)
        sources[name] = far


def _identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=quoted(name) != name)


def with_known_values(query: str, dialect: str, columns: Sequence[Column]) -> str | None:
    """`query` with values as the data has them, where only case, spaces or a plural differ."""
    tree, is_changed = parse(query, dialect), False
    for test in tree.find_all(exp.EQ, exp.In) if tree else ():
        named = (each for each in columns if each.name.casefold() == test.this.name.casefold())
        known = {value for each in named for value in each.samples if isinstance(value, str)}
        for literal in (test.expression, *test.expressions):
            if literal and literal.is_string and literal.name not in known:
                alike = [each for each in known if _bare(each) == _bare(literal.name)]
                if len(alike) == 1:
                    literal.set("this", alike[0])
                    is_changed = True
    return tree.sql(dialect) if tree and is_changed else None


def _bare(value: str) -> str:
    return "".join(value.casefold().split()).removesuffix("s")
