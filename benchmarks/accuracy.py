"""Train and evaluate through the command line, and report accuracy, time and peak memory.

python benchmarks/accuracy.py TRAIN TEST... [--model NAME] [--set KEY=VALUE] [--cold] [--parts]
"""

import argparse
import copy
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace

import numpy as np


def run(*arguments, env=None):
    started = time.perf_counter()
    command = [sys.executable, "-m", "broadsheet", *map(str, arguments), "--json"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, env=env)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    print(f"{arguments[0]}: {wall:.0f} s, {cpu:.0f} s of CPU, {usage.ru_maxrss / 2**20:.2f} GB")
    return json.loads(output)


def figure(result, name="auc"):
    low, high = result["intervals"][name]
    return f"{result[name]:.4f} [{low:.3f}, {high:.3f}]"


def stale(rec, log):
    """The same model with prompt, late, frozen and stripped clicks."""
    import broadsheet as bs
    from broadsheet.metrics.ranking import mean_auc

    print("  clicks 60 s late", figure(bs.evaluate(rec, log)))
    print("  clicks 600 s late", figure(bs.evaluate(rec, log, feedback_delay=600)))
    print("  frozen", figure(bs.evaluate(rec, log, frozen=True)))
    impressions, stripped = log.impressions, copy.copy(log)
    stripped.impressions = replace(impressions, label=np.full_like(impressions.label, -1))
    scores = np.empty(len(impressions.label))
    scores[np.argsort(impressions.position, kind="stable")] = bs.predict(rec, stripped)["score"]
    print(f"  labels stripped {mean_auc(impressions.label, scores, impressions.offsets):.4f}")


def parts(folder, test):
    import broadsheet as bs

    rec, log = bs.load(folder), bs.read(test)
    for name, part in rec.model.parts.items():
        alone = bs.Recommender(part, rec.baseline, rec.activity, rec.facts)
        print(f"  its {name} alone", figure(bs.evaluate(alone, log)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("tests", nargs="+")
    parser.add_argument("--model", default="blend")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--cold", action="store_true", help="with no article encoded yet")
    parser.add_argument("--parts", action="store_true", help="also each part of a blend alone")
    parser.add_argument("--recall", type=int, default=0, help="feeds for recall@10")
    parser.add_argument("--out", help="keep the model here")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.out or f"{scratch}/model"
        env = os.environ | {"BROADSHEET_CACHE": scratch} if given.cold else None
        settings = [f"--set={pair}" for pair in given.set]
        run("train", given.train, "--model", given.model, "--out", folder, *settings, env=env)
        for test in given.tests:
            result = run("evaluate", folder, test, "--recall", given.recall, env=env)
            print(f"  {test}: AUC {figure(result)}; popular {figure(result['popular'])}")
            print(f"  MRR {result['mrr']:.4f}; nDCG@10 {result['ndcg@10']:.4f}")
            if recall := result.get("recall@10"):
                print("  recall@10", *(f"{n} {figure(recall, n)}" for n in recall["intervals"]))
            if given.parts:
                parts(folder, test)


if __name__ == "__main__":
    main()
