import numpy as np
import pytest
import torch

import broadsheet as bs
from broadsheet.conformance import planted
from broadsheet.data.clock import MINUTE
from broadsheet.models.examples import Protocol
from broadsheet.models.neural import losses, scoring, trainer
from broadsheet.models.neural.config import NeuralConfig
from broadsheet.models.neural.lessons import Lessons
from broadsheet.models.training_data import TrainingData

TINY = {"encoder": "words", "heads": 1, "head_width": 8, "word_width": 8, "refit": False}


def data_of(kind):
    log = planted(kind, size=400)[0]
    return TrainingData.of(log.catalog, log.impressions, Protocol(MINUTE), log.knowledge, None)


@pytest.mark.parametrize("stop_at", [7, 27])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch, caplog, stop_at):
    earlier, later = planted("impressions", size=400)
    settings = {**TINY, "max_steps": 33, "patience": 9}
    unbroken = bs.train(earlier, "caum", **settings)
    step = trainer.Trainer.step

    def interrupted(self, lesson):
        if self.progress.step == stop_at:
            raise KeyboardInterrupt
        step(self, lesson)

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "_SECONDS_PER_CHECKPOINT", 0)
        patch.setattr(trainer.Trainer, "step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            bs.train(earlier, "caum", checkpoints=tmp_path, **settings)
    resumed = bs.train(earlier, "caum", checkpoints=tmp_path, **settings)
    assert f"Resuming from step {stop_at}" in caplog.text
    assert bs.predict(resumed, later).equals(bs.predict(unbroken, later))


def test_early_stopping_keeps_the_best_weights():
    rec = bs.train(planted("impressions", 0, 400)[0], "caum", **TINY, epochs=50, patience=2)
    aucs = [auc for _, auc in rec.model.progress.checks]
    assert np.argmax(aucs) == len(aucs) - 3
    assert rec.facts.validation["auc"] == pytest.approx(max(aucs))


def test_a_learning_rate_far_too_high_stops_clearly():
    with pytest.raises(bs.BroadsheetError, match="learning_rate"):
        bs.train(planted("impressions", size=400)[0], "caum", **TINY, learning_rate=1e30)


def test_training_leaves_the_callers_random_state_alone():
    before = torch.get_rng_state()
    bs.train(planted("impressions", size=400)[0], "caum", **TINY, max_steps=2)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("kind", ["impressions", "clicks", "votes"])
def test_an_epoch_teaches_every_click_once_and_never_from_its_own_history(kind):
    data = data_of(kind)
    actions, _ = data.impressions.actions()
    liked = actions[actions.action > 0]
    taught = []
    for batch, contests in Lessons(data, NeuralConfig(batch_size=16)).epoch(0):
        for click, *negatives in contests:
            query = batch.owner[click]
            negatives = [at for at in negatives if at >= 0]
            assert set(batch.owner[negatives]) == {query}
            assert len(set(batch.items[[click, *negatives]])) == 1 + len(negatives)
            past = batch.history.entries[batch.history.start[query] : batch.history.stop[query]]
            if kind == "votes":
                assert batch.items[click] not in past["item"]
                assert len(past)
            else:
                assert (past["time"] < batch.time[query] - MINUTE).all()
            taught.append((batch.user[query], batch.items[click]))
    pairs = list(zip(liked.user, liked.item, strict=True))
    # Of clicks alone, only a reader's first on an article is taught.
    assert sorted(taught) == sorted(set(pairs) if kind == "clicks" else pairs)


def test_losses_match_their_definitions():
    scores, real = torch.tensor([[2.0, 1.0, 9.0]]), torch.tensor([[True, True, False]])
    expected = pytest.approx(np.log1p(np.exp(-1)))
    assert losses.softmax(scores, real).item() == expected
    assert losses.bpr(scores, real).item() == expected


def test_small_blocks_and_a_full_cache_change_no_score(monkeypatch):
    earlier, later = planted("impressions", size=400)
    rec = bs.train(earlier, "caum", **TINY, max_steps=3)
    expected = bs.predict(rec, later)["score"]
    monkeypatch.setattr(scoring, "_CACHE_BYTES", 1)
    monkeypatch.setattr("broadsheet.models.questions._CANDIDATES_PER_PART", 100)
    rec.model.network.block_pairs = 40
    np.testing.assert_allclose(bs.predict(rec, later)["score"], expected, atol=1e-5)


def test_a_batch_whose_articles_outgrow_the_cache_is_scored_in_parts(monkeypatch):
    network = bs.train(
        planted("impressions", size=400)[0], "caum", **TINY, max_steps=1
    ).model.network
    whole, batch = scoring.Scorer(network), data_of("impressions").examples.batch[np.arange(30)]
    expected, most = whole(batch), whole.candidates._used
    monkeypatch.setattr(scoring, "_CACHE_BYTES", whole.candidates._table[: most // 2].nbytes)
    sizes, scores = [], scoring._scores
    monkeypatch.setattr(scoring, "_scores", lambda *a: sizes.append(len(a[1])) or scores(*a))
    np.testing.assert_allclose(scoring.Scorer(network)(batch), expected, atol=1e-5)
    assert max(sizes) < sum(sizes) == 30


def test_word_vectors_start_the_embedding(tmp_path):
    (path := tmp_path / "vectors.txt").write_text("2 3\nThe 1 2 3\nunused 4 5 6\n")
    earlier = planted("impressions", size=400)[0]
    rec = bs.train(earlier, "caum", **TINY, word_vectors=str(path), max_steps=1)
    embedding = rec.model.network.parts[0].embedding
    the = embedding.table[embedding.inputs.vocabulary("title").numbers["the"]]
    assert the.tolist() == pytest.approx([1, 2, 3], abs=0.01)
    rec.save(tmp_path / "model")
    path.write_text("a 1 2\nthe 1 two\n")
    assert len(bs.load(tmp_path / "model").recommend(user="u1")) == 10
    with pytest.raises(bs.BroadsheetError, match=r"vectors\.txt, line 2"):
        bs.train(earlier, "caum", **TINY, word_vectors=str(path))
