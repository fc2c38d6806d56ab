"""`recommend`, `similar`, `explain` and `index`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from broadsheet.cli.arguments import ModelFolder, OwnModel
from broadsheet.cli.cluster import Cluster
from broadsheet.cli.output import Json, emit_json, print_line, print_table
from broadsheet.errors import BroadsheetError

if TYPE_CHECKING:
    import polars as pl

Item = Annotated[str, typer.Argument(metavar="ITEM", help="An article's id.")]
User = Annotated[str | None, typer.Option(metavar="ID", help="A reader whom the model knows.")]
Clicks = Annotated[str | None, typer.Option(metavar="ID,ID", help="Articles read, oldest first.")]
Time = Annotated[str | None, typer.Option(metavar="T", help="See only what came before this.")]
Count = Annotated[int, typer.Option("-k", help="How many articles.")]
MaxAge = Annotated[
    str | None, typer.Option(help="Such as 48h, or `none`. By default, learned from the log.")
]


def recommend(
    model: ModelFolder,
    user: User = None,
    history: Clicks = None,
    k: Count = 10,
    time: Time = None,
    page: Annotated[int, typer.Option(help="Which page of k articles.")] = 1,
    exclude: Annotated[str | None, typer.Option(metavar="ID,ID", help="Leave these out.")] = None,
    category: Annotated[list[str] | None, typer.Option(help="Only this category.")] = None,
    exclude_category: Annotated[list[str] | None, typer.Option(help="Not this category.")] = None,
    category_cap: Annotated[int | None, typer.Option(help="Per category and page.")] = None,
    diversity: Annotated[float, typer.Option(help="From 0 to 1: spread the subjects.")] = 0,
    explore: Annotated[float, typer.Option(help="The share of places for new articles.")] = 0,
    seed: Annotated[int, typer.Option(help="Fixes the exploration.")] = 0,
    max_age: MaxAge = None,
    all_: Annotated[bool, typer.Option("--all", help="Every reader's feed, into --out.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help=".csv, .parquet or .jsonl.")
    ] = None,
    reasons: Annotated[
        bool | None,
        typer.Option(
            "--reasons/--no-reasons", help="Say why each article is there. Off with --all."
        ),
    ] = None,
    own: OwnModel = None,
    *,
    cluster: Cluster,
    json: Json = False,
) -> None:
    """Show a reader's feed, or write every reader's."""
    if all_ == (user is not None or history is not None):
        raise BroadsheetError("Say whose feed: --user ID, --history ID,ID, or else --all.")
    if all_ and out is None:
        raise BroadsheetError("--all needs --out FILE.")
    if not all_ and cluster != Cluster():
        raise BroadsheetError("One feed needs no cluster. Give --all, or leave out Ray's options.")
    from broadsheet.recommender.bulk import all_feeds
    from broadsheet.recommender.rules import FeedRules
    from broadsheet.recommender.storage import load
    from broadsheet.recommender.tables import check_ending, write_table

    rules = FeedRules.of(
        k=k,
        page=page,
        exclude=_ids(exclude) or [],
        categories=category or [],
        exclude_categories=exclude_category or [],
        category_cap=category_cap,
        diversity=diversity,
        explore=explore,
        seed=seed,
        max_age=max_age,
    )
    if out is not None:
        check_ending(out)
    with cluster.running():
        answers = load(model, own).answers
        if all_:
            feeds = all_feeds(answers, rules, time, reasons=bool(reasons))
        else:
            query, notes = answers.query(user, _ids(history), time)
            feed = answers.feed(rules, query, notes, reasons=reasons is not False)
            feeds = iter([feed.to_frame()])
        if out is None:
            print_feed(next(feeds), json)
            return
        write_table(feeds, out)
    if json:
        emit_json({"out": out})
    else:
        print_line(f"Wrote {out}.")


def similar(
    model: ModelFolder,
    item: Item,
    k: Count = 10,
    time: Time = None,
    max_age: MaxAge = None,
    own: OwnModel = None,
    json: Json = False,
) -> None:
    """Show the articles whose text is most like one article's."""
    from broadsheet.recommender.storage import load

    print_feed(load(model, own).similar(item, k=k, time=time, max_age=max_age), json)


def explain(
    model: ModelFolder,
    item: Item,
    user: User = None,
    history: Clicks = None,
    time: Time = None,
    own: OwnModel = None,
    json: Json = False,
) -> None:
    """Show the parts of one article's score for one reader."""
    from broadsheet.recommender.storage import load

    parts = load(model, own).explain(item, user=user, history=_ids(history), time=time)
    if json:
        emit_json(parts.to_dicts())
    else:
        rows = [
            *parts.select("contribution", "reason").rows(),
            (parts["contribution"].sum(), "in all"),
        ]
        print_table(["Share", "Reason"], rows)


def index(model: ModelFolder, own: OwnModel = None, json: Json = False) -> None:
    """Add an index to a model, so that a large catalogue is searched more quickly."""
    from broadsheet.recommender import storage

    storage.check_target(model)
    rec = storage.load(model, own)
    rec.build_index()
    rec.save(model)
    if json:
        emit_json({"out": model, "items": len(rec.catalog)})
    else:
        print_line(f"Indexed {len(rec.catalog):,} articles in {model}.")


def print_feed(feed: "pl.DataFrame", json: bool = False) -> None:
    if json:
        emit_json(feed.to_dicts())
    elif len(feed):
        rows = feed.select("item", "score", "title", "reason").rows()
        print_table(["Item", "Score", "Title", "Reason"], rows)


def _ids(listed: str | None) -> list[str] | None:
    return None if listed is None else [name.strip() for name in listed.split(",") if name.strip()]
