"""Alembic runs this inside the transaction that `Database` opened and locked."""

from alembic import context

from broadsheet.data.store.schema import VERSION_TABLE

# Test collectors import this file too, with no migration under way.
if hasattr(context, "config"):
    context.configure(context.config.attributes["connection"], version_table=VERSION_TABLE)
    context.run_migrations()
