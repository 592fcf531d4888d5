"""The journal's tables. Any change here needs a migration, and a new FORMAT."""

import re
from typing import Any

import sqlalchemy as sa

FORMAT = "2"
VERSION_TABLE = "thinkact_version"

_ESCAPED = re.compile("[\\\\\x00\ud800-\udfff]")
_ESCAPE = re.compile(r"\\(.{4})")


def escape_name(name: str) -> str:
    """Spell out NUL and lone surrogates, which a database refuses in text."""
    return _ESCAPED.sub(lambda found: f"\\{ord(found[0]):04x}", name)


def unescape_name(stored: str) -> str:
    return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), stored)


class Name(sa.TypeDecorator[str]):
    """Text that may hold NUL or a lone surrogate, and sorts by its bytes."""

    impl = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Any) -> str | None:
        return value and escape_name(value)

    def process_result_value(self, value: str | None, dialect: Any) -> str | None:
        return value and unescape_name(value)


metadata = sa.MetaData()
_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")
# As text, since a partial index is used only by a query that spells out its condition.
IS_UNSETTLED = sa.text("status IN ('waiting', 'started')")


def _partial_index(name: str, *columns: str, where: str) -> sa.Index:
    return sa.Index(name, *columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


threads = sa.Table(
    "thinkact_threads",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("name", Name, nullable=False, unique=True),
    # A thread and its forks are a family: they share blobs, and see each other's ledger entries.
    sa.Column("family", sa.BigInteger, nullable=False, index=True),
    # The token of the latest lock holder. An earlier holder's writes are refused.
    sa.Column("owner", sa.Text),
    # Goes up when blobs are removed, so that no writer trusts what it remembers of them.
    sa.Column("generation", sa.Integer, nullable=False),
    sa.Column("updated", sa.Double, nullable=False),
    sa.Column("settings", sa.Text),
    # The thread that it was forked from.
    sa.Column("origin", sa.BigInteger),
    # The user for whom it runs, if a server with keys has worked on it. See `record_user`.
    sa.Column("user_name", Name),
    # LangGraph's runtime context as JSON, from the latest run that came with one.
    sa.Column("context", sa.Text),
    # How many questions of the graph's own interrupts wait. The ledger does not know of them.
    sa.Column("interrupts", sa.Integer),
    sqlite_autoincrement=True,
)

blobs = sa.Table(
    "thinkact_blobs",
    metadata,
    sa.Column("family", sa.BigInteger, primary_key=True),
    sa.Column("digest", sa.LargeBinary, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

checkpoints = sa.Table(
    "thinkact_checkpoints",
    metadata,
    sa.Column("thread", sa.BigInteger, primary_key=True),
    sa.Column("namespace", Name, primary_key=True),
    sa.Column("id", Name, primary_key=True),
    sa.Column("run_id", Name),
    sa.Column("body", sa.LargeBinary, nullable=False),
    _partial_index("thinkact_checkpoints_run", "run_id", where="run_id IS NOT NULL"),
)

writes = sa.Table(
    "thinkact_writes",
    metadata,
    sa.Column("thread", sa.BigInteger, primary_key=True),
    sa.Column("namespace", Name, primary_key=True),
    sa.Column("checkpoint", Name, primary_key=True),
    sa.Column("task", Name, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# The ledger.
effects = sa.Table(
    "thinkact_effects",
    metadata,
    sa.Column("thread", sa.BigInteger, primary_key=True),
    sa.Column("call_id", Name, primary_key=True),
    sa.Column("asked", sa.LargeBinary, primary_key=True),
    sa.Column("family", sa.BigInteger, nullable=False),
    sa.Column("edited", sa.LargeBinary),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("updated", sa.Double, nullable=False),
    sa.Column("body", sa.LargeBinary),
    # For the audit: when its latest attempt began, and the rule by which nobody was asked.
    sa.Column("started", sa.Double),
    sa.Column("rule", sa.Text),
    sa.Index("thinkact_effects_asked", "family", "asked"),
    _partial_index("thinkact_effects_unsettled", "thread", where=IS_UNSETTLED.text),
    _partial_index("thinkact_effects_edited", "family", "edited", where="edited IS NOT NULL"),
)

# Who decided what. A user's rows outlast their thread, without its text; see decision_log.py.
decisions = sa.Table(
    "thinkact_decisions",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("thread", sa.BigInteger, nullable=False),
    sa.Column("call_id", Name, nullable=False, index=True),
    sa.Column("decided", sa.Double, nullable=False),
    sa.Column("deleted", sa.Double),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Index("thinkact_decisions_of_call", "thread", "call_id"),
    sqlite_autoincrement=True,
)

# The waiting calls that the webhook has announced, or is trying to.
announcements = sa.Table(
    "thinkact_announcements",
    metadata,
    sa.Column("thread", sa.BigInteger, primary_key=True),
    sa.Column("question", sa.Text, primary_key=True),
    sa.Column("attempts", sa.Integer, nullable=False),
    # When it may be tried again. Null once it is delivered.
    sa.Column("due", sa.Double),
)

spans = sa.Table(
    "thinkact_spans",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("thread", sa.BigInteger, nullable=False, index=True),
    sa.Column("ended", sa.Double, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

requests = sa.Table(
    "thinkact_requests",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("thread", sa.BigInteger, nullable=False, index=True),
    # Digests of the client's idempotency key, and of what it asked with that key.
    sa.Column("key", sa.LargeBinary, unique=True),
    sa.Column("fingerprint", sa.LargeBinary),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("is_cancelled", sa.Boolean, nullable=False),
    sa.Column("work", sa.LargeBinary),
    sa.Column("draft", sa.LargeBinary),
    sa.Column("outcome", sa.LargeBinary),
    # When it was accepted, and then when it ended.
    sa.Column("updated", sa.Double, nullable=False, server_default="0"),
    # The thread's `owner` when it was found to wait for a decision.
    sa.Column("held_by", sa.Text),
    # Set if a client waits for the run's answer; see retries.py.
    sa.Column("client", sa.Text),
    _partial_index("thinkact_requests_open", "thread", where="outcome IS NULL"),
    _partial_index("thinkact_requests_retry", "fingerprint", "updated", where="client IS NOT NULL"),
    sqlite_autoincrement=True,
)

sessions = sa.Table(
    "thinkact_sessions",
    metadata,
    # Of the token in the cookie.
    sa.Column("digest", sa.LargeBinary, primary_key=True),
    # Ties the token to a user and an API key.
    sa.Column("signature", sa.LargeBinary, nullable=False),
    sa.Column("expires", sa.Double, nullable=False),
)

# LangGraph's store. It belongs to no thread.
items = sa.Table(
    "thinkact_items",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    # Of the namespace and the key, which may be too long for an index of Postgres.
    sa.Column("digest", sa.LargeBinary, nullable=False, unique=True),
    # Each label with a full stop after it.
    sa.Column("namespace", Name, nullable=False, index=True),
    sa.Column("key", Name, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("updated", sa.Double, nullable=False),
)

uploads = sa.Table(
    "thinkact_uploads",
    metadata,
    sa.Column("thread", sa.BigInteger, primary_key=True),
    sa.Column("name", Name, primary_key=True),
    sa.Column("content", sa.BigInteger, nullable=False, index=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("sha256", sa.Text, nullable=False),
    sa.Column("added", sa.Double, nullable=False),
    sa.Column("reading", sa.Text, nullable=False),
    # The message that an image went with.
    sa.Column("message", Name),
)

# Apart from the uploads, since a thread's forks share them.
upload_contents = sa.Table(
    "thinkact_upload_contents",
    metadata,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# Whoever takes the thread's lock next may decide, so that ends the hold.
IS_HELD = (
    requests.c.held_by.is_not(None)
    & (requests.c.held_by == threads.c.owner)
    & ~requests.c.is_cancelled
)

_own = checkpoints.alias()
_LATEST_CHECKPOINT = (
    sa.select(_own.c.id)
    .where(_own.c.thread == threads.c.id, _own.c.namespace == "")
    .order_by(_own.c.id.desc())
    .limit(1)
    .correlate(threads)
    .scalar_subquery()
)
# The thread's latest checkpoint has pending writes, as one with an interrupt does.
IS_IN_MID_STEP = sa.exists().where(
    writes.c.thread == threads.c.id,
    writes.c.namespace == "",
    writes.c.checkpoint == _LATEST_CHECKPOINT,
)


def id_of_thread(name: str) -> sa.ScalarSelect[int]:
    return sa.select(threads.c.id).where(threads.c.name == name).scalar_subquery()


def record_user(connection: sa.Connection, thread_id: int, prefix: str) -> None:
    """Store the user from `prefix`, the "USER:" of a thread that a server has accepted work for.

    Names say who may see a thread. But without keys anybody can choose a name with a colon, so
    only this says for whom its tools run.
    """
    if user := prefix.removesuffix(":"):
        connection.execute(threads.update().where(threads.c.id == thread_id).values(user_name=user))


def name_starts_with(prefix: str) -> sa.ColumnElement[bool]:
    """Select threads by a prefix. It is a range, since LIKE ignores case in SQLite."""
    if not prefix:
        return sa.true()
    return (threads.c.name >= prefix) & (threads.c.name < prefix[:-1] + chr(ord(prefix[-1]) + 1))
