"""Fitting a blend: the parts on the earlier part of the log, and the rankers on the later."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from broadsheet.data.impressions import Kind
from broadsheet.models.blend.boosting import Booster, Sample
from broadsheet.models.blend.curriculum import RETRIEVED_NEGATIVES, Curriculum, Feeds, OpenSample
from broadsheet.models.blend.features import NAMES, PARTS
from broadsheet.models.blend.forest import Forest
from broadsheet.models.blend.taste import Taste
from broadsheet.models.training_data import TrainingData

if TYPE_CHECKING:
    from broadsheet.models.blend.model import Blend

# A part must add this much AUC on validation to be worth its time at every request.
_WORTHWHILE = 0.001
# With this many rankings to learn from, the trees do better to weigh the best part themselves
# than to start from its score, whose spread grows when it is refitted.
_ENOUGH_TO_START_FREE = 10_000
# Unshown negatives per query, and the share of the logged ones that is kept.
_VOTE_MIXES = ((RETRIEVED_NEGATIVES // 3, 1.0), (RETRIEVED_NEGATIVES, 1.0))
_CLICK_MIXES = ((RETRIEVED_NEGATIVES, 0.3), (RETRIEVED_NEGATIVES * 2 // 3, 0.8))
_TRIAL_TREES, _TRIAL_ROWS = 50, 80_000


@dataclass
class Material:
    """What the list ranker learned from, kept until a refit adds the validation slice to it."""

    booster: Booster
    learned: Sample
    judge: Sample


def fit(blend: "Blend", data: TrainingData) -> Material | None:
    config, voted = blend.config, bool((data.impressions.kind == Kind.VOTE).mean() > 0.5)
    earlier = data.split(config.ranker_share or _ranker_share(blend, data, voted), config.seed)
    if not (earlier.impressions.label == 1).any():
        earlier = data.split(0)
    blend.fit_parts(earlier, voted)
    blend.taste = Taste.fit(blend.context, earlier)
    # A click alone comes with a hundred negatives, most of which are then dropped.
    alone = (earlier.held.kind == Kind.CLICK).any()
    later = earlier.held_questions(config.ranker_rows * (2 if alone else 1)).examples()
    del earlier  # it holds its own copy of the past, as `later` does
    curriculum = Curriculum(blend, data)
    makers = {Kind.LIST: curriculum.lists, Kind.VOTE: curriculum.votes}
    learned = {
        kind: make(later, config.ranker_rows)
        for kind, make in makers.items()
        if (later.kind == kind).any()
    }
    unshown = curriculum.open(later, config.ranker_rows)
    commonest = Kind(int(np.bincount(later.kind, minlength=len(Kind)).argmax()))
    del later

    samples = {kind: (sample, makers[kind](data.validation)) for kind, sample in learned.items()}
    logged = curriculum.logged(data.validation)
    booster = _anchored(blend, logged)
    trial = samples.get(commonest) or (unshown.with_negatives(0), logged)
    booster = _without_idle_parts(blend, booster, *trial)
    if not voted and trial[0].contests >= _ENOUGH_TO_START_FREE:
        booster, blend.anchor = replace(booster, anchor=None), None

    feeds = replace(booster, for_feeds=True)
    mix = _mix_of_negatives(blend, feeds, unshown, logged, curriculum.feeds(data.validation), voted)
    judge = curriculum.open(data.validation, config.ranker_rows // 10).with_negatives(*mix)
    blend.open_ranker = feeds.grow(unshown.with_negatives(*mix), config.trees, judge)
    blend.list_ranker = blend.vote_ranker = None
    if votes := samples.get(Kind.VOTE):
        # On votes the best part is hard to beat, so there the trees must prove their worth.
        blend.vote_ranker = replace(booster, patience=0).grow(votes[0], config.trees, votes[1])
    if not (lists := samples.get(Kind.LIST)):
        return None
    blend.list_ranker = booster.grow(lists[0], config.trees, lists[1])
    return Material(booster, *lists)


def _anchored(blend: "Blend", logged: Sample) -> Booster:
    aucs = {name: logged.auc(logged.table[:, NAMES.index(name)]) for name in blend.parts}
    aucs = {name: float(np.nan_to_num(auc, nan=0.5)) for name, auc in aucs.items()}
    blend.anchor = max(aucs, key=aucs.__getitem__, default=None)
    unused = tuple(name for name in PARTS if name not in aucs)
    booster = Booster(blend.config, blend.anchor, unused)
    usual = float(np.median(booster.start(logged.table))) if len(logged.label) else 0.0
    blend.choices = {"part_auc": aucs, "usual_score": usual}
    return booster


def _mix_of_negatives(
    blend: "Blend", booster: Booster, unshown: OpenSample, logged: Sample, feeds: Feeds, voted: bool
) -> tuple[int, float]:
    """Unshown negatives teach recall from the whole catalogue, at a cost in AUC on what was logged.

    The best sum of the two wins.
    """
    trials, table = {}, feeds.sample.table
    for mix in _VOTE_MIXES if voted else _CLICK_MIXES:
        sample = unshown.with_negatives(*mix).first(_TRIAL_ROWS)
        forest = booster.grow(sample, min(_TRIAL_TREES, blend.config.trees))
        auc = float(np.nan_to_num(booster.auc(forest, logged), nan=0.5))
        trials[mix] = (auc, feeds.recall(booster.start(table) + forest.score(table)))
    chosen = max(trials, key=lambda mix: sum(trials[mix]))
    blend.choices |= {"negatives": chosen, "trials": [[*mix, *t] for mix, t in trials.items()]}
    return chosen


def refit_lists(material: Material, forest: Forest) -> Forest:
    """With the validation slice too, whose labels the parts had not seen when they scored it."""
    return material.booster.grow(Sample.join([material.learned, material.judge]), len(forest))


def _ranker_share(blend: "Blend", data: TrainingData, voted: bool) -> float:
    """Counters need many examples, while parts on pretrained vectors need few."""
    impressions = data.impressions
    if voted or impressions.timed.mean() < 0.5:
        return 0.2
    enough = blend.config.ranker_rows / max(len(impressions.item), 1)
    return float(np.clip(enough, 0.3, 0.7 if blend.config.encoder == "pretrained" else 0.5))


def _without_idle_parts(blend: "Blend", booster: Booster, sample: Sample, judge: Sample) -> Booster:
    """The best part always stays: it is what ranks once the counters have gone stale."""
    sample, trees = sample.first(_TRIAL_ROWS), min(_TRIAL_TREES, blend.config.trees)
    for name in [name for name in blend.parts if name != blend.anchor]:
        lean = replace(booster, unused=(*booster.unused, name))
        full_auc, lean_auc = (one.auc(one.grow(sample, trees), judge) for one in (booster, lean))
        if not full_auc - lean_auc >= _WORTHWHILE:
            booster = lean
            del blend.parts[name]
    return booster
