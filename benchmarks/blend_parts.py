"""What each part of `blend` adds, how it does on stale signals, and its recall.

    python benchmarks/blend_parts.py TRAIN TEST

One blend is trained. Its list ranker is then grown again without each group of columns.
"""

import argparse
from dataclasses import replace

from accuracy import stale

import broadsheet as bs
from broadsheet.evaluation.recall import catalogue_recall
from broadsheet.evaluation.replay import Replay
from broadsheet.models.blend.boosting import Sample
from broadsheet.models.blend.features import PARTS, with_list_columns
from broadsheet.models.blend.model import Blend

LEFT_OUT = {
    "counts and ages": (("counts", "ages"), ()),
    "exposures": (("exposures",), ()),
    "caum and svd-lda": ((), PARTS),
    "those, likeness and categories": (("likeness", "categories"), PARTS),
}


class Keeping(Blend):
    def refit(self, data):
        self.kept = self._material
        super().refit(data)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--feeds", type=int, default=600)
    given = parser.parse_args()
    train, test = bs.read(given.train), bs.read(given.test)
    rec = bs.train(train, Keeping)
    material = vars(rec.model).pop("kept")
    stale(rec, test)
    replay = Replay.of(rec, test)
    examples = replay.questions.examples()
    table = with_list_columns(replay.rec.model.table(examples.batch)[0], examples.batch.offsets)
    judged = Sample(table, examples.label, examples.groups)
    print(
        f"nothing left out: AUC {material.booster.auc(rec.model.list_ranker, judged):.4f}",
        flush=True,
    )
    print("recall@10", catalogue_recall(replay, given.feeds), flush=True)
    # `popular` picks its decay by AUC, which may suit a whole catalogue badly.
    hourly = Replay.of(bs.train(train, "popular", span="1h"), test)
    print("popular over one hour", catalogue_recall(hourly, given.feeds)["model"], flush=True)
    learned = Sample.join([material.learned, material.judge])
    print("kept:", *rec.model.parts, "; starts from", rec.model.anchor, flush=True)
    for name, (signals, parts) in LEFT_OUT.items():
        booster = replace(
            material.booster, config=rec.model.config.model_copy(update={"without": signals})
        )
        booster = replace(booster, anchor=None, unused=parts) if parts else booster
        forest = booster.grow(learned, len(rec.model.list_ranker))
        print(f"without {name}: AUC {booster.auc(forest, judged):.4f}", flush=True)


if __name__ == "__main__":
    main()
