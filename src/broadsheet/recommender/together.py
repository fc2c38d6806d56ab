"""Feeds for several readers at once, which share most of a quick model's work."""

from itertools import pairwise

from broadsheet.models.batch import Batch
from broadsheet.recommender.answers import Answers
from broadsheet.recommender.feed import pages_of
from broadsheet.recommender.ranking import Ranking
from broadsheet.recommender.rules import FeedRules
from broadsheet.recommender.tiers import tiers_of


def feeds(
    answers: Answers, queries: Batch, rules: FeedRules, reasons: bool
) -> list[Ranking | None]:
    """A feed that needs a note is left as None, to be asked for on its own."""
    if rules.unknown_categories(answers.catalog):
        return [None] * len(queries)
    tiers = tiers_of(answers.model, queries, answers.eligible(rules, queries), rules)
    pages = pages_of(tiers, queries, answers.read_by(queries))
    rows, offsets, scores = pages.picks
    why = answers.reasons_for(queries, pages) if reasons else None
    columns = Ranking.of(answers.catalog, rows.tolist(), scores.tolist(), why, []).columns
    return [
        Ranking({name: column[start:stop] for name, column in columns.items()})
        if start < stop
        else None
        for start, stop in pairwise(offsets.tolist())
    ]
