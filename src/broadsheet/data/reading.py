"""Reading a folder or a zip, in whichever layout its file names show."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from broadsheet.data.catalog import Catalog
from broadsheet.data.contents import Contents
from broadsheet.data.formats.ebnerd import read_ebnerd
from broadsheet.data.formats.folder import File, Folder, opened
from broadsheet.data.formats.mind import read_knowledge, read_mind
from broadsheet.data.formats.own import from_tables
from broadsheet.data.formats.sheets import read_table, table_names
from broadsheet.data.log import Log
from broadsheet.data.options import ReadOptions
from broadsheet.data.store import is_store
from broadsheet.errors import BroadsheetError
from broadsheet.extras import needing
from broadsheet.progress import note

_FEEDBACK_FILES = (*table_names("events"), "behaviors.tsv", "behaviors.parquet")


def read(
    *paths: str | PathLike[str],
    columns: Mapping[str, str] | None = None,
    values: Mapping[str, Any] | None = None,
    like_from: float | None = None,
    anonymous: Iterable[str | int] | str | int = (),
    day_order: str | None = None,
) -> Log:
    """Read folders or zips (your own tables, MIND, EB-NeRD) and servers' stores, as one log.

    `columns` maps fields to your columns, as in `{"item": "article_id", "events.item": "page"}`,
    and `values` maps events to your names, as in `{"like": 1, "dislike": -1}`. A rating is a like
    from `like_from` upward. `anonymous` holds user ids that stand for nobody. `day_order`, "dmy"
    or "mdy", settles dates such as 01/02/2025.
    """
    options = ReadOptions.of(
        columns=columns,
        values=values,
        like_from=like_from,
        anonymous=anonymous,
        day_order=day_order,
    )
    log = Log.concat(
        _read_store(path, options)
        if is_store(path)
        else _read_one(Path(path).expanduser(), options)
        for path in paths
    )
    if all(map(is_store, paths)) and not log.catalog.listed.all():
        note(
            f"{log.source} has no text for {(~log.catalog.listed).sum():,} of the articles that "
            "its events name. To train a model that serves them, also give their files."
        )
    return log


def read_articles(path: Path, **options: Any) -> Catalog:
    """The articles of a folder, a zip or one table. Your own events are left unread."""
    chosen, path = ReadOptions.of(**options), path.expanduser()

    def articles(items: File) -> Catalog:
        return from_tables(read_table(items, "items", chosen), None, None, chosen).catalog

    if path.is_file() and f"items{path.suffix.lower()}" in table_names("items"):
        return articles(File(path, str(path)))
    if path.is_dir() and (items := Folder(path, str(path)).find(*table_names("items"))):
        return articles(items)
    return read(path, **options).catalog


def _read_store(location: str | PathLike[str], options: ReadOptions) -> Log:
    with needing("serve"):
        from broadsheet.data.store.source import read_store

        return Log.of(**vars(read_store(location, options)))


def _read_one(path: Path, options: ReadOptions) -> Log:
    try:
        with opened(path) as folder:
            contents = _by_layout(folder, options)
            contents.knowledge = read_knowledge(folder)
    except OSError as error:
        raise BroadsheetError(
            f"{error.filename or path} cannot be read: {error.strerror or error}."
        ) from None
    contents.source = str(path)
    return Log.of(**vars(contents))


def _by_layout(folder: Folder, options: ReadOptions) -> Contents:
    if feedback := folder.find(*_FEEDBACK_FILES):
        readers = {"behaviors.tsv": read_mind, "behaviors.parquet": read_ebnerd}
        return readers.get(feedback.path.name.lower(), _read_tables)(folder, options)
    splits = " or ".join(one.name for one in folder.children() if one.find(*_FEEDBACK_FILES))
    for names, reader in [
        (table_names("items"), _read_tables),
        (["news.tsv"], read_mind),
        (["articles.parquet"], read_ebnerd),
    ]:
        if folder.find(*names):
            if splits:
                note(f"{folder.name} holds only articles. For events too, give {splits}.")
            return reader(folder, options)
    if splits:
        raise BroadsheetError(f"{folder.name} holds no data files itself. Give {splits}.")
    raise BroadsheetError(
        f"{folder.name} holds no data files. Expected items and events tables (.csv, .tsv, "
        ".parquet, .jsonl or .xlsx), MIND's news.tsv and behaviors.tsv, or EB-NeRD's "
        "behaviors.parquet and history.parquet."
    )


def _read_tables(folder: Folder, options: ReadOptions) -> Contents:
    items = folder.find_nearby(*table_names("items"))
    if items is None:
        raise BroadsheetError(
            f"{folder.name} has events but no items table. Put one such as items.csv there or one "
            "folder up, with the columns item and title."
        )
    events, users = folder.find(*table_names("events")), folder.find_nearby(*table_names("users"))
    return from_tables(
        read_table(items, "items", options),
        read_table(events, "events", options) if events else None,
        read_table(users, "users", options) if users else None,
        options,
    )
