"""Format 1: threads, blobs, checkpoints, writes and effects."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

_NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "thinkact_threads",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("name", _NAME, nullable=False, unique=True),
        sa.Column("family", sa.BigInteger, nullable=False, index=True),
        sa.Column("owner", sa.Text),
        sa.Column("generation", sa.Integer, nullable=False),
        sa.Column("updated", sa.Double, nullable=False),
        sa.Column("settings", sa.Text),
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
    op.create_index("thinkact_effects_asked", "thinkact_effects", ["family", "asked"])
    for name, table, columns in (
        ("thinkact_checkpoints_run", "thinkact_checkpoints", ["run_id"]),
        ("thinkact_effects_edited", "thinkact_effects", ["family", "edited"]),
    ):
        is_set = sa.text(f"{columns[-1]} IS NOT NULL")
        op.create_index(name, table, columns, sqlite_where=is_set, postgresql_where=is_set)
