"""Postgres, asked in such a way that the server itself refuses anything but reading."""

import json
import threading
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from thinkact.errors import missing_extra
from thinkact.tools.sql.catalog import QueryFailed, Rows
from thinkact.tools.sql.results import COUNTED_ROWS, gather
from thinkact.tools.sql.server import Server

_REACHES_FILES = """
SELECT EXISTS (
    SELECT FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER') AND (rolsuper
    OR rolname IN ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program'))
)"""
# A read-only transaction lets a superuser read the server's files, and a query can undo SET ROLE.
# It cannot leave the role of a SECURITY DEFINER function. The rollback removes the function.
_AS_A_READER = """
CREATE FUNCTION pg_temp.as_a_reader(query text, kept int, counted int) RETURNS SETOF text
LANGUAGE plpgsql SECURITY DEFINER SET row_security = off AS $$
DECLARE found_row record; seen int := 0;
BEGIN
    FOR found_row IN EXECUTE query LOOP
        seen := seen + 1;
        IF seen <= kept THEN RETURN NEXT to_json(found_row)::text; END IF;
        EXIT WHEN seen > counted;
    END LOOP;
    RETURN NEXT seen::text;
END $$;
ALTER FUNCTION pg_temp.as_a_reader OWNER TO pg_read_all_data"""


class Postgres(Server):
    dialect = "postgres"

    def __init__(self, url: sa.URL) -> None:
        try:
            import psycopg  # noqa: F401
        except ImportError:
            raise missing_extra("A Postgres database", "postgres") from None
        patience = {} if "connect_timeout" in url.query else {"connect_timeout": 10}
        super().__init__(url.set(drivername="postgresql+psycopg"), connect_args=patience)

    def read(self, query: str, most_rows: int, seconds: float) -> Rows:
        with self._connection() as connection:
            link: Any = connection.connection.driver_connection
            # The query can change statement_timeout for the fetches after its first.
            timer = threading.Timer(seconds + 1, link.cancel_safe)
            timer.daemon = True
            timer.start()
            try:
                _limit_time(link, seconds)
                if link.execute(_REACHES_FILES).fetchone()[0]:
                    return _read_as_a_reader(link, query, most_rows)
                link.execute("SET TRANSACTION READ ONLY")
                # A named cursor takes one statement, and only a query.
                with link.cursor("answer") as cursor:
                    return gather(cursor.execute(query), most_rows)
            finally:
                timer.cancel()

    def _execute(self, connection: sa.Connection, statement: str, seconds: float) -> int:
        link: Any = connection.connection.driver_connection
        _limit_time(link, seconds)
        # A prepared statement cannot hold a second one.
        changed: int = link.execute(statement, prepare=True).rowcount
        return changed

    def _schemas(self, inspector: sa.Inspector) -> list[str | None]:
        not_named = ("information_schema", inspector.default_schema_name)
        return [None, *(each for each in inspector.get_schema_names() if each not in not_named)]


def _limit_time(link: Any, seconds: float) -> None:
    link.execute(f"SET LOCAL statement_timeout = {max(1, round(seconds * 1000))}")


def _read_as_a_reader(link: Any, query: str, most_rows: int) -> Rows:
    try:
        link.execute(_AS_A_READER)
    except link.Error as error:
        raise QueryFailed(
            "this role can reach the server's files, and its rights cannot be lowered here. "
            "The user must connect as an ordinary role"
        ) from error
    link.execute("SET TRANSACTION READ ONLY")
    found = link.execute(
        "SELECT pg_temp.as_a_reader(%s, %s, %s)", [query, most_rows, COUNTED_ROWS]
    ).fetchall()
    *rows, total = (
        json.loads(text, parse_float=Decimal, object_pairs_hook=_Pairs) for (text,) in found
    )
    columns = [name for name, _ in rows[0].pairs] if rows else []
    values = [[value for _, value in row.pairs] for row in rows]
    return Rows(columns, [*values], total, total_is_exact=total <= COUNTED_ROWS)


class _Pairs(dict[str, Any]):
    """Keeps both of two columns that share a name."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs
