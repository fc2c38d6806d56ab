"""NRMS, NAML, NPA and LSTUR against Microsoft Recommenders, and CAUM against its NRMS.

    python benchmarks/neural_peer.py speed DATA/mind PEER_PYTHON --models nrms caum naml lstur
    python benchmarks/neural_peer.py speed DATA/mind PEER_PYTHON --models npa --impressions 20
    python benchmarks/neural_peer.py auc DATA/mind PEER_PYTHON --batch 21 --steps 40 --seeds 3 \\
        --models nrms naml npa lstur

PEER_PYTHON has `tensorflow-cpu==2.15.1 "numpy<2" "pandas<3" scikit-learn pyyaml tqdm requests
retrying`, and `recommenders==1.2.1` without its dependencies. Give `-` to run our side alone.

Both sides have the `paper` sizes, and the same word vectors: MiniLM's table, cut to 300 axes.
`speed` times training steps after a warm-up, and the evaluation of the first impressions of `dev`,
files already read. The peer has the better of its usual batch size and ours.
`auc` gives both sides the same number of steps and of clicks per step, and all of `dev`.
"""

import argparse
import json
import re
import tempfile
import time
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import tools

import broadsheet as bs
from broadsheet.models.neural.trainer import Trainer
from broadsheet.models.training_data import TrainingData
from broadsheet.text.pretrained import ENGLISH
from broadsheet.text.words import split_words

WIDTH = 300
# The peer's LSTUR reads titles alone.
LIKE_THE_PEER = {"lstur": {"category_width": 0}}


def rows_of(path):
    return [line.split("\t") for line in path.read_text().split("\n") if line]


def write_vectors(data, work):
    """A word's vector is the mean of its pieces'. Each side gets those of its own tokens."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    table = load_file(hf_hub_download(ENGLISH, "model.safetensors"))
    table = table["embeddings.word_embeddings.weight"]
    table = table @ np.linalg.eigh(table.T @ table)[1][:, -WIDTH:]
    tokenizer = Tokenizer.from_file(hf_hub_download(ENGLISH, "tokenizer.json"))
    tokenizer.no_padding()

    def vectors(words):
        pieces = tokenizer.encode_batch(words, add_special_tokens=False)
        return np.stack([table[piece.ids or [0]].mean(axis=0) for piece in pieces])

    texts = [f"{row[3]} {row[4]}" for row in rows_of(data / "train" / "news.tsv")]
    theirs = sorted({word for text in texts for word in re.findall(r"\w+|[.,!?;|]", text.lower())})
    (work / "words.json").write_text(json.dumps(theirs))
    np.save(work / "vectors.npy", np.pad(vectors(theirs), [(1, 0), (0, 0)]))
    ours = sorted({word for text in texts for word in split_words(text)})
    with (work / "vectors.txt").open("w") as file:
        for word, vector in zip(ours, vectors(ours).astype(float).round(5).tolist(), strict=True):
            print(word, *vector, file=file)


def write_part(data, work, impressions):
    """The first impressions of `dev`, with only their own articles, as the peer encodes all."""
    behaviors = rows_of(data / "dev" / "behaviors.tsv")[:impressions]
    used = {word.split("-")[0] for row in behaviors for word in f"{row[3]} {row[4]}".split()}
    news = [row for row in rows_of(data / "dev" / "news.tsv") if row[0] in used]
    folder = work / f"part-{impressions}"
    folder.mkdir(exist_ok=True)
    for name, rows in (("behaviors.tsv", behaviors), ("news.tsv", news)):
        (folder / name).write_text("".join("\t".join(row) + "\n" for row in rows))
    return folder


def training_rate(rec, log, steps):
    """Clicks per second, with the drawing of negatives."""
    data = TrainingData.of(rec.catalog, log.impressions, rec.protocol, log.knowledge, None)
    trainer = Trainer(rec.model.network, data)
    trainer.step(next(trainer.lessons.epoch(0)))
    before, started = trainer.progress.clicks, time.perf_counter()
    for lesson in islice(trainer.lessons.epoch(1), steps):
        trainer.step(lesson)
    return (trainer.progress.clicks - before) / (time.perf_counter() - started)


def ours(name, log, test, options, seed):
    settings = {
        "word_vectors": str(options.work / "vectors.txt"),
        "batch_size": options.batch,
        "max_steps": 1 if options.task == "speed" else options.steps,
        "validation": 0,
        "seed": seed,
        **LIKE_THE_PEER.get(name, {}),
    }
    rec, result = bs.train(log, name, preset="paper", **settings), {}
    bs.evaluate(rec, bs.read(options.work / "part-1"))
    later, started = bs.read(test), time.perf_counter()
    result["auc"] = bs.evaluate(rec, later)["auc"]
    result["seconds"] = time.perf_counter() - started
    if options.task == "speed":
        result["rate"] = training_rate(rec, log, options.steps)
    return result


@cache
def peer(python, *arguments):
    return tools.peer(python, "neural_peer_recommenders.py", *arguments)


def run(options):
    data, work = options.data, options.work
    work.mkdir(exist_ok=True)
    if not (work / "vectors.txt").exists():
        write_vectors(data, work)
    write_part(data, work, 1)
    test = write_part(data, work, options.impressions) if options.task == "speed" else data / "dev"
    log = bs.read(data / "train")
    clicks = round(options.batch * (log.impressions.label == 1).sum() / len(log.impressions))
    for name in options.models:
        mine, theirs = [ours(name, log, test, options, seed) for seed in range(options.seeds)], None
        if options.python != "-":
            rival = "nrms" if name == "caum" else name
            arguments = options.task, rival, work, data / "train", test, clicks, options.steps
            theirs = peer(options.python, *arguments)
        print(f"{name}, {clicks} clicks a step: {report(options.task, mine, theirs)}", flush=True)


def report(task, runs, theirs):
    if task == "auc":
        aucs = [one["auc"] for one in runs]
        ours = f"AUC {np.mean(aucs):.4f} ({' '.join(f'{auc:.4f}' for auc in aucs)})"
        return ours + (f" against {theirs['auc']:.4f}" if theirs else "")
    mine = runs[0]
    training, evaluation = f"{mine['rate']:.1f} clicks/s", f"evaluation {mine['seconds']:.2f} s"
    if theirs:
        rates = " or ".join(f"{rate:.1f}" for rate in theirs["rates"])
        training += f" against {rates} = {mine['rate'] / max(theirs['rates']):.1f}x"
        evaluation += f" against {theirs['seconds']:.2f} s = "
        evaluation += f"{theirs['seconds'] / mine['seconds']:.1f}x"
    return f"{training}; {evaluation}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=["speed", "auc"])
    parser.add_argument("data", type=Path)
    parser.add_argument("python")
    parser.add_argument("--models", nargs="+", default=["nrms", "caum", "naml", "lstur", "npa"])
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--seeds", type=int, default=1, help="on our side, for auc")
    parser.add_argument("--batch", type=int, default=64, help="impressions per step")
    parser.add_argument("--impressions", type=int, default=200, help="of dev, for speed")
    parser.add_argument("--work", type=Path, help="a folder that keeps the vectors between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.work = options.work or Path(folder)
        run(options)


if __name__ == "__main__":
    main()
