"""The tables as the newest migration leaves them.

Every change takes the next numbers of one sequence, `seq`, so a server needs only the last number
it saw to catch up. Ids are indexed by digest, since PostgreSQL cannot index 4,096 characters.
"""

import sqlalchemy as sa

REVISION = "0001"
VERSION_TABLE = "broadsheet_version"

metadata = sa.MetaData()
# In SQLite only INTEGER makes the key the row's own number.
_SEQ = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

head = sa.Table(
    "broadsheet_head",
    metadata,
    sa.Column("secret", sa.Text, primary_key=True),  # keys the digests and signs public feeds
    sa.Column("seq", sa.BigInteger, nullable=False),
    sa.Column("urgent", sa.BigInteger, nullable=False),  # the last change that was not a feed
)

events = sa.Table(
    "broadsheet_events",
    metadata,
    sa.Column("seq", _SEQ, primary_key=True, autoincrement=False),
    sa.Column("user", sa.Text),
    sa.Column("item", sa.Text, nullable=False),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("action", sa.SmallInteger, nullable=False),
    sa.Column("rating", sa.Double),
    sa.Column("impression", sa.Text),
    sa.Column("event_id", sa.Text),
    sa.Column("event_key", sa.LargeBinary),
    sa.Column("reader", sa.BigInteger),
    sa.Column("acted", sa.SmallInteger, nullable=False),  # 1 for a click or vote, 0 for a view
    sa.Index("broadsheet_events_by_key", "event_key", unique=True),
    sa.Index("broadsheet_events_by_reader", "reader", "acted", "seq"),
)

feeds = sa.Table(
    "broadsheet_feeds",
    metadata,
    sa.Column("seq", _SEQ, primary_key=True, autoincrement=False),
    sa.Column("user", sa.Text),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("impression", sa.Text, nullable=False),
    sa.Column("shown", sa.Text, nullable=False),  # a JSON list of ids
    sa.Column("query", sa.BigInteger, nullable=False),  # the same for all pages of one feed
    sa.Column("page", sa.Integer, nullable=False),
    sa.Column("experiment", sa.Text),
    sa.Column("arm", sa.Text),
    sa.Column("reader", sa.BigInteger),
    sa.Index("broadsheet_feeds_by_reader", "reader"),
)

articles = sa.Table(
    "broadsheet_articles",
    metadata,
    sa.Column("key", sa.LargeBinary, primary_key=True),
    sa.Column("seq", sa.BigInteger, nullable=False),
    sa.Column("item", sa.Text, nullable=False),
    sa.Column("published", sa.BigInteger),
    sa.Column("hidden", sa.Boolean),  # null leaves it as the model has it
    sa.Column("deleted", sa.Boolean, nullable=False),
    sa.Column("syndicated", sa.LargeBinary),  # a digest of the text that an RSS feed last gave
    sa.Column("fields", sa.Text),  # JSON; null if only the model has the text
    sa.Index("broadsheet_articles_by_seq", "seq"),
)

erasures = sa.Table(
    "broadsheet_erasures",
    metadata,
    sa.Column("seq", _SEQ, primary_key=True, autoincrement=False),
    sa.Column("reader", sa.BigInteger, nullable=False),
)

plans = sa.Table(
    "broadsheet_plans",
    metadata,
    sa.Column("seq", _SEQ, primary_key=True, autoincrement=False),
    sa.Column("base", sa.Text, nullable=False),  # the MODEL of the servers that are to follow it
    sa.Column("plan", sa.Text, nullable=False),  # JSON: which models to serve
)
