"""How connections to SQLite and to Postgres are made. On both, we send BEGIN ourselves."""

import re
import sqlite3
import time
from importlib.util import find_spec
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from thinkact.errors import SetupError, missing_extra

BUSY_SECONDS = 30
_CONNECTIONS = 12
_IDLE_SECONDS = 1


def sqlite_engine(path: Path) -> sa.Engine:
    def connect() -> sqlite3.Connection:
        # mode=rw: a journal that was deleted under us is an error, not a new, empty file.
        connection = sqlite3.connect(
            f"{path.as_uri()}?mode=rw",
            uri=True,
            timeout=BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
        # A small log that is written over, since syncing a file that grows costs more.
        connection.execute("PRAGMA wal_autocheckpoint = 100")
        return connection

    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.QueuePool)


def postgres_engine(url: str) -> sa.Engine:
    if not find_spec("psycopg"):
        raise missing_extra("A Postgres journal", "postgres")
    try:
        parsed = sa.make_url(url).set(drivername="postgresql+psycopg")
    except (sa.exc.ArgumentError, ValueError):
        raise SetupError(
            "The journal's URL is malformed. Write it as postgresql://USER:PASSWORD@HOST/DATABASE."
        ) from None
    if "@" in (parsed.host or "") or re.search("@.*/", parsed.database or ""):
        # The rest of the password would be taken for the host, looked up, and named in an error.
        raise SetupError("The journal's URL has an @ in its password. Write it as %40.")
    timeout = parsed.query.get("connect_timeout", 10)
    options = {"connect_timeout": timeout, "client_encoding": "utf8"}
    engine = sa.create_engine(
        parsed,
        pool_size=_CONNECTIONS,
        max_overflow=0,
        pool_use_lifo=True,
        isolation_level="AUTOCOMMIT",
        connect_args=options,
    )
    _ping_doubtful_connections(engine)

    @sa.event.listens_for(engine, "connect")
    def turn_jit_off(connection: Any, _: Any) -> None:
        # In a large journal, compiling a listing's query takes longer than running it.
        connection.execute("SET jit = off")

    return engine


def _ping_doubtful_connections(engine: sa.Engine) -> None:
    """Replace dead connections, as `pool_pre_ping` does, but with no round trip for a busy one."""

    @sa.event.listens_for(engine, "checkout")
    def check(connection: Any, record: Any, _: Any) -> None:
        now = time.monotonic()
        was_idle = now - record.info.get("taken_at", now) > _IDLE_SECONDS
        record.info["taken_at"] = now
        try:
            # A server that has closed the connection leaves something to read on its socket.
            if was_idle or wait([connection], timeout=0):
                engine.dialect.do_ping(connection)
        except engine.dialect.loaded_dbapi.Error as error:
            raise sa.exc.InvalidatePoolError from error


def keeps_sessions(engine: sa.Engine) -> bool:
    """Whether a connection has a Postgres session to itself, which a pooler may not give it.

    Behind a busy pooler it can be wrong by chance, but only by saying yes.
    """
    with engine.connect() as first:
        driver: Any = first.connection.driver_connection
        session = _session_of(first)
        if session == driver.info.backend_pid:
            return True  # A pooler announces an id of its own.
        with engine.connect() as second:
            other = _session_of(second)
            again = _session_of(first), _session_of(second)
    return session != other and again == (session, other)


def _session_of(connection: sa.Connection) -> int:
    return int(connection.exec_driver_sql("SELECT pg_backend_pid()").scalar_one())
