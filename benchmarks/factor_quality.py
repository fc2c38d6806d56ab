"""The factor models' accuracy on rating sets with `train`, `test-warm` and `test-cold`.

    python benchmarks/factor_quality.py models DATA/movies DATA/statements
    python benchmarks/factor_quality.py slides DATA/movies-demographics
    python benchmarks/factor_quality.py folds DATA/statements

Figures are means over readers and seeds. Intervals are paired, from resampling the readers.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from tools import row

import broadsheet as bs
from broadsheet.evaluation.replay import Replay
from broadsheet.metrics.intervals import interval, resampled_means
from broadsheet.metrics.ranking import NAMES, per_group

SLIDES = ("ndcg", "auc", "map", "wta", "top3", "top5")
TESTS = ("test-warm", "test-cold")


def measure(logs, seeds, model, **settings):
    """For each test, readers by metrics."""
    runs = []
    for seed in range(seeds):
        rec = bs.train(logs["train"], model, seed=seed, **settings)
        replays = [Replay.of(rec, logs[name]) for name in TESTS]
        asked = [(one.rec.model, one.questions.examples()) for one in replays]
        scored = [(examples, model.score(examples.batch)) for model, examples in asked]
        runs.append([per_group(one.label, scores, one.groups) for one, scores in scored])
    tables = [np.mean(test, axis=0) for test in zip(*runs, strict=True)]
    return [table[~np.isnan(table[:, 0])] for table in tables]


def gain(ours, theirs):
    difference = (ours - theirs)[:, :1]
    ((low, high),) = interval(resampled_means(difference, np.arange(len(difference))))
    return f"{difference.mean():+.3f} ({low:+.3f} to {high:+.3f})"


def tuned_svd(train):
    """The best settings on a fifth of the training votes."""
    held = np.random.default_rng(0).random(len(train.impressions)) < 0.2
    grid = [{"factors": f, "shrinkage": s} for f, s in product((6, 22, 62), (0.5, 0.7, 1, 1.5))]

    def auc(settings):
        rec = bs.train(train.select(~held), "svd", validation=0, **settings)
        return bs.evaluate(rec, train.select(held))["auc"]

    return max(grid, key=auc)


def models(logs, seeds):
    best = tuned_svd(logs["train"])
    print("Tuned svd:", best)
    entries = {
        "svd-lda": ("svd-lda", {}),
        "svd-lda, two steps": ("svd-lda", {"joint": False}),
        "svd-lda, words": ("svd-lda", {"preset": "words"}),
        "svd-lda, paper": ("svd-lda", {"preset": "paper"}),
        "svd-lda, paper, two steps": ("svd-lda", {"preset": "paper", "joint": False}),
        "svd, tuned": ("svd", best),
        **{name: (name, {}) for name in ("svd-artm", "svd", "svd++", "user-knn", "item-knn")},
    }
    results = {}
    for label, (model, settings) in entries.items():
        results[label] = measure(logs, seeds, model, **settings)
        row(label, *(f"{table[:, 0].mean():.4f}" for table in results[label]))
    for ours, theirs in [
        ("svd-lda", "svd, tuned"),
        ("svd-lda", "svd-lda, two steps"),
        ("svd-lda, paper", "svd-lda, paper, two steps"),
    ]:
        row(f"{ours} over {theirs}", *map(gain, results[ours], results[theirs]))


def slides(logs, seeds):
    row("Model", "Topics", "Factors", *SLIDES, "AUC over SVD", "Cold AUC")
    for topics, factors in (50, 5), (200, 20):
        plain = measure(logs, seeds, "svd", factors=factors)
        for label, preset in ("SVD", None), ("SVD-LDA", "paper"), ("SVD-LDA+dem", "paper-dem"):
            settings = {"preset": preset, "topics": topics, "factors": factors}
            warm, cold = measure(logs, seeds, "svd-lda", **settings) if preset else plain
            means = (f"{warm[:, NAMES.index(name)].mean():.4f}" for name in SLIDES)
            over = gain(warm, plain[0]) if preset else ""
            row(label, topics if preset else "", factors, *means, over, f"{cold[:, 0].mean():.3f}")


def folds(logs, _):
    """Cold AUC with each fifth of the training set's items held out in turn."""
    train = logs["train"]
    fold = (np.random.default_rng(0).permutation(len(train.catalog)) % 5)[train.impressions.item]
    aucs = [
        bs.evaluate(bs.train(train.select(fold != at), "svd-lda"), train.select(fold == at))["auc"]
        for at in range(5)
    ]
    row("svd-lda, cold", *np.round(aucs, 3), f"mean {np.mean(aucs):.3f}")


def main():
    parts = {"models": models, "slides": slides, "folds": folds}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=parts)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    for folder in arguments.data:
        print(f"\n{folder.name}")
        logs = {name: bs.read(folder / name) for name in ("train", *TESTS)}
        parts[arguments.what](logs, arguments.seeds)


if __name__ == "__main__":
    main()
