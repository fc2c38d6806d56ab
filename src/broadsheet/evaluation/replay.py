"""Setting a file up for scoring, without changing the recommender."""

from dataclasses import dataclass, replace

import numpy as np

from broadsheet import memory
from broadsheet.data.clock import SECOND
from broadsheet.data.impressions import UNLABELLED
from broadsheet.data.log import Log
from broadsheet.errors import BroadsheetError
from broadsheet.models.questions import Questions
from broadsheet.recommender.measure import Novelty
from broadsheet.recommender.recommender import Recommender
from broadsheet.signals.activity import Activity

# The log over the model's rows, what is absorbed of it, and the index of its views.
_ROOM_TO_REPLAY = 3


@dataclass(frozen=True)
class Replay:
    """A copy of a recommender that has taken in a file. Each query sees only its own past."""

    rec: Recommender
    questions: Questions
    novelty: Novelty
    already_known: int  # left out because the model has seen their labels, or later ones

    @classmethod
    def of(
        cls,
        rec: Recommender,
        log: Log,
        *,
        frozen: bool = False,
        feedback_delay: float | None = None,
        judged: bool = True,
    ) -> "Replay":
        """`judged` is for metrics: it needs labels, adds negatives and drops what is known."""
        if not len(log.impressions):
            raise BroadsheetError(f"{log.source} holds no events to score.")
        if judged and (log.impressions.label == UNLABELLED).any():
            raise BroadsheetError(
                f"{log.source}: labels are missing, so it cannot be evaluated. Use `predict`."
            )
        protocol = replace(rec.protocol, frozen=frozen)
        if feedback_delay is not None:
            if not 0 <= feedback_delay <= 1e9:
                raise BroadsheetError("--feedback-delay is a number of seconds, 0 or more.")
            protocol = replace(protocol, delay=round(feedback_delay * SECOND))
        memory.require(
            (1 if frozen else _ROOM_TO_REPLAY) * Activity.size_for(log.impressions).sum(),
            f"Replaying {log.source}",
            "Use a shorter log." if frozen else "Use a shorter log, or --frozen.",
        )
        rec = rec.copy()
        impressions = rec.adopt(log)
        novelty = Novelty.of(rec.activity, rec.model.context)
        known = rec.activity.knows(impressions) if judged else np.zeros(0, bool)
        if judged and rec.facts.learned_since is not None:
            # What `max_impressions` cut off lies before all that the model learned.
            known |= impressions.timed & (impressions.time < rec.facts.learned_since)
        if known.any():
            impressions = impressions[~known]
        questions = Questions.of(impressions, protocol, rec.activity, rec.catalog, sample=judged)
        return cls(rec, questions, novelty, int(known.sum()))

    @property
    def has_clicks(self) -> bool:
        return bool((self.questions.impressions.label == 1).any())
