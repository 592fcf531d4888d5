"""Format 1: threads, blobs, checkpoints, writes, effects, spans and requests."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

_NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "thinkact_threads",
        sa.Column("id", _SERIAL, primary_key=True),
        sa.Column("name", _NAME, nullable=False, unique=True),
        sa.Column("family", sa.BigInteger, nullable=False, index=True),
        sa.Column("owner", sa.Text),
        sa.Column("generation", sa.Integer, nullable=False),
        sa.Column("updated", sa.Double, nullable=False),
        sa.Column("settings", sa.Text),
        sa.Column("origin", sa.BigInteger),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "thinkact_blobs",
        sa.Column("family", sa.BigInteger, primary_key=True),
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "thinkact_checkpoints",
        sa.Column("thread", sa.BigInteger, primary_key=True),
        sa.Column("namespace", _NAME, primary_key=True),
        sa.Column("id", _NAME, primary_key=True),
        sa.Column("run_id", _NAME),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "thinkact_writes",
        sa.Column("thread", sa.BigInteger, primary_key=True),
        sa.Column("namespace", _NAME, primary_key=True),
        sa.Column("checkpoint", _NAME, primary_key=True),
        sa.Column("task", _NAME, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "thinkact_effects",
        sa.Column("thread", sa.BigInteger, primary_key=True),
        sa.Column("call_id", _NAME, primary_key=True),
        sa.Column("asked", sa.LargeBinary, primary_key=True),
        sa.Column("family", sa.BigInteger, nullable=False),
        sa.Column("edited", sa.LargeBinary),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("updated", sa.Double, nullable=False),
        sa.Column("body", sa.LargeBinary),
    )
    op.create_table(
        "thinkact_spans",
        sa.Column("id", _SERIAL, primary_key=True),
        sa.Column("thread", sa.BigInteger, nullable=False, index=True),
        sa.Column("ended", sa.Double, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "thinkact_requests",
        sa.Column("id", _SERIAL, primary_key=True),
        sa.Column("thread", sa.BigInteger, nullable=False, index=True),
        sa.Column("key", sa.LargeBinary, unique=True),
        sa.Column("fingerprint", sa.LargeBinary),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("is_cancelled", sa.Boolean, nullable=False),
        sa.Column("work", sa.LargeBinary),
        sa.Column("draft", sa.LargeBinary),
        sa.Column("outcome", sa.LargeBinary),
        sqlite_autoincrement=True,
    )
    op.create_index("thinkact_effects_asked", "thinkact_effects", ["family", "asked"])
    for table, name, columns, condition in (
        ("thinkact_checkpoints", "run", ["run_id"], "run_id IS NOT NULL"),
        ("thinkact_effects", "edited", ["family", "edited"], "edited IS NOT NULL"),
        ("thinkact_effects", "unsettled", ["thread"], "status IN ('waiting', 'started')"),
        ("thinkact_requests", "open", ["thread"], "outcome IS NULL"),
    ):
        where = sa.text(condition)
        op.create_index(
            f"{table}_{name}", table, columns, sqlite_where=where, postgresql_where=where
        )
