"""A query's result as data, and the links that are found between data files."""

import pytest

from thinkact.artifacts import Table
from thinkact.tools import sql_tools


def table_for(query, *sources):
    call = {"type": "tool_call", "id": "1", "name": "run_sql", "args": {"query": query}}
    return Table.of(sql_tools(*sources)[0].invoke(call))


def test_a_result_holds_its_columns_and_rows(shop):
    query = "SELECT id, name, city FROM customers WHERE id > 1 ORDER BY id"
    table = table_for(query, *shop)
    rows = [[2, "Birch", "Oslo"], [3, "Cedar", None]]
    assert table == Table(
        ["id", "name", "city"], rows, total_rows=2, origins=table.origins, query=query
    )


@pytest.mark.parametrize(("rows", "is_whole"), [(500, True), (501, False)])
def test_a_long_result_says_whether_it_is_whole(files_shop, rows, is_whole):
    table = table_for(f"SELECT * FROM range({rows})", *files_shop)
    assert (len(table.rows), table.is_whole) == (500, is_whole)


def test_a_number_that_json_would_change_is_kept_as_text(files_shop):
    query = "SELECT 1180591620717411303425 AS a, 12345678901234567.89 AS b"
    assert table_for(query, *files_shop).rows == [
        ["1180591620717411303425", "12345678901234567.89"]
    ]


@pytest.mark.parametrize(("used", "is_linked"), [(2, True), (3, False)])
def test_files_are_linked_by_a_column_whose_values_are_all_keys(tmp_path, used, is_linked):
    (tmp_path / "rooms.csv").write_text("room_id,floor\n1,Attic\n2,Cellar\n")
    (tmp_path / "lamps.csv").write_text(f"lamp,room_id\nTall,1\nRed,{used}\n")
    [run_sql, *_] = sql_tools(tmp_path / "rooms.csv", tmp_path / "lamps.csv")
    [lamps] = (line for line in run_sql.description.splitlines() if line.startswith("lamps"))
    assert ("rooms" in lamps) == is_linked


def test_a_write_and_a_search_for_tables_return_data(sqlite_shop):
    def artifact(tool, **args):
        return tool.invoke({"type": "tool_call", "id": "1", "name": "t", "args": args}).artifact

    _, write_sql = sql_tools(*sqlite_shop, writable=True)
    deleted = artifact(write_sql, statement="DELETE FROM orders")
    assert deleted == {"kind": "thinkact.write", "rows_changed": 3}
    wide = f"CREATE TABLE wide ({', '.join(f'column_{n}' for n in range(300))})"
    assert artifact(write_sql, statement=wide)["rows_changed"] is None
    _, find_tables = sql_tools(*sqlite_shop)
    assert artifact(find_tables, words="customers")["tables"]["customers"] == ["id", "name", "city"]
