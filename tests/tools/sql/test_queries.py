import sqlite3
from contextlib import closing

import duckdb
import psycopg
import pytest
from langchain_core.tools import ToolException

from tests.support.serving import until
from thinkact import SetupError
from thinkact.tools import sql_tools

COUNT_TO = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n{}) SELECT {} FROM n"


def caller(*sources, **options):
    run_sql = sql_tools(*sources, **options)[0]
    return lambda query: run_sql.invoke({"query": query})


def test_a_result_has_names_and_a_count(shop):
    ask = caller(*shop)
    joined = (
        "SELECT name, sum(total) AS spent FROM customers c JOIN orders o ON o.customer_id = c.id "
        "WHERE name LIKE '%r%' GROUP BY name ORDER BY name;"
    )
    assert ask(joined) == "2 rows:\nname | spent\nAlder | 30.5\nBirch | 5"
    assert ask("SELECT id, city FROM customers WHERE id = 3") == "1 row:\nid = 3\ncity = NULL"
    cut = ask(COUNT_TO.format(" WHERE i < 1000", "i")).splitlines()
    assert cut[0].startswith("1,000 rows, cut to the first 50")
    assert cut[-1] == "50"


def test_a_wrong_name_gets_the_nearest_right_one(shop):
    ask = caller(*shop)
    with pytest.raises(ToolException, match=r"no column totl.*orders\.total"):
        ask("SELECT totl FROM orders")
    with pytest.raises(ToolException, match=r"no column nmae"):
        ask('SELECT id FROM customers WHERE "nmae" > 5')
    with pytest.raises(ToolException, match=r"no table customer\. The nearest are:\ncustomers\("):
        ask("SELECT * FROM customer")
    assert "city has the value 'Oslo'" in ask("SELECT count(*) FROM customers WHERE city = 'oslo'")


def test_nothing_but_reading_the_tables_works(shop, tmp_path):
    ask = caller(*shop)
    other, made = tmp_path / "other.csv", tmp_path / "made"
    other.write_text("a\nprivate\n")
    before = ask("SELECT * FROM orders")
    for query in (
        "DROP TABLE orders",
        "UPDATE orders SET total = 0",
        "WITH gone AS (SELECT 1) DELETE FROM orders",
        "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
        "SELECT 1; DELETE FROM orders",
        "SELECT 1; COMMIT; DELETE FROM orders",
        "SELECT * INTO copied FROM orders",
        "CREATE TEMP TABLE scratch AS SELECT 1",
        f"ATTACH '{made}' AS made",
        f"VACUUM INTO '{made}'",
        f"COPY orders TO '{made}'",
        "PRAGMA user_version = 5",
        "SET enable_external_access = true",
        f"SELECT * FROM '{other}'",
        f"SELECT * FROM read_text('{other}')",
        "SELECT pg_read_file('PG_VERSION')",
        "SELECT set_config('role', 'none', true), "
        "query_to_xml('SELECT pg_read_file(''PG_VERSION'')', true, true, '')",
        "",
    ):
        with pytest.raises(ToolException):
            ask(query)
    assert ask("SELECT * FROM orders") == before
    assert not made.exists()


def test_an_endless_query_is_stopped(shop):
    ask = caller(*shop, seconds=0.3)
    with pytest.raises(ToolException, match=r"stopped after 0\.3 s"):
        ask(COUNT_TO.format("", "count(*)"))

    def count():
        try:
            return ask("SELECT count(*) AS n FROM orders")
        except ToolException as error:
            if "stopped after" not in str(error):  # On a busy machine, any query may be.
                raise

    assert until(count) == "1 row:\nn = 3"


@pytest.mark.parametrize("kind", ["sqlite", "superuser"])
def test_the_schema_shows_keys_and_samples(kind, request):
    (run_sql,) = sql_tools(*request.getfixturevalue(f"{kind}_shop"))
    assert "customer_id REFERENCES customers(id)" in run_sql.description
    assert "id PRIMARY KEY" in run_sql.description
    assert "'Oslo'" in run_sql.description


def test_postgres_tables_outside_the_default_schema(superuser_shop):
    with psycopg.connect(superuser_shop[0]) as connection:
        connection.execute('CREATE SCHEMA "Old Shop"; CREATE VIEW "Old Shop".sums AS SELECT 7 AS n')
    (run_sql,) = sql_tools(*superuser_shop)
    assert '"Old Shop".sums(n INTEGER /* 7 */)' in run_sql.description


@pytest.mark.parametrize("kind", ["sqlite", "owner"])
def test_writing_is_a_separate_tool_that_commits(kind, request):
    shop = request.getfixturevalue(f"{kind}_shop")
    assert [tool.name for tool in sql_tools(*shop)] == ["run_sql"]
    run_sql, write_sql = sql_tools(*shop, writable=True)
    assert write_sql.metadata["effect"] == "write"
    assert (
        write_sql.invoke("UPDATE orders SET total = 1 WHERE id < 3") == "Committed: 2 rows changed."
    )
    for refused in ("DELETE FROM orders; DELETE FROM customers", "DELETE FROM customers"):
        with pytest.raises(ToolException, match="Nothing was changed"):
            write_sql.invoke(refused)
    assert caller(*shop)("SELECT sum(total) AS t FROM orders") == "1 row:\nt = 7"
    assert write_sql.invoke("CREATE TABLE notes (body TEXT)") == "Committed."
    assert run_sql.invoke('SELECT "body" FROM notes').startswith("0 rows")


def test_files_cannot_be_written(files_shop):
    with pytest.raises(SetupError, match="Only one database"):
        sql_tools(*files_shop, writable=True)


def test_every_kind_of_source_joins(superuser_shop, sqlite_shop, tmp_path):
    (tmp_path / "cities.jsonl").write_text('{"city": "Oslo", "country": "NO"}\n')
    duckdb.sql(f"COPY (SELECT 'NO' AS country, 0.25 AS vat) TO '{tmp_path}/rates.parquet'")
    ask = caller(
        *superuser_shop, *sqlite_shop, tmp_path / "cities.jsonl", tmp_path / "rates.parquet"
    )
    query = (
        "SELECT sum(total * vat) AS tax FROM customers c "
        "JOIN shop_orders o ON o.customer_id = c.id "
        "JOIN cities USING (city) JOIN rates USING (country)"
    )
    assert ask(query) == "1 row:\ntax = 8.875"
    assert ask("SELECT count(city) AS n FROM customers") == "1 row:\nn = 2"

    with closing(sqlite3.connect(sqlite_shop[0])) as connection, connection:
        connection.execute("DELETE FROM orders WHERE id > 1")
    assert ask(query) == "1 row:\ntax = 2.625"
    (tmp_path / "cities.jsonl").write_text('{"city": "Bergen", "country": "NO"}\n')
    assert ask(query) == "1 row:\ntax = NULL"


def test_a_folder_stands_for_its_data_files(files_shop, tmp_path):
    (tmp_path / "~$orders.xlsx").write_text("a lock file")
    assert caller(tmp_path)("SELECT count(*) AS n FROM orders, customers") == "1 row:\nn = 9"


def test_hundreds_of_tables_show_the_relevant_part(sqlite_shop):
    with closing(sqlite3.connect(sqlite_shop[0])) as connection:
        for number in range(400):
            connection.execute(f"CREATE TABLE log_{number} (id INTEGER PRIMARY KEY, line TEXT)")
        connection.execute("CREATE TABLE WarehouseStock (sku TEXT, on_hand INTEGER)")
    run_sql, find_tables = sql_tools(*sqlite_shop, topic="What was our largest order?")
    assert len(run_sql.description) < 2500
    assert "orders(id" in run_sql.description
    assert "customers(id" in run_sql.description
    assert "on_hand" not in run_sql.description
    assert find_tables.invoke("stock in warehouses").startswith("WarehouseStock(sku TEXT, on_hand")


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("absent.db", "no file absent.db"),
        ("sqlite:///absent.db", "no file absent.db"),
        ("https://example.com/a.csv", "not downloaded"),
        ("nosuchkind://u:hunter2@db.invalid/x", "install its driver"),
    ],
)
def test_a_bad_source_is_named(source, said, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SetupError, match=said) as raised:
        sql_tools(source)
    assert "hunter2" not in str(raised.value)
    assert not list(tmp_path.iterdir())


def test_a_missing_postgres_database_keeps_its_password(postgres_url):
    with pytest.raises(SetupError, match="does not exist") as raised:
        sql_tools(postgres_url.replace("@", ":hunter2@") + "_absent")
    assert "hunter2" not in str(raised.value)
