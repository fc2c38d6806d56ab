"""Runs in the peers' own Python, for benchmarks/factor_speed.py.

Reads a job from an .npz file, and writes the seconds and the test scores at each checkpoint.
"""

import json
import sys
import time

import numpy as np


def surprise_svd(job, **settings):
    import pandas as pd
    from surprise import SVD, Dataset, Reader

    frame = pd.DataFrame({name: job[name] for name in ("user", "item", "liked")})
    votes = Dataset.load_from_df(frame, Reader(rating_scale=(0, 1))).build_full_trainset()
    model, seconds = SVD(random_state=0, **settings), np.inf
    for _ in range(3):
        started = time.perf_counter()
        model.fit(votes)
        seconds = min(seconds, time.perf_counter() - started)
    pairs = zip(job["test_user"].tolist(), job["test_item"].tolist(), strict=True)
    return [(seconds, [model.predict(user, item, clip=False).est for user, item in pairs])]


def cornac_model(job, name, like, dislike, **settings):
    """Scores are taken after every iteration, with the clock stopped."""
    from cornac import models
    from cornac.data import Dataset, TextModality
    from cornac.data.text import BaseTokenizer
    from cornac.models.ctr import ctr
    from cornac.models.hft import hft

    ratings = np.where(job["liked"], like, dislike).tolist()
    votes = Dataset.from_uir(
        list(zip(job["user"].tolist(), job["item"].tolist(), ratings, strict=True))
    )
    user = np.array([votes.uid_map.get(one, -1) for one in job["test_user"].tolist()])
    item = np.array([votes.iid_map.get(one, -1) for one in job["test_item"].tolist()])
    texts, checkpoints = json.loads(str(job["texts"])), []
    kind, last_step = (hft.Model, "update_params") if name == "HFT" else (ctr.Model, "update_beta")
    step = getattr(kind, last_step)

    def step_and_score(model, **arguments):
        nonlocal started
        result, stopped = step(model, **arguments), time.perf_counter()
        if name == "HFT":
            _, _, biases, readers, items = model.get_parameter()
        else:
            biases, readers, items = np.zeros(len(model.V)), model.U, model.V
        # Row -1, for what training did not see, is the average.
        biases, readers, items = (
            np.concatenate([x, [x.mean(axis=0)]]) for x in (biases, readers, items)
        )
        checkpoints.append((stopped - started, biases[item] + (readers[user] * items[item]).sum(1)))
        started += time.perf_counter() - stopped
        return result

    setattr(kind, last_step, step_and_score)
    started = time.perf_counter()
    text = TextModality(
        corpus=[texts[one] for one in votes.iid_map],
        ids=list(votes.iid_map),
        tokenizer=BaseTokenizer(stop_words="english"),
        max_vocab=8000,
        max_doc_freq=0.5,
    ).build(id_map=votes.iid_map)
    votes.add_modalities(item_text=text)
    if name == "HFT":
        settings["vocab_size"] = text.vocab.size
    getattr(models, name)(verbose=False, seed=0, **settings).fit(votes)
    return checkpoints


if __name__ == "__main__":
    path, out, settings = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
    peer = cornac_model if "name" in settings else surprise_svd
    seconds, scores = zip(*peer(np.load(path), **settings), strict=True)
    np.savez(out, seconds=seconds, scores=scores)
