"""Train and evaluate through the command line, and report accuracy, time and peak memory.

python benchmarks/accuracy.py TRAIN TEST... [--model NAME] [--set KEY=VALUE] [--cold] [--parts]
"""

import argparse
import copy
import tempfile
from dataclasses import replace

import numpy as np
import tools


def run(*arguments, env=None):
    done = tools.cli(*arguments, env=env)
    cost = f"{done.seconds:.0f} s, {done.cpu_seconds:.0f} s of CPU, {done.gigabytes:.2f} GB"
    print(f"{arguments[0]}: {cost}")
    return done.result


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
        env = {"BROADSHEET_CACHE": scratch} if given.cold else None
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
