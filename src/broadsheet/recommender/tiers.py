"""Where the articles of a feed come from: a first tier, best first, and more if that runs out."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from broadsheet.arrays import Array
from broadsheet.models.base import Context, Model
from broadsheet.models.batch import Batch
from broadsheet.recommender.rules import FeedRules
from broadsheet.retrieval.candidates import CANDIDATES, Retriever
from broadsheet.retrieval.eligibility import Barred
from broadsheet.retrieval.exact import best_products
from broadsheet.retrieval.leaders import best_scored
from broadsheet.retrieval.lists import Lists

TIER = 2000
_PAIRS_AT_ONCE = 50_000


class Tiers(ABC):
    """For the `eligible` rows at one moment, which all of its queries share."""

    def __init__(self, context: Context, eligible: Array, rules: FeedRules) -> None:
        self.context, self.eligible, self.rules = context, eligible, rules
        self.passing = rules.passing(context.catalog, eligible)

    @abstractmethod
    def tier(self, number: int, queries: Batch, had: Lists) -> tuple[Lists, Array]:
        """Rows that pass the filters and are of no story in `had`, and who may have more."""

    def _depth(self, number: int) -> int:
        """Where one order is cut into tiers. That matters only to a reordering."""
        if self.rules.reorders:
            return TIER if number else CANDIDATES
        wanted = min(self.rules.k * self.rules.page, len(self.passing))
        return max(wanted + wanted // 4 + 2, TIER if number else 0)


def tiers_of(model: Model[Any], moment: Batch, eligible: Array, rules: FeedRules) -> Tiers:
    if model.exhaustive or len(eligible) <= CANDIDATES:
        return ByScore(model, eligible, rules)
    return Retrieved(model, moment, eligible, rules)


class ByScore(Tiers):
    """Every eligible article, in the order of the model's scores."""

    def __init__(self, model: Model[Any], eligible: Array, rules: FeedRules) -> None:
        super().__init__(model.context, eligible, rules)
        self._model = model
        self._common: Lists | None = None

    def tier(self, number: int, queries: Batch, had: Lists) -> tuple[Lists, Array]:
        depth = self._depth(number)
        if (factors := self._model.factors(queries)) is not None:
            (readers, items), barred = factors, Barred.of(self.context.catalog, had)
            best = best_products(items, self.passing, readers, depth, barred)
        elif self._model.personal or len(queries) == 1:
            step = max(_PAIRS_AT_ONCE // max(len(self.passing), 1), 1)
            parts = np.split(np.arange(len(queries)), range(step, len(queries), step))
            best = Lists.stacked([self._best(queries, had, part, depth) for part in parts])
        else:
            # The top of one order will do, but for a reader who has had many copies in it.
            order = self._common_order(queries)
            top = order.cut(0, depth + int(had.lengths.max())).repeated(len(queries))
            best = Barred.of(self.context.catalog, had).removed_from(top).cut(0, depth)
            if len(short := np.flatnonzero(best.lengths < min(depth, len(order.rows)))):
                whole = [self._best_of(order, had.only(one), depth) for one in short[:, None]]
                best = best.replacing(short, Lists.stacked(whole))
        return best, best.lengths == depth

    def _best(self, queries: Batch, had: Lists, part: Array, depth: int) -> Lists:
        if len(part) < len(queries):
            queries, had = queries[part], had.only(part)
        offered = Lists.of(self.passing).repeated(len(part))
        return self._best_of(_scored(self._model, queries, offered), had, depth)

    def _best_of(self, scored: Lists, had: Lists, depth: int) -> Lists:
        return best_scored(scored, depth, Barred.of(self.context.catalog, had))

    def _common_order(self, queries: Batch) -> Lists:
        if self._common is None:
            scored = _scored(self._model, queries[np.zeros(1, int)], Lists.of(self.passing))
            self._common = self._best_of(scored, Lists.of(self.passing[:0]), len(self.passing) + 1)
        return self._common


class Retrieved(Tiers):
    """A few hundred candidates by score, and then the rest: by age, and by score within a tier."""

    def __init__(self, model: Model[Any], moment: Batch, eligible: Array, rules: FeedRules) -> None:
        super().__init__(model.context, eligible, rules)
        self._model, now, until = model, int(moment.time[0]), int(moment.clicks_until[0])
        self._retriever = Retriever(model.context.nearest, moment.activity, eligible, now, until)

    def tier(self, number: int, queries: Batch, had: Lists) -> tuple[Lists, Array]:
        barred = Barred.of(self.context.catalog, had)
        if number:
            offered = barred.removed_from(Lists.of(self._rest[number - 1]).repeated(len(queries)))
        else:
            offered = self._retriever.retrieve(queries.history, had)
            if self.rules.filters:
                offered = offered.where(self._passes[offered.rows])
        best = best_scored(_scored(self._model, queries, offered), TIER, barred)
        return best, np.full(len(queries), not number or number < len(self._rest))

    @cached_property
    def _passes(self) -> Array:
        passes = np.zeros(len(self.context.catalog), bool)
        passes[self.passing] = True
        return passes

    @cached_property
    def _rest(self) -> list[Array]:
        rows = self._retriever.newest_first()
        return [tier[self._passes[tier]] for tier in np.split(rows, range(TIER, len(rows), TIER))]


class ByLikeness(Tiers):
    """The articles nearest to one vector. An index can find only the first tier."""

    def __init__(self, context: Context, vector: Array, eligible: Array, rules: FeedRules) -> None:
        super().__init__(context, eligible, rules)
        self._target = vector[None]

    def tier(self, number: int, queries: Batch, had: Lists) -> tuple[Lists, Array]:
        nearest, barred = self.context.nearest, Barred.of(self.context.catalog, had)
        # The same for every page, since a walk that looked further could find otherwise.
        depth = nearest.index.breadth if nearest.index else 0
        if number or (best := nearest.indexed(self._target, self.passing, depth, barred)) is None:
            depth = self._depth(number)
            best = nearest.exact(self._target, self.passing, depth, barred)
        return best, best.lengths == depth


def _scored(model: Model[Any], queries: Batch, offered: Lists) -> Lists:
    if not len(offered.rows):
        return offered
    parts = queries.with_items(offered.rows, offered.lengths).parts(_PAIRS_AT_ONCE)
    scores = np.concatenate([model.score(part) for part in parts], dtype=np.float32)
    return offered._replace(scores=scores)
