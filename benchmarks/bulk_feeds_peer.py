"""`implicit`'s side of bulk_feeds.py. It runs in an environment that has `implicit`."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

given, cores = dict(np.load(sys.argv[1])), len(os.sched_getaffinity(0))
readers, items, k = given["readers"], given["items"], int(given["k"])
marks = np.ones(len(given["read"]), np.float32), given["read"], given["offsets"]
read = csr_matrix(marks, (len(readers), len(items)))


def run(count, blas, threads, callers, batch):
    model = AlternatingLeastSquares(items.shape[1], num_threads=threads)
    model.user_factors, model.item_factors = readers, items

    def recommend(begin):
        end = min(begin + batch, count)
        return model.recommend(np.arange(begin, end), read[begin:end], N=k)[0]

    with threadpool_limits(blas, "blas"), ThreadPoolExecutor(callers) as pool:
        started = time.perf_counter()
        found = np.concatenate(list(pool.map(recommend, range(0, count, batch))))
        return time.perf_counter() - started, found


# Its threads may go to BLAS, to its own selection, to both, or to callers side by side.
settings = [
    (*threads, batch)
    for threads in ((cores, cores, 1), (1, cores, 1), (cores, 1, 1), (1, 1, cores))
    for batch in (8, 32, 1000)
]
trial = min(len(readers), max(2000, 50_000_000 // len(items)))
best = min(settings, key=lambda setting: run(trial, *setting)[0])
seconds, found = min((run(len(readers), *best) for _ in range(2)), key=lambda done: done[0])
np.save(sys.argv[2], found)
names = "BLAS threads", "own threads", "callers", "batch"
print(json.dumps({"seconds": seconds, "setting": dict(zip(names, best, strict=True))}))
