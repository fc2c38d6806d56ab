"""With a supplied history, test labels reach only the models that are meant to follow events."""

import re
from datetime import timedelta

import polars as pl
import pytest

import broadsheet as bs
from broadsheet.models import registry

FOLLOW_EVENTS = {"blend", "popular", "recent"}


def mind(simulation, root):
    """The training log, and a later one with and without its labels."""
    folder = simulation.write(root / "all", "mind")
    rows = [line.split("\t") for line in (folder / "behaviors.tsv").read_text().splitlines()]
    later = [[*row[:3], "" if at % 4 == 0 else row[3], row[4]] for at, row in enumerate(rows[200:])]
    bare = [[*row[:4], re.sub(r"-[01]\b", "", row[4])] for row in later]
    for name, part in (("train", rows[:200]), ("labelled", later), ("bare", bare)):
        (root / name).mkdir()
        (root / name / "news.tsv").write_bytes((folder / "news.tsv").read_bytes())
        (root / name / "behaviors.tsv").write_text("".join("\t".join(r) + "\n" for r in part))
    return [bs.read(root / name) for name in ("train", "labelled", "bare")]


def ebnerd(simulation, root):
    events = simulation.events
    cut = events["time"].min() + timedelta(days=5)
    clicked = pl.col("event") == "click"
    articles = simulation.items.select("title", "category", article_id="item", subtitle="abstract")
    articles.write_parquet(root / "articles.parquet")
    behaviors = events.group_by(impression_id="impression", maintain_order=True).agg(
        user_id=pl.col("user").first(),
        impression_time=pl.col("time").min(),
        article_ids_inview=pl.col("item").filter(~clicked),
        article_ids_clicked=pl.col("item").filter(clicked),
    )
    behaviors = behaviors.filter(pl.col("impression_time") > cut)
    history = events.filter(clicked, pl.col("time") < cut).group_by(user_id="user")
    history = history.agg(article_id_fixed="item", impression_time_fixed="time")
    # The busiest reader has no row, which must not open their history to logged clicks.
    history = history.filter(pl.col("user_id") != behaviors["user_id"].mode().min())
    for name, part in (("labelled", behaviors), ("bare", behaviors.drop("article_ids_clicked"))):
        (root / name).mkdir()
        part.write_parquet(root / name / "behaviors.parquet")
        history.write_parquet(root / name / "history.parquet")
    return [bs.read(root / name) for name in ("labelled", "bare")]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    simulation = bs.simulate(12, 60, 240, candidates=6)
    train, *pair = mind(simulation, tmp_path_factory.mktemp("mind"))
    return train, [pair, ebnerd(simulation, tmp_path_factory.mktemp("ebnerd"))]


def trained(log, name):
    brief = {"encoder": "words", "validation": 0, "max_steps": 1, "epochs": 1, "history": 5}
    brief |= {"sweeps": 2, "topics": 4}
    fields = registry.model_type(name).config_type.model_fields
    return bs.train(log, name, **{key: value for key, value in brief.items() if key in fields})


@pytest.mark.parametrize("name", sorted(set(registry.MODELS) - FOLLOW_EVENTS))
def test_scores_are_the_same_with_the_labels_stripped(files, name):
    rec = trained(files[0], name)
    for labelled, bare in files[1]:
        assert bs.predict(rec, labelled).equals(bs.predict(rec, bare))


def test_popular_follows_the_labels_unless_frozen(files):
    rec = trained(files[0], "popular")
    for labelled, bare in files[1]:
        assert not bs.predict(rec, labelled).equals(bs.predict(rec, bare))
        assert bs.predict(rec, labelled, frozen=True).equals(bs.predict(rec, bare, frozen=True))
