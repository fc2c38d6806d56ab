"""Create the journal."""

import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _seq() -> sa.Column[Any]:
    number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    return sa.Column("seq", number, primary_key=True, autoincrement=False)


def upgrade() -> None:
    head = op.create_table(
        "broadsheet_head",
        sa.Column("secret", sa.Text, primary_key=True),
        sa.Column("seq", sa.BigInteger, nullable=False),
        sa.Column("urgent", sa.BigInteger, nullable=False),
    )
    op.bulk_insert(head, [{"secret": secrets.token_hex(32), "seq": 0, "urgent": 0}])
    op.create_table(
        "broadsheet_events",
        _seq(),
        sa.Column("user", sa.Text),
        sa.Column("item", sa.Text, nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("action", sa.SmallInteger, nullable=False),
        sa.Column("rating", sa.Double),
        sa.Column("impression", sa.Text),
        sa.Column("event_id", sa.Text),
        sa.Column("event_key", sa.LargeBinary),
        sa.Column("reader", sa.BigInteger),
        sa.Column("acted", sa.SmallInteger, nullable=False),
        sa.Index("broadsheet_events_by_key", "event_key", unique=True),
        sa.Index("broadsheet_events_by_reader", "reader", "acted", "seq"),
    )
    op.create_table(
        "broadsheet_feeds",
        _seq(),
        sa.Column("user", sa.Text),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("impression", sa.Text, nullable=False),
        sa.Column("shown", sa.Text, nullable=False),
        sa.Column("query", sa.BigInteger, nullable=False),
        sa.Column("page", sa.Integer, nullable=False),
        sa.Column("experiment", sa.Text),
        sa.Column("arm", sa.Text),
        sa.Column("reader", sa.BigInteger),
        sa.Index("broadsheet_feeds_by_reader", "reader"),
    )
    op.create_table(
        "broadsheet_articles",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("seq", sa.BigInteger, nullable=False),
        sa.Column("item", sa.Text, nullable=False),
        sa.Column("published", sa.BigInteger),
        sa.Column("hidden", sa.Boolean),
        sa.Column("deleted", sa.Boolean, nullable=False),
        sa.Column("syndicated", sa.LargeBinary),
        sa.Column("fields", sa.Text),
        sa.Index("broadsheet_articles_by_seq", "seq"),
    )
    op.create_table(
        "broadsheet_erasures", _seq(), sa.Column("reader", sa.BigInteger, nullable=False)
    )
    op.create_table(
        "broadsheet_plans",
        _seq(),
        sa.Column("base", sa.Text, nullable=False),
        sa.Column("plan", sa.Text, nullable=False),
    )
