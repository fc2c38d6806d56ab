"""How well a recommender ranks a later log."""

from typing import Any

from broadsheet.data.impressions import Kind
from broadsheet.data.log import Log
from broadsheet.errors import BroadsheetError
from broadsheet.evaluation.recall import catalogue_recall
from broadsheet.evaluation.replay import Replay
from broadsheet.recommender.measure import judge, result_of
from broadsheet.recommender.recommender import Recommender


def evaluate(
    rec: Recommender,
    log: Log,
    *,
    frozen: bool = False,
    feedback_delay: float | None = None,
    recall: int = 0,
) -> dict[str, Any]:
    """Metrics with 95% intervals, for the model and for `popular`. `rec` is left as it was.

    The log is replayed: an impression sees earlier events only, and a click only after
    `feedback_delay` seconds. `frozen` lets none of them in. With `recall`, that many impressions
    also get a feed from the whole catalogue, for recall@10.
    """
    replay = Replay.of(rec, log, frozen=frozen, feedback_delay=feedback_delay)
    questions, model = replay.questions, replay.rec.model
    if replay.already_known and not replay.has_clicks:
        return _validation_instead(
            rec, log, plain=not (frozen or recall) and feedback_delay is None
        )
    own, popular = judge([model, replay.rec.baseline], questions, replay.novelty)
    result = result_of(model, own, popular, questions)
    if not result["groups"]:
        raise BroadsheetError(
            f"{log.source}: labels are missing or all alike. No impression has both a click and a "
            "non-click, and no reader both a like and a dislike. Use `predict` for scores alone."
        )
    result["already_known"] = replay.already_known
    if replay.already_known:
        older = "" if rec.facts.learned_since is None else ", or that max_impressions cut off"
        result["notes"].append(
            f"Left out {replay.already_known:,} impressions whose labels the model has seen{older}."
        )
    if rereads := (questions.impressions.kind == Kind.CLICK).sum() - (own.kind == Kind.CLICK).sum():
        result["notes"].append(f"Left out {rereads:,} clicks on articles that were already read.")
    if recall:
        result["recall@10"] = catalogue_recall(replay, recall)
    return result


def _validation_instead(rec: Recommender, log: Log, *, plain: bool) -> dict[str, Any]:
    """Scoring what was trained on would flatter the model, so give the honest figure there is."""
    advice = "Evaluate on a later log, or train with --holdout 0.2."
    held = rec.facts.validation
    is_training_log = rec.facts.impressions == len(log.impressions)
    if held is None or not (held["groups"] and plain and is_training_log):
        raise BroadsheetError(f"The model has seen every label in {log.source}. {advice}")
    message = (
        f"The model has seen every label in {log.source}, so these figures are from the slice "
        f"that training held out to choose its settings. {advice}"
    )
    return {
        **held,
        "protocol": f"validation slice of training; {held['protocol']}",
        "already_known": len(log.impressions),
        "notes": [*held["notes"], message],
    }
