"""What every model must do. Subclass it in a test file, and pytest runs it:

    class TestMine(Conformance):
        model = MyModel

All data here is simulated.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl
from numpy.testing import assert_allclose

import broadsheet as bs
from broadsheet.arrays import Array
from broadsheet.data.log import Log
from broadsheet.errors import BroadsheetError
from broadsheet.evaluation.replay import Replay
from broadsheet.models import registry
from broadsheet.models.base import Model
from broadsheet.recommender.recommender import Recommender


@cache
def planted(kind: str, signal: float = 1.0, size: int = 3000) -> tuple[Log, Log]:
    """A log to train on and a later one. Votes have no times, as in most rating sets."""
    votes = kind in ("votes", "ratings")
    simulation = bs.simulate(
        size // 25,
        size // 10,
        size * (2 if votes else 1),
        kind=kind,
        times=not votes,
        signal=signal,
    )
    return simulation.log().split(0.25)


@cache
def _trained(train: Callable[[Log], Recommender], kind: str) -> Recommender:
    return train(planted(kind)[0])


def _same(left: Array | pl.Series, right: Array | pl.Series) -> None:
    assert_allclose(np.asarray(left), np.asarray(right), rtol=1e-4, atol=1e-4)


def _scores(rec: Recommender, items: list[str], **query: Any) -> Array:
    ranked = dict(rec.rank(items, **query).select("item", "score").rows())
    return np.array([ranked[item] for item in items])


class Conformance:
    model: ClassVar[str | type[Model[Any]]]
    # Small sizes keep the suite quick. `brief` is laid over them where nothing need be learned.
    settings: ClassVar[dict[str, Any]] = {}
    brief: ClassVar[dict[str, Any]] = {}
    # The AUC to reach on each kind of log; 0 where the model has nothing to learn from.
    least_auc: ClassVar[dict[str, float]] = {"impressions": 0.6, "clicks": 0.6, "votes": 0.56}
    reads_text: ClassVar[bool] = True
    reads_history: ClassVar[bool] = True

    @classmethod
    def train(cls, log: Log, *, briefly: bool = False, **settings: Any) -> Recommender:
        kind = registry.model_type(cls.model) if isinstance(cls.model, str) else cls.model
        settings = {
            "encoder": "words",
            **cls.settings,
            **(cls.brief if briefly else {}),
            **settings,
        }
        if briefly and "max_steps" in kind.config_type.model_fields:
            settings["max_steps"] = 3
        return bs.train(log, kind, **settings)

    @property
    def rec(self) -> Recommender:
        return _trained(self.train, "impressions").copy()

    @property
    def items(self) -> list[str]:
        return planted("impressions")[0].catalog.ids.names

    def test_learns_a_planted_signal_from_impressions(self) -> None:
        self._learns("impressions")

    def test_learns_a_planted_signal_from_clicks_alone(self) -> None:
        assert "sampled" in self._learns("clicks")["protocol"]

    def test_learns_a_planted_signal_from_votes(self) -> None:
        self._learns("votes")

    def test_does_not_learn_noise(self) -> None:
        earlier, later = planted("impressions", signal=0, size=1200)
        assert abs(bs.evaluate(self.train(earlier), later)["auc"] - 0.5) < 0.06

    def test_scores_do_not_depend_on_batch_mates_or_order(self) -> None:
        replay = Replay.of(self.rec, planted("impressions")[1])
        model, batch = replay.rec.model, replay.questions.examples().batch[np.arange(40)]
        batch.history.stop[::7] = batch.history.start[::7]
        together = model.score(batch)
        assert together.dtype == np.float32
        assert np.isfinite(together).all()
        for query in range(0, 40, 3):
            alone, (at, _) = batch[np.array([query])], batch.candidates_of(np.array([query]))
            _same(model.score(alone.with_items(alone.items[::-1]))[::-1], together[at])

    def test_a_score_does_not_depend_on_the_other_candidates(self) -> None:
        rec, history = self.rec, self.items[:8]
        many = _scores(rec, self.items[10:200], history=history)
        _same(_scores(rec, self.items[10:13], history=history), many[:3])

    def test_a_label_never_reaches_its_own_or_an_earlier_score(self) -> None:
        rec, later = self.rec, planted("impressions")[1]
        impressions = later.impressions
        cut = np.median(impressions.time)
        times = np.repeat(impressions.time, np.diff(impressions.offsets))
        flipped = copy.copy(later)
        label = np.where(times >= cut, 1 - impressions.label, impressions.label).astype(np.int8)
        flipped.impressions = replace(impressions, label=label)
        early = (times <= times[times >= cut].min())[
            np.argsort(impressions.position, kind="stable")
        ]
        before, after = (bs.predict(rec, log)["score"].to_numpy() for log in (later, flipped))
        _same(before[early], after[early])

    def test_saving_and_loading_keeps_the_scores(self, tmp_path: Path) -> None:
        for kind in ("impressions", "votes"):
            rec, later = _trained(self.train, kind), planted(kind)[1].select(np.arange(60))
            rec.save(tmp_path / kind)
            loaded = bs.load(tmp_path / kind, self.model)
            _same(bs.predict(loaded, later)["score"], bs.predict(rec, later)["score"])

    def test_evaluating_changes_nothing(self) -> None:
        rec, later = self.rec, planted("impressions")[1]
        first, second = later.select(np.arange(60)), later.select(np.arange(60, 120))
        fresh = bs.evaluate(self.rec, second)
        bs.evaluate(rec, first)
        assert bs.evaluate(rec, second) == fresh

    def test_the_same_seed_gives_the_same_model(self) -> None:
        earlier, later = planted("ratings", size=400)
        one, other = (bs.predict(self.train(earlier, briefly=True, seed=3), later) for _ in "12")
        assert one.equals(other)

    def test_a_catalogue_with_only_bodies_works(self) -> None:
        simulation = bs.simulate(20, 60, 300)
        bodies = simulation.items.select("item", "body")
        rec = self.train(bs.Log(items=bodies, events=simulation.events), briefly=True)
        feed = rec.recommend(history=bodies["item"].to_list()[:3], k=5)
        assert len(feed) == 5
        assert feed["title"].null_count() == 0
        assert not self.reads_text or feed["score"].n_unique() > 1

    def test_a_reader_who_has_read_everything_ends_training(self) -> None:
        items = [
            {"item": f"n{at}", "title": f"Story number {['one', 'two'][at % 2]}"}
            for at in range(10)
        ]
        events = [{"user": "all", "item": row["item"]} for row in items]
        events += [{"user": f"u{at}", "item": f"n{at % 4}"} for at in range(9)]
        rec = self.train(bs.Log(items=items, events=events), briefly=True)
        assert len(rec.recommend(user="all")) == 0
        assert len(rec.recommend(user="u0", k=50, exclude=[])) >= 1

    def test_a_log_of_one_reader_trains(self) -> None:
        site = bs.simulate(users=1, items=12, impressions=40, kind="clicks")
        assert self.train(site.log(), briefly=True).rank(["n1", "n2"])["score"].is_finite().all()

    def test_an_empty_history_gives_a_useful_order(self) -> None:
        scores = self.rec.rank(self.items, history=[])["score"]
        assert scores.is_finite().all()
        assert scores.n_unique() > 5

    def test_the_history_matters_and_a_dislike_is_no_interest(self) -> None:
        if not self.reads_history:
            return
        rec, items = self.rec, self.items[100:]
        for user, event in (("fan", "like"), ("foe", "like"), ("foe", "dislike")):
            rec.observe(
                [{"user": user, "item": item, "event": event} for item in self.items[:100:9]]
            )
        assert rec.history("foe") == []
        assert (
            np.abs(_scores(rec, items, user="fan") - _scores(rec, items, user="foe")).max() > 1e-4
        )

    def test_a_new_article_is_scored_from_its_text(self) -> None:
        rec, history = self.rec, self.items[:6]
        frame = rec.catalog.to_frame().head(40).drop("listed", "hidden", "published")
        rec.add_items(frame.with_columns(item="new-" + pl.col("item")))
        new = [f"new-{item}" for item in self.items[:40]]
        scores = _scores(rec, new, history=history)
        assert np.isfinite(scores).all()
        if self.reads_text:
            assert len(np.unique(scores)) > 5
            rec.add_items(frame.reverse().with_columns(item=pl.Series(new)))
            edited = _scores(rec, new, history=history)
            assert np.corrcoef(edited, scores[::-1])[0, 1] > np.corrcoef(edited, scores)[0, 1]

    def test_unknown_ids_and_articles_without_text(self) -> None:
        rec = self.rec
        rec.observe([{"user": "someone", "item": "no-row"}])
        assert np.isfinite(_scores(rec, ["no-row", self.items[0]], user="someone")).all()
        feed = rec.recommend(user="never seen", k=10_000, max_age="none")
        assert "no-row" not in feed["item"]
        assert feed["item"].n_unique() == len(feed) > 100
        try:
            rec.rank(["never seen"], history=[])
        except BroadsheetError as error:
            assert "never seen" in str(error)  # noqa: PT017
        else:
            raise AssertionError("an unknown article was given a score")

    def test_an_explanation_sums_to_the_score(self) -> None:
        rec = self.rec
        queries: list[dict[str, Any]] = [{"user": rec.readers.ids.names[0]}, {"history": []}]
        for query in queries:
            parts = rec.explain(self.items[-1], **query)
            _same(np.array([parts["contribution"].sum()]), _scores(rec, self.items[-1:], **query))

    def test_an_erased_reader_is_a_stranger(self) -> None:
        rec = self.rec
        user = rec.readers.ids.names[0]
        rec.forget(user)
        assert rec.history(user) == []
        _same(_scores(rec, self.items, user=user), _scores(rec, self.items, user=user + "?"))

    def _learns(self, kind: str) -> dict[str, Any]:
        result = bs.evaluate(_trained(self.train, kind), planted(kind)[1])
        assert result["auc"] >= self.least_auc[kind], f"AUC {result['auc']:.3f} on {kind}"
        return result
