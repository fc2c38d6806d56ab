"""Time scoring, ranking, feeds and signals, each against its baseline in the same run.

    python benchmarks/ranking_speed.py caum|blend|signals

All data is simulated, and speed does not depend on how well the models are trained.
"""

import argparse
import logging

import numpy as np
import tools
import torch

import broadsheet as bs
from broadsheet.data.clock import MINUTE
from broadsheet.models.blend.features import replay_signals
from broadsheet.models.examples import Protocol
from broadsheet.models.neural.caum_direct import direct_scores
from broadsheet.models.questions import Questions
from broadsheet.retrieval.candidates import Retriever
from broadsheet.signals.activity import Activity
from broadsheet.signals.oracle import plain_signals


def median_ms(jobs, rounds=4):
    medians = {name: 1000 * one for name, one in tools.median_seconds(jobs, rounds).items()}
    for name, value in medians.items():
        print(f"{name:45}{value:9.2f} ms")
    return list(medians.values())


def caum(_):
    log = bs.simulate(100, 1000, 500).log()
    ids = log.catalog.ids.names
    history, items = ids[:50], ids[100:200]
    paper = bs.train(log, "caum", preset="paper", max_steps=1, validation=0)
    default = bs.train(log, "caum", encoder="words", max_steps=1, validation=0)
    network = paper.model.network
    query = paper.answers.query(history=history)[0].with_items(paper.answers.item_rows(items))
    with torch.inference_mode():
        clicks, candidates = (
            network.articles(paper.answers.item_rows(part)) for part in (history, items)
        )
        gap = np.abs(direct_scores(network, clicks, candidates).numpy() - paper.model.score(query))
        direct, *others = median_ms(
            {
                "direct form, paper sizes, 50 x 100": lambda: direct_scores(
                    network, clicks, candidates
                ),
                "factorised, the same weights": lambda: paper.model.score(query),
                "rec.rank, default preset": lambda: default.rank(items, history=history),
            }
        )
    print("Ratios:", *(f"{direct / one:.1f}x" for one in others), f"; largest gap {gap.max():.0e}")


def blend(folder):
    rec = (
        bs.load(folder) if folder else bs.train(bs.simulate(400, 800, 8000).log(), encoder="words")
    )
    alone = bs.Recommender(rec.model.parts["caum"], rec.baseline, rec.activity, rec.facts)
    user = next(name for name in rec.readers.ids.names if len(rec.history(name)) >= 50)
    trees, parts = len(rec.model.open_ranker), list(rec.model.parts)
    print(f"{trees} trees over {parts}; {len(rec.history(user))} clicks in the history")
    items = rec.recommend(user=user, k=100, max_age="none", reasons=False)["item"].to_list()
    caum_ms, blend_ms = median_ms(
        {
            "rank 100, caum": lambda: alone.rank(items, user=user),
            "rank 100, blend": lambda: rec.rank(items, user=user),
        },
        rounds=20,
    )
    # Copies of the known texts fill the catalogue, so that no encoder has to run.
    known = rec.catalog.to_frame().filter("listed").drop("listed", "hidden", "published")
    extra = known.sample(100_000 - len(known), with_replacement=True, seed=0)
    rec.add_items(extra.with_columns(item=np.char.add("copy-", np.arange(len(extra)).astype(str))))
    query, _ = rec.answers.query(user)
    listed, now = np.flatnonzero(rec.catalog.listed), rec.activity.clock
    retriever = Retriever(rec.model.context.nearest, rec.activity, listed, now, now + 1)
    rows = retriever.retrieve(query.history, rec.answers.read_by(query)).rows
    retrieved = [rec.catalog.ids.names[row] for row in rows]
    rank_ms, *feeds_ms = median_ms(
        {
            f"rank the {len(rows)} retrieved": lambda: rec.rank(retrieved, user=user),
            "recommend from 100,000": lambda: rec.recommend(
                user=user, max_age="none", reasons=False
            ),
            "the same with reasons": lambda: rec.recommend(user=user, max_age="none"),
        },
        rounds=10,
    )
    print(f"Ratios: {blend_ms / caum_ms:.2f}x;", *(f"{one / rank_ms:.2f}x" for one in feeds_ms))


def signals(_):
    log = bs.simulate(1000, 2000, 10_000).log()
    catalog, impressions = log.catalog, log.impressions
    vectors = np.random.default_rng(0).normal(size=(len(catalog), 48)).astype(np.float32)

    def compiled():
        activity = Activity()
        examples = Questions.of(impressions, Protocol(MINUTE), activity, catalog).examples()
        parts = examples.batch.parts(10_000)
        tables = [np.hstack(replay_signals(catalog, vectors, part)[0]) for part in parts]
        return np.concatenate(tables)[np.argsort(examples.source)]

    plain, seconds = tools.timed(lambda: dict(plain_signals(catalog, impressions, vectors, MINUTE)))
    plain_ms = 1000 * seconds
    np.testing.assert_allclose(
        compiled(), np.concatenate([plain[at] for at in sorted(plain)]), 1e-3, 1e-3
    )
    (compiled_ms,) = median_ms({"10,000 impressions, with indexing the log": compiled}, rounds=1)
    print(f"NumPy loop {plain_ms:.0f} ms; equal values; ratio {plain_ms / compiled_ms:.1f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["caum", "blend", "signals"])
    parser.add_argument("--model", help="for blend: a saved model to time, not a simulated one")
    arguments = parser.parse_args()
    logging.getLogger("broadsheet").setLevel(logging.ERROR)
    {"caum": caum, "blend": blend, "signals": signals}[arguments.what](arguments.model)
