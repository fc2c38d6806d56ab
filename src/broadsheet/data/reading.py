"""Reading a folder or a zip, in whichever layout its file names show."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from broadsheet.data.catalog import Catalog
from broadsheet.data.contents import Contents
from broadsheet.data.formats.ebnerd import read_ebnerd
from broadsheet.data.formats.folder import File, Folder, opened
from broadsheet.data.formats.own import Tables, read_tables
from broadsheet.data.formats.sheets import ENDINGS, read_table, table_names
from broadsheet.data.formats.side_files import read_knowledge
from broadsheet.data.formats.table import quoted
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
    time_zone: str | None = None,
    known: Catalog | None = None,
) -> Log:
    """Read folders or zips (your own tables, MIND, EB-NeRD) and servers' stores, as one log.

    `columns` maps fields to your columns, as in `{"item": "article_id", "events.item": "page"}`,
    and `values` maps events to your names, as in `{"like": 1, "dislike": -1}`. A rating is a like
    from `like_from` upward. `anonymous` holds user ids that stand for nobody. `day_order`, "dmy"
    or "mdy", settles dates such as 01/02/2025, and times that name no zone are in `time_zone`.
    Events may name the articles of any of the sources, and those of `known`, a model's `catalog`.
    """
    options = ReadOptions.of(
        columns=columns,
        values=values,
        like_from=like_from,
        anonymous=anonymous,
        day_order=day_order,
        time_zone=time_zone,
    )
    log = Log.concat(Log.of(**vars(one)) for one in _read_sources(paths, options, known))
    if all(map(is_store, paths)) and not log.catalog.listed.all():
        note(
            f"{log.source} has no text for {(~log.catalog.listed).sum():,} of the articles that "
            "its events name. To train a model that serves them, also give their files."
        )
    return log


def read_articles(path: Path, **options: Any) -> Catalog:
    """The articles of a folder, a zip or one table. Your own events are left unread."""
    chosen, path = ReadOptions.of(**options), path.expanduser()
    items = Folder(path, str(path)).find(*table_names("items"))
    if path.is_file() and path.suffix.lower() in ENDINGS:
        items = File(path, str(path))
    if items is None:
        return read(path, **options).catalog
    with _readable():
        tables = Tables({"items": read_table(items, "items", chosen)})
        return read_tables([tables], chosen)[0].catalog


def _read_sources(
    paths: tuple[str | PathLike[str], ...], options: ReadOptions, known: Catalog | None
) -> list[Contents]:
    """Own tables come last, when the articles of every other source are known."""
    read, own, folders = dict[int, Contents](), dict[int, Tables](), {}
    with _readable(), ExitStack() as stack:
        for at, path in enumerate(paths):
            if is_store(path):
                with needing("serve"):
                    from broadsheet.data.store.source import read_store
                read[at] = read_store(path, options)
                continue
            folder = folders[at] = stack.enter_context(opened(Path(path).expanduser()))
            match _telling_file(folder).path.name.lower():
                case "behaviors.tsv" | "news.tsv":
                    from broadsheet.data.formats.mind import read_mind  # which imports Numba

                    read[at] = read_mind(folder, options)
                case "behaviors.parquet" | "articles.parquet":
                    read[at] = read_ebnerd(folder, options)
                case _:
                    own[at] = _tables(folder, options, alone=known is None and len(paths) == 1)
        catalogs = [one.catalog for one in read.values()] + ([known] if known else [])
        read |= zip(own, read_tables(list(own.values()), options, catalogs), strict=True)
        for at, folder in folders.items():
            read[at].knowledge, read[at].source = read_knowledge(folder), str(Path(paths[at]))
    return [read[at] for at in range(len(paths))]


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BroadsheetError(
            f"{error.filename or 'The data'} cannot be read: {error.strerror or error}."
        ) from None


def _telling_file(folder: Folder) -> File:
    """The file whose name shows the layout."""
    if feedback := folder.find(*_FEEDBACK_FILES):
        return feedback
    splits = " or ".join(one.name for one in folder.children() if one.find(*_FEEDBACK_FILES))
    others = [
        quoted(path.name)
        for path in sorted(folder.path.iterdir())
        if path.suffix.lower() in ENDINGS
        and path.stem.lower() not in ("items", "users", "news", "triples")
    ]
    for names in (table_names("items"), ["news.tsv"], ["articles.parquet"]):
        if articles := folder.find(*names):
            if splits:
                note(f"{folder.name} holds only articles. For events too, give {splits}.")
            elif others := [name for name in others if name != quoted(articles.path.name)]:
                note(f"{folder.name} has no events. If {others[0]} holds them, call it events.")
            return articles
    if splits:
        raise BroadsheetError(f"{folder.name} holds no data files itself. Give {splits}.")
    if others:
        raise BroadsheetError(
            f"{folder.name} holds {', '.join(others[:5])}, but tables are found by name. Call the "
            "articles items and what readers did events, as in items.csv and events.csv."
        )
    raise BroadsheetError(
        f"{folder.name} holds no data files. Expected items and events tables "
        f"({', '.join(ENDINGS)}), MIND's news.tsv and behaviors.tsv, or EB-NeRD's "
        "behaviors.parquet and history.parquet."
    )


def _tables(folder: Folder, options: ReadOptions, *, alone: bool) -> Tables:
    files = {
        "items": folder.find_nearby(*table_names("items")),
        "events": folder.find(*table_names("events")),
        "users": folder.find_nearby(*table_names("users")),
    }
    if alone and files["items"] is None:
        raise BroadsheetError(
            f"{folder.name} has events but no items table. Put one such as items.csv there or one "
            "folder up, with the columns item and title."
        )
    return Tables({kind: read_table(one, kind, options) for kind, one in files.items() if one})
