"""The neural models on a GPU: scoring against CAUM's direct form, training, encoding, accuracy.

    python benchmarks/gpu.py scoring training encoding
    python benchmarks/gpu.py accuracy --seeds 3
    python benchmarks/gpu.py scoring training encoding accuracy --device cpu --tiny  # a dry run

All data is simulated. Nothing is downloaded: the sentence encoder has the shape of MiniLM-L6 and
random weights, which are as fast as trained ones.
"""

import argparse
import logging
import os
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from tools import median_seconds, row, timed

import broadsheet as bs
from broadsheet import devices
from broadsheet.data.history import History
from broadsheet.models.neural.caum_direct import direct_scores
from broadsheet.models.neural.scoring import Scorer
from broadsheet.models.neural.trainer import Trainer
from broadsheet.models.training_data import TrainingData
from broadsheet.text import pretrained
from broadsheet.text.words import split_words

CLICKS, CANDIDATES = 50, 100
PRECISIONS = ("full", "mixed")


def random_encoder(folder, texts, layers=6, width=384):
    """Save a BERT with random weights and the words of `texts` as a sentence encoder."""
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel, BertTokenizer

    words = sorted({word for text in texts for word in split_words(text)})
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    torch.manual_seed(0)
    shape = {"num_attention_heads": width // 32, "intermediate_size": 4 * width}
    config = BertConfig(vocab_size=len(words), hidden_size=width, num_hidden_layers=layers, **shape)
    BertModel(config).save_pretrained(folder)
    BertTokenizer({word: at for at, word in enumerate(words)}).save_pretrained(folder)
    SentenceTransformer(str(folder), device="cpu").save(str(folder), create_model_card=False)
    return str(folder)


def simulated(tiny):
    sizes = (40, 300, 600) if tiny else (20_000, 20_000, 160_000)
    return bs.simulate(*sizes, candidates=37).log()


def configured(network, **settings):
    network.config = network.config.model_copy(update=settings)
    return network


def scoring(log, encoder, options):
    row("Preset", "Queries", "Precision", "Direct, ms", "Factorised, ms", "Ratio", "Error", "Ties")
    for preset in ("paper", "default"):
        settings = {"encoder_model": encoder, "max_steps": 20, "validation": 0}
        rec = bs.train(log.select(np.arange(500)), "caum", preset=preset, **settings)
        for count in (1, 2 if options.tiny else 1000):
            compare_forms(rec, preset, count)
        on_cpu = Scorer(configured(rec.model.network.cpu(), precision="full"))
        seconds = median_seconds({"": partial(on_cpu, queries(rec, 1)[0])}, rounds=1)[""]
        row(
            preset, 1, f"full, on {torch.get_num_threads()} CPU threads", "", f"{seconds * 1e3:.2f}"
        )


def queries(rec, count):
    random = np.random.default_rng(0)
    clicks = np.stack([random.choice(len(rec.catalog), CLICKS, False) for _ in range(count)])
    items = np.stack([random.choice(len(rec.catalog), CANDIDATES, False) for _ in range(count)])
    bounds = np.arange(count + 1) * CLICKS
    history = History(History.of(clicks.ravel()).entries, bounds[:-1], bounds[1:])
    batch = replace(rec.answers.query()[0][np.zeros(count, np.int64)], history=history)
    return batch.with_items(items.ravel(), np.full(count, CANDIDATES)), clicks


@torch.inference_mode()
def compare_forms(rec, preset, count):
    """The direct form starts from vectors and indices on the device; ours from a `Batch`."""
    network, (batch, clicks) = rec.model.network, queries(rec, count)
    device, vectors = network.device, network.articles(np.arange(len(rec.catalog)))
    pairs = [torch.from_numpy(a).to(device) for a in (clicks[batch.owner], batch.items)]

    def direct(mixed):
        parts = zip(*(rows.split(5000) for rows in pairs), strict=True)
        with devices.autocast(device, mixed):
            scores = [direct_scores(network, vectors[c], vectors[n]) for c, n in parts]
        return torch.cat(scores).float().cpu().numpy()

    exact = direct(False)
    for precision in PRECISIONS:
        scorer = Scorer(configured(network, precision=precision))
        scores = scorer(batch)
        jobs = {"direct": partial(direct, precision == "mixed"), "ours": partial(scorer, batch)}
        rounds, calls = (1, 1) if device.type == "cpu" else (3, 10 if count == 1 else 1)
        slow, fast = median_seconds(jobs, rounds, calls).values()
        error = np.abs(scores - exact).max() / exact.std()
        ties = (np.diff(np.sort(scores.reshape(count, -1))) == 0).mean()
        times = f"{slow * 1e3:.2f}", f"{fast * 1e3:.2f}", f"{slow / fast:.1f}x"
        row(preset, count, precision, *times, f"{error:.0e} sd", f"{ties:.3%}")


def training(log, encoder, options):
    row("Model", "Batch", *(f"Clicks/s, {precision}" for precision in PRECISIONS), "Peak GB")
    data = None
    for name, preset in (("caum", "default"), ("caum", "paper"), ("nrms", "paper")):
        rec = bs.train(log, name, preset=preset, encoder_model=encoder, max_steps=1, validation=0)
        data = data or TrainingData.of(
            rec.catalog, log.impressions, rec.protocol, log.knowledge, None
        )
        for size in (4,) if options.tiny else (64, 1024):
            network = configured(rec.model.network, batch_size=size)
            if network.device.type == "cuda":
                torch.cuda.reset_peak_memory_stats()
            rates = [rate(configured(network, precision=p), data, options) for p in PRECISIONS]
            peak = torch.cuda.max_memory_allocated() / 1e9
            row(f"{name}, {preset}", size, *(f"{one:,.0f}" for one in rates), f"{peak:.1f}")


def rate(network, data, options):
    """With the drawing of negatives, after a warm-up."""
    trainer = Trainer(network, data)

    def learn(epoch, steps):
        before = trainer.progress.clicks
        with devices.running(trainer.device, ""):
            for lesson in islice(trainer.lessons.epoch(epoch), steps):
                trainer.step(lesson)
        next(network.parameters()).sum().item()  # waits for the device
        return trainer.progress.clicks - before

    learn(0, 1 if options.tiny else 8)
    clicks, seconds = timed(learn, 1, 1 if options.tiny else max(8192 // trainer.lessons.size, 24))
    return clicks / seconds


def encoding(log, encoder, options):
    """Into an empty cache, against the library's own call with its defaults."""
    texts = [article.lead for article in log.catalog.articles]
    ours = pretrained.SentenceEncoder.open(encoder)
    model = pretrained._load(ours.name, ours.revision, str(devices.device_of("auto")))
    plain = partial(model.encode, normalize_embeddings=True)
    plain(texts[:100])
    exact, seconds = timed(plain, texts)
    row("Encoding", "Texts/s", "Least cosine with the first")
    row("sentence-transformers' defaults", f"{len(texts) / seconds:,.0f}", "")
    for precision in PRECISIONS:
        for _ in range(2):  # the first warms up
            with tempfile.TemporaryDirectory() as cache:
                settings = {"BROADSHEET_CACHE": cache, "BROADSHEET_PRECISION": precision}
                with patch.dict(os.environ, settings):
                    vectors, seconds = timed(ours.encode, texts)
        cosines = (vectors * exact).sum(1) / np.linalg.norm(vectors, axis=1)
        row(precision, f"{len(texts) / seconds:,.0f}", f"{cosines.min():.6f}")


def accuracy(log, encoder, options):
    """Seeds train side by side, as one process does not fill the device."""
    earlier, later = log.split(0.1)
    row("Batch", "Precision", "AUC", "By seed", "Steps kept")
    runs = [(size, precision) for size in (64, None) for precision in PRECISIONS]
    train = partial(auc_of, earlier, later, encoder_model=encoder, epochs=3, refit=False)
    with ProcessPoolExecutor(1 if options.tiny else None, get_context("spawn")) as pool:
        pending = {
            (size, precision): [
                pool.submit(train, batch_size=size, precision=precision, seed=seed)
                for seed in range(options.seeds)
            ]
            for size, precision in runs
        }
        for (size, precision), seeds in pending.items():
            aucs, steps = zip(*(seed.result() for seed in seeds), strict=True)
            by_seed = " ".join(f"{auc:.4f}" for auc in aucs)
            row(size or "default", precision, f"{statistics.mean(aucs):.4f}", by_seed, steps)


def auc_of(earlier, later, **settings):
    torch.set_num_threads(1)
    rec = bs.train(earlier, "caum", **settings)
    return bs.evaluate(rec, later)["auc"], rec.model.progress.best_step


def main():
    parts = {part.__name__: part for part in (scoring, training, encoding, accuracy)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--tiny", action="store_true")
    options = parser.parse_args()
    logging.getLogger("broadsheet").setLevel(logging.ERROR)
    device = devices.device_of(options.device)
    print(torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU", torch.__version__)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(BROADSHEET_DEVICE=options.device, BROADSHEET_CACHE=folder)
        log = simulated(options.tiny)
        texts = [article.lead for article in log.catalog.articles]
        encoder = random_encoder(Path(folder, "encoder"), texts, *[1, 64] * options.tiny)
        for name in options.parts:
            print(f"({name}: {timed(parts[name], log, encoder, options)[1]:.0f} s)\n", flush=True)


if __name__ == "__main__":
    main()
