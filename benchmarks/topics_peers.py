"""Runs in the peers' own Python, for benchmarks/topics.py. Prints one JSON object."""

import json
import sys
import tempfile
import time
from contextlib import chdir

import numpy as np
from scipy import sparse


def tomotopy_lda(counts, topics, threads, sweeps):
    import tomotopy

    model = tomotopy.LDAModel(k=topics, alpha=0.1, eta=0.01, seed=0)
    model.optim_interval = 0  # Fixed priors, as on our side.
    for start, stop in zip(counts.indptr[:-1], counts.indptr[1:], strict=True):
        words = np.repeat(counts.indices[start:stop], counts.data[start:stop])
        if len(words):
            model.add_doc(words.astype(str).tolist())
    # PARTITION is its quickest scheme on several threads. Its set-up is not timed.
    scheme = tomotopy.ParallelScheme.PARTITION if threads > 1 else tomotopy.ParallelScheme.NONE
    model.train(0, workers=threads, parallel=scheme)
    started = time.perf_counter()
    model.train(sweeps, workers=threads, parallel=scheme)
    return {"seconds": time.perf_counter() - started, "likelihood": model.ll_per_word}


def bigartm(counts, topics, threads, passes, document_passes, reuse):
    # It writes logs and batches into the working folder.
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        import artm

        batches = artm.BatchVectorizer(
            data_format="bow_n_wd",
            n_wd=sparse.csr_matrix(counts.T.astype(float)),
            vocabulary={word: str(word) for word in range(counts.shape[1])},
            batch_size=-(-counts.shape[0] // threads),
        )
        model = artm.ARTM(
            num_topics=topics,
            num_processors=threads,
            num_document_passes=document_passes,
            cache_theta=reuse,
            reuse_theta=reuse,
            dictionary=batches.dictionary,
            regularizers=[
                artm.SmoothSparsePhiRegularizer(tau=0.01),
                artm.SmoothSparseThetaRegularizer(tau=0.1),
            ],
        )
        started = time.perf_counter()
        model.fit_offline(batches, num_collection_passes=passes)
        seconds = time.perf_counter() - started
        # Scored in one more pass, so that scoring is not timed.
        model.scores.add(artm.PerplexityScore(name="fit", dictionary=batches.dictionary))
        model.fit_offline(batches, num_collection_passes=1)
        del batches  # It removes its files from the working folder.
        return {"seconds": seconds, "likelihood": -np.log(model.score_tracker["fit"].last_value)}


if __name__ == "__main__":
    name, path, settings = sys.argv[1:]
    peer = {"tomotopy": tomotopy_lda, "bigartm": bigartm}[name]
    print(json.dumps(peer(sparse.load_npz(path), **json.loads(settings))))
