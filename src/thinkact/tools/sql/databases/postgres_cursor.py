"""A cursor over a Postgres query that can only read, even if the role is a superuser."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.adapt import Loader, Transformer
from psycopg.pq import Format

from thinkact.tools.sql.catalog import QueryFailed
from thinkact.tools.sql.fetching import MAX_RESULT_CHARS

_CAN_REACH_FILES = """
SELECT EXISTS (
    SELECT FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER') AND (rolsuper
    OR rolname IN ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program'))
)"""
# A read-only transaction lets a superuser read the server's files, and a query can undo SET ROLE.
# It cannot leave the role of a SECURITY DEFINER function. The rollback removes the functions.
_CREATE_READER_FUNCTIONS = """
CREATE FUNCTION pg_temp.open_as_a_reader(query text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET row_security = off AS $$
DECLARE answer refcursor := 'answer';
BEGIN
    OPEN answer NO SCROLL FOR EXECUTE query;
END $$;
CREATE FUNCTION pg_temp.fetch_as_a_reader(wanted int, room bigint)
RETURNS SETOF text LANGUAGE plpgsql SECURITY DEFINER SET row_security = off AS $$
DECLARE answer refcursor := 'answer'; found_row record; line text;
BEGIN
    FOR counted IN 1..wanted LOOP
        FETCH answer INTO found_row;
        EXIT WHEN NOT FOUND;
        line := found_row::pg_catalog.text;
        RETURN NEXT line;
        room := room - length(line);
        EXIT WHEN room < 0;
    END LOOP;
END $$;
ALTER FUNCTION pg_temp.open_as_a_reader OWNER TO pg_read_all_data;
ALTER FUNCTION pg_temp.fetch_as_a_reader OWNER TO pg_read_all_data"""
_TIME_TYPES = ("date", "time", "timetz", "timestamp", "timestamptz", "interval")


@contextmanager
def read_only_cursor(driver: Any, query: str) -> Iterator[Any]:
    """A cursor on the server takes one statement, and only a query."""
    for name in _TIME_TYPES:
        driver.adapters.register_loader(name, _TimeOrTextLoader)
    if driver.execute(_CAN_REACH_FILES).fetchone()[0]:
        yield _UnprivilegedCursor(driver, query)
        return
    driver.execute("SET TRANSACTION READ ONLY")
    with driver.cursor("answer") as cursor:
        yield cursor.execute(query)


class _UnprivilegedCursor:
    """Runs each step of a query as pg_read_all_data."""

    def __init__(self, driver: Any, query: str) -> None:
        try:
            driver.execute(_CREATE_READER_FUNCTIONS)
        except psycopg.Error as error:
            raise QueryFailed(
                "this role can reach the server's files, and its rights cannot be lowered here. "
                "The user must connect as an ordinary role"
            ) from error
        driver.execute("SET TRANSACTION READ ONLY")
        driver.execute("SELECT pg_temp.open_as_a_reader(%s)", [query])
        shape = driver.pgconn.describe_portal(b"answer")
        columns, types = range(shape.nfields), Transformer(driver)
        self.description = [(shape.fname(n).decode(driver.info.encoding),) for n in columns]
        self._loaders = [types.get_loader(shape.ftype(n), Format.TEXT) for n in columns]
        self._record = types.get_loader(psycopg.postgres.types["record"].oid, Format.TEXT)
        self._driver, self._encoding = driver, driver.info.encoding

    def fetchmany(self, size: int) -> list[tuple[Any, ...]]:
        fetch = "SELECT pg_temp.fetch_as_a_reader(%s, %s)"
        found = self._driver.execute(fetch, [size, MAX_RESULT_CHARS]).pgresult
        return [self._typed(found.get_value(row, 0)) for row in range(found.ntuples)]

    def _typed(self, record: bytes) -> tuple[Any, ...]:
        """The values of a row's text, such as (1,"a b",). A lone NULL is written as ()."""
        texts = self._record.load(record) or [None] * len(self._loaders)
        return tuple(
            None if text is None else loader.load(text.encode(self._encoding))
            for loader, text in zip(self._loaders, texts, strict=True)
        )


class _TimeOrTextLoader(Loader):
    """Gives as text what Python has no value for, such as the date infinity or the time 24:00."""

    def __init__(self, oid: int, context: Any = None) -> None:
        super().__init__(oid, context)
        usual: Any = psycopg.adapters.get_loader(oid, Format.TEXT)
        self._usual = usual(oid, context)

    def load(self, data: Any) -> Any:
        try:
            return self._usual.load(data)
        except (psycopg.DataError, NotImplementedError):
            return bytes(data).decode()
