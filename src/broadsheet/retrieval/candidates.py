"""The candidates for one feed: trending, fresh, and near each of the reader's interests."""

import numpy as np

from broadsheet.arrays import Array
from broadsheet.compiled import kernel
from broadsheet.data.clock import END_OF_TIME, NO_TIME
from broadsheet.retrieval.nearest import NearestTexts
from broadsheet.signals.activity import Activity
from broadsheet.text.vectors import TextVectors

CANDIDATES = 500
PROPOSED = 100
_TRENDING, _POPULAR, _SHOWN, _FRESH = 100, 50, 70, 80
_INTERESTS = 4


class Retriever:
    def __init__(self, text: TextVectors) -> None:
        self._text = text
        self.nearest = NearestTexts(text)

    def retrieve(
        self,
        activity: Activity,
        eligible: Array,
        liked: Array,
        proposed: Array,
        now: int,
        until: int,
    ) -> Array:
        """Up to `CANDIDATES` of the `eligible` rows, given a history and a model's own picks."""
        clicked = eligible[activity.clicks.has_events(eligible)]
        levels = activity.clicks.levels(clicked, until, now)
        # After a quiet spell every fast count is zero, so the slower ones break its ties.
        trending = levels["1h"] + 0.1 * levels["6h"] + 0.001 * levels["48h"]
        popular = levels["48h"] + 0.001 * levels["ever"]
        shown = eligible[activity.views.has_events(eligible)]
        freshness = self.freshness(activity, eligible, until)
        chosen = np.unique(
            np.concatenate(
                [
                    proposed,
                    clicked[_best(trending, _TRENDING, above=0)],
                    clicked[_best(popular, _POPULAR, above=0)],
                    shown[_best(activity.views.levels(shown, until, now)["1h"], _SHOWN, above=0)],
                    eligible[_best(freshness, _FRESH, above=NO_TIME)],
                ]
            )
        )
        if len(liked):
            interests = self._interests(liked)
            share = (CANDIDATES - len(chosen)) // len(interests)
            chosen = np.union1d(chosen, self.nearest.search(interests, eligible, share))
        if (room := CANDIDATES - len(chosen)) > 0:
            spare = clicked[_best(popular, CANDIDATES, above=0)]
            spare = spare[~np.isin(spare, chosen, assume_unique=True)]
            chosen = np.concatenate([chosen, spare[:room]])
        return chosen

    def freshness(self, activity: Activity, items: Array, until: int) -> Array:
        """When each was published, or else first shown or clicked; NO_TIME if not yet."""
        limit = np.full(len(items), until)
        return _freshness(
            self._text.catalog.facts,
            items.astype(np.int32, copy=False),
            activity.views.first(items, limit),
            activity.clicks.first(items, limit),
            self._text.training_rows,
        )

    def _interests(self, liked: Array) -> Array:
        """The centres of a few clusters of the history, seeded by its newest click."""
        vectors = self._text.matrix[liked]
        # Not by BLAS, whose threads would go on spinning while the model scores.
        likeness = np.einsum("id,jd->ij", vectors, vectors)
        seeds = [len(liked) - 1]
        while len(seeds) < min(_INTERESTS, len(liked)):
            covered = likeness[seeds].max(axis=0)
            seeds.append(int(np.maximum(likeness, covered).sum(axis=1).argmax()))
        members = likeness[seeds].argmax(axis=0) == np.arange(len(seeds))[:, None]
        return np.asarray(members[members.any(axis=1)].astype(np.float32) @ vectors)


@kernel()
def _freshness(facts: Array, items: Array, shown: Array, clicked: Array, trained: int) -> Array:
    born = np.empty(len(items), np.int64)
    for at, item in enumerate(items):
        published, first = facts[item]["published"], min(shown[at], clicked[at])
        # What arrived after training and has not been seen is newest, in its order of arrival.
        unseen = END_OF_TIME + item if item >= trained else NO_TIME
        born[at] = published if published != NO_TIME else unseen if first == END_OF_TIME else first
    return born


def _best(values: Array, count: int, above: float) -> Array:
    """The positions of the largest values above a floor, best first."""
    top = np.flatnonzero(values > above)
    if len(top) > count:
        top = top[np.argpartition(values[top], -count)[-count:]]
    return top[np.argsort(values[top], kind="stable")[::-1]]
