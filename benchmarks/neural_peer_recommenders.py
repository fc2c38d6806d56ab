"""The side of `neural_peer.py` that runs in the peer's environment. It prints one line of JSON."""

import json
import pickle
import sys
import time
from importlib import import_module
from itertools import islice
from pathlib import Path

import numpy as np
from recommenders.models.newsrec.io.mind_all_iterator import MINDAllIterator
from recommenders.models.newsrec.io.mind_iterator import MINDIterator
from recommenders.models.newsrec.newsrec_utils import prepare_hparams

USUAL_BATCH = 32


def files(folder):
    return str(Path(folder) / "news.tsv"), str(Path(folder) / "behaviors.tsv")


def build(name, work, train):
    news, behaviors = (
        [line.split("\t") for line in Path(path).read_text().split("\n") if line]
        for path in files(train)
    )
    names = {
        "word": json.loads((work / "words.json").read_text()),
        "user": sorted({row[1] for row in behaviors}),
        "vert": sorted({row[1] for row in news}),
        "subvert": sorted({row[2] for row in news}),
    }
    for kind, found in names.items():
        # The peer sizes its table of readers by this dict, so it needs an entry for row 0.
        numbers = {key: number for number, key in enumerate(["\0", *found])}
        (work / f"{kind}.pickle").write_bytes(pickle.dumps(numbers))
    hparams = prepare_hparams(
        **{f"{kind}Dict_file": str(work / f"{kind}.pickle") for kind in names},
        model_type=name,
        data_format="naml" if name == "naml" else "news",
        wordEmb_file=str(work / "vectors.npy"),
        word_emb_dim=np.load(work / "vectors.npy", mmap_mode="r").shape[1],
        title_size=30,
        # Without abstracts, the peer would otherwise convolve 50 words of padding.
        body_size=50 if any(row[4] for row in news) else 1,
        his_size=50,
        npratio=4,
        head_num=20,
        head_dim=20,
        filter_num=400,
        window_size=3,
        gru_unit=400,
        type="ini",
        user_emb_dim=50,
        vert_num=len(names["vert"]) + 1,
        subvert_num=len(names["subvert"]) + 1,
        vert_emb_dim=100,
        subvert_emb_dim=100,
        attention_hidden_dim=200,
        cnn_activation="relu",
        dense_activation="relu",
        dropout=0.2,
        loss="cross_entropy_loss",
        learning_rate=1e-4,
        batch_size=USUAL_BATCH,
        support_quick_scoring=name != "npa",
        metrics=["group_auc", "mean_mrr", "ndcg@5;10"],
    )
    kind = getattr(
        import_module(f"recommenders.models.newsrec.models.{name}"), f"{name.upper()}Model"
    )
    return kind(hparams, MINDAllIterator if name == "naml" else MINDIterator, seed=0)


def learn(model, train, batch_size, steps):
    """Clicks per second."""
    model.train_iterator.batch_size = batch_size
    clicks, started = 0, time.perf_counter()
    for batch in islice(model.train_iterator.load_data_from_file(*files(train)), steps):
        model.train(batch)
        clicks += len(batch["labels"])
    return clicks / (time.perf_counter() - started)


def evaluate(model, folder):
    """The AUC, and the seconds that it took once the files were read."""
    iterator = model.test_iterator = type(model.test_iterator)(model.hparams)
    iterator.init_news(files(folder)[0])
    iterator.init_behaviors(files(folder)[1])
    if isinstance(iterator, MINDAllIterator):
        # It drops a last, short batch and then fails, so that batch is filled up.
        for name in ("histories", "uindexes", "impr_indexes"):
            values = getattr(iterator, name)
            values += values[-1:] * (-len(values) % USUAL_BATCH)
        for name in (f"news_{field}_index" for field in ("title", "ab", "vert", "subvert")):
            table = getattr(iterator, name)
            setattr(iterator, name, np.pad(table, [(0, -len(table) % USUAL_BATCH), (0, 0)]))
    started = time.perf_counter()
    auc = model.run_eval(*files(folder))["group_auc"]
    return {"auc": auc, "seconds": time.perf_counter() - started}


def main():
    task, name, work, train, test, clicks_per_step, steps = sys.argv[1:]
    model = build(name, Path(work), train)
    if task == "speed":
        learn(model, train, 2, 1)
        rates = [learn(model, train, USUAL_BATCH, 2), learn(model, train, int(clicks_per_step), 1)]
        # Its first evaluation builds the graph, so that is done on another, tiny part.
        evaluate(model, Path(work) / "part-1")
    else:
        rates = [learn(model, train, int(clicks_per_step), int(steps))]
    print(json.dumps({"rates": rates, **evaluate(model, test)}))


if __name__ == "__main__":
    main()
