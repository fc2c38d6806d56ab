"""The factor models' speed on a rating set, whose folder holds `train` and `test-warm`.

    python benchmarks/factor_speed.py sweep DATA/movies
    python benchmarks/factor_speed.py surprise DATA/movies PEER_PYTHON
    python benchmarks/factor_speed.py HFT DATA/movies PEER_PYTHON [--tune]
    python benchmarks/factor_speed.py CTR DATA/movies PEER_PYTHON [--tune]

PEER_PYTHON has `scikit-surprise` and `cornac`. `--tune` tries each of a peer's `GRID` on a fifth
of `train`; the first entry is the one that won on MovieLens, and is the one that is timed.
Everything runs on one thread.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import tools
from threadpoolctl import threadpool_limits

import broadsheet as bs
from broadsheet.metrics.ranking import mean_auc
from broadsheet.models.factor.svd_lda import SvdLda
from broadsheet.topics.oracle import variation_distances
from broadsheet.topics.tilt import SECOND_ORDER, taylor_tilt

HFT = {"name": "HFT", "like": 2.0, "dislike": 1.0, "max_iter": 4, "grad_iter": 20, "k": 5}
CTR = {"name": "CTR", "like": 1.0, "dislike": -1.0, "max_iter": 30, "b": 0.0, "k": 10}
GRID = {
    "surprise": [
        {"n_factors": 22, "n_epochs": 30, "lr_all": rate, "reg_all": penalty, "init_std_dev": 0.02}
        for rate in (0.01, 0.005)
        for penalty in (0.02, 0.1)
    ],
    "HFT": [
        HFT | {"l2_reg": penalty, "lambda_text": weight}
        for penalty, weight in [(5, 0.01), (5, 0.1), (20, 0.1), (1, 0.1), (0.001, 0.1)]
    ],
    "CTR": [
        CTR | {"lambda_u": readers, "lambda_v": items}
        for readers, items in [(10, 10), (1, 10), (1, 100), (0.1, 1), (30, 30)]
    ],
}
OURS = {
    "surprise": [("svd", {}), ("svd", {"epochs": 10})],
    "cornac": [
        ("svd-lda", {"preset": "paper", "sweeps": 3, "epochs": 8}),
        ("svd-lda", {"preset": "paper"}),
        ("svd-lda", {"preset": "words"}),
    ],
}


def peer_curve(python, train, test, settings):
    """Seconds and AUC at each of the peer's checkpoints."""
    learned, asked = train.impressions, test.impressions
    user = train.readers.ids.rows(test.readers.ids.names)[asked.user]
    item = train.catalog.ids.rows(test.catalog.ids.names)[asked.item]
    order = np.argsort(asked.user, kind="stable")
    with tempfile.TemporaryDirectory() as folder:
        job, out = Path(folder) / "job.npz", Path(folder) / "out.npz"
        np.savez(
            job,
            user=learned.user,
            item=learned.item,
            liked=learned.label,
            test_user=user[order],
            test_item=item[order],
            texts=json.dumps([article.full_text for article in train.catalog.articles]),
        )
        script = tools.HERE / "factor_peers.py"
        tools.run(python, script, job, out, json.dumps(settings), env={"OPENBLAS_NUM_THREADS": "1"})
        result = dict(np.load(out))
    groups = np.append(0, np.cumsum(np.bincount(asked.user)))
    aucs = [mean_auc(asked.label[order], row.astype("f4"), groups) for row in result["scores"]]
    return result["seconds"], np.array(aucs)


def race(arguments, train):
    grid = GRID[arguments.what]
    if arguments.tune:
        held = np.random.default_rng(0).random(len(train.impressions)) < 0.2
        for settings in grid:
            _, aucs = peer_curve(arguments.peer, train.select(~held), train.select(held), settings)
            print(settings, aucs.round(4), flush=True)
        return
    test = bs.read(arguments.data / "test-warm")
    seconds, aucs = peer_curve(arguments.peer, train, test, grid[0])
    # The peer is stopped, with hindsight, once it is within 0.001 of its best.
    theirs = seconds[np.argmax(aucs >= aucs.max() - 0.001)]
    print(f"{arguments.what}: AUC {aucs.max():.4f} in {theirs:.2f} s; its curve: {aucs.round(4)}")
    for model, settings in OURS.get(arguments.what, OURS["cornac"]):
        settings = settings | {"validation": 0} | ({} if model == "svd" else {"threads": 1})
        bs.train(
            train.select(np.arange(99)),
            model,
            **settings | ({} if model == "svd" else {"sweeps": 3}),
        )
        ours = np.inf
        for _ in range(3 if model == "svd" else 1):
            rec, spent = tools.timed(bs.train, train, model, **settings)
            ours = min(ours, spent)
        auc = bs.evaluate(rec, test)["auc"]
        print(f"{model} {settings}: AUC {auc:.4f} in {ours:.2f} s = {theirs / ours:.1f}x")


def sweep(train):
    """Time the last 30 sweeps of a training run, and check the sampler against the oracle."""
    spent, seen = {"plain": [], "joint": [], "g": [], "SGD": []}, {}

    def timed(name, work, *arguments):
        result, seconds = tools.timed(work, *arguments)
        spent[name].append(seconds)
        return result

    class Watched(SvdLda):
        def _learner(self, votes, content):
            learner = super()._learner(votes, content)
            if seen.setdefault("learner", learner) is learner:
                epoch, pull = learner.epoch, learner.pull
                learner.epoch = lambda rate: timed("SGD", epoch, rate)
                learner.pull = lambda *scales: timed("g", pull, *scales)
            return learner

        def _advance(self, chain, times, pull, settled):
            tilt = timed(
                "g", taylor_tilt, pull.residuals, pull.curvatures, pull.weights, chain.lengths
            )
            spent["g"][-2:] = [sum(spent["g"][-2:])]
            timed("joint", chain.sweep, 1, tilt)
            chain.sweep(times - 1, tilt)
            twin = seen.setdefault(
                "twin", self._start(seen["counts"]) if "twin" not in seen else None
            )
            timed("plain", twin.sweep, 1)
            twin.sweep(times - 1)
            seen.update(chain=chain, pull=pull, second=np.mean(tilt.kind == SECOND_ORDER))

        def _learn_topics(self, counts, votes):
            seen["counts"] = counts
            super()._learn_topics(counts, votes)

    bs.train(train, Watched, encoder="words", vectors=False, validation=0, threads=1, epochs=1)
    ms = {name: 1000 * np.median(times[-10:]) for name, times in spent.items()}
    print(
        {name: f"{value:.1f} ms" for name, value in ms.items()}, f"{ms['joint'] / ms['plain']:.2f}x"
    )
    print(f"{seen['second']:.1%} of the items take the second order")
    chain, pull, learner = seen["chain"], seen["pull"], seen["learner"]
    votes, liked = learner.votes, pull.residuals.copy()
    liked.data = votes.liked[votes.by_item.data].astype(float)
    scores = (learner.readers.vectors()[votes.reader] * learner.items.vectors[votes.item]).sum(
        axis=1
    )
    rated = np.repeat(np.arange(liked.shape[0]), np.diff(liked.indptr))
    logits = scores[votes.by_item.data] - (chain.shares()[rated] * pull.weights[liked.indices]).sum(
        1
    )
    load = np.diff(liked.indptr) * (chain.lengths > 0) / np.maximum(chain.lengths, 1)
    some = np.random.default_rng(0).permutation(np.flatnonzero(load))[:100]
    both = np.concatenate([some, np.argsort(-load)[:50]])
    distances = variation_distances(chain, liked, logits, pull.weights, both)
    print(
        f"Total variation from the exact conditional: {distances[:-50].mean():.4f} at random, "
        f"{distances[-50:].mean():.4f} on the 50 with the most votes per word"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["sweep", *GRID])
    parser.add_argument("data", type=Path)
    parser.add_argument("peer", nargs="?")
    parser.add_argument("--tune", action="store_true")
    arguments = parser.parse_args()
    train = bs.read(arguments.data / "train")
    with threadpool_limits(1):
        sweep(train) if arguments.what == "sweep" else race(arguments, train)


if __name__ == "__main__":
    main()
