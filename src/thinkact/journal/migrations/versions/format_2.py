"""Format 2: the page's sessions, and what holds a request back or lets a retry find it."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

_NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def _add_decisions() -> None:
    op.add_column("thinkact_effects", sa.Column("started", sa.Double))
    op.add_column("thinkact_effects", sa.Column("rule", sa.Text))
    op.create_table(
        "thinkact_decisions",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("thread", sa.BigInteger, nullable=False),
        sa.Column("call_id", _NAME, nullable=False, index=True),
        sa.Column("decided", sa.Double, nullable=False),
        sa.Column("deleted", sa.Double),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("thinkact_decisions_of_call", "thinkact_decisions", ["thread", "call_id"])
    op.create_table(
        "thinkact_announcements",
        sa.Column("thread", sa.BigInteger, primary_key=True),
        sa.Column("question", sa.Text, primary_key=True),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("due", sa.Double),
    )


def upgrade() -> None:
    _add_decisions()
    op.create_table(
        "thinkact_items",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("digest", sa.LargeBinary, nullable=False, unique=True),
        sa.Column("namespace", _NAME, nullable=False, index=True),
        sa.Column("key", _NAME, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("updated", sa.Double, nullable=False),
    )
    op.create_table(
        "thinkact_sessions",
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sa.Column("signature", sa.LargeBinary, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
    )
    op.create_table(
        "thinkact_uploads",
        sa.Column("thread", sa.BigInteger, primary_key=True),
        sa.Column("name", _NAME, primary_key=True),
        sa.Column("content", sa.BigInteger, nullable=False, index=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("added", sa.Double, nullable=False),
        sa.Column("reading", sa.Text, nullable=False),
        sa.Column("message", _NAME),
    )
    op.create_table(
        "thinkact_upload_contents",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    for column in (
        sa.Column("updated", sa.Double, nullable=False, server_default="0"),
        sa.Column("held_by", sa.Text),
        sa.Column("client", sa.Text),
    ):
        op.add_column("thinkact_requests", column)
    op.add_column("thinkact_threads", sa.Column("user_name", _NAME))
    op.add_column("thinkact_threads", sa.Column("context", sa.Text))
    op.add_column("thinkact_threads", sa.Column("interrupts", sa.Integer))
    where = sa.text("client IS NOT NULL")
    op.create_index(
        "thinkact_requests_retry",
        "thinkact_requests",
        ["fingerprint", "updated"],
        sqlite_where=where,
        postgresql_where=where,
    )
