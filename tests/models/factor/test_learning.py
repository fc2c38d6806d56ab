"""Planted topics and tastes. All data here is simulated."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import broadsheet as bs
from broadsheet.errors import BroadsheetError
from broadsheet.models.factor.ridge import Ridge
from broadsheet.models.factor.votes import Votes

THEMES = ("farm", "bank", "goal", "film")
TEXT = {"encoder": "words", "validation": 0, "common_share": 1}
TOPICAL = pytest.mark.parametrize("model", ["svd-lda", "svd-artm"])


def log_of(texts, chances, rated, votes_each, random, users=None):
    """Each of the first `rated` items gets votes, drawn from readers-by-items `chances`."""
    item = np.repeat(np.arange(rated), votes_each)
    user = np.concatenate([random.permutation(len(chances))[:votes_each] for _ in range(rated)])
    liked = random.random(len(item)) < chances[user, item]
    events = {"user": user, "item": item, "event": np.where(liked, "like", "dislike")}
    items = pl.DataFrame({"item": np.arange(len(texts)), "body": texts})
    return bs.Log(items=items, events=pl.DataFrame(events), users=users)


def scores(rec, items, **query):
    ranked = dict(rec.rank([str(item) for item in items], **query).select("item", "score").rows())
    return np.array([ranked[str(item)] for item in items])


def texts_of(shares, words_each, length, random, names=THEMES):
    topics = [random.choice(len(names), length, p=row) for row in shares]
    return [" ".join(f"{names[t]}{random.integers(words_each[t])}" for t in row) for row in topics]


@cache
def planted():
    """Everyone likes farms and dislikes banks. Cities like goals, and films divide readers."""
    random = np.random.default_rng(0)
    shares, city = random.dirichlet([0.2] * 4, 300), np.arange(200) % 2 == 0
    tastes = np.array([1.5, -1.5, 0, 0]) + np.outer(np.where(city, 2, -2), [0, 0, 1, 0])
    tastes[:, 3] += random.normal(0, 2.5, 200)
    users = pl.DataFrame({"user": np.arange(200), "home": np.where(city, "city", "village")})
    texts = texts_of(shares, [20] * 4, 40, random)
    return log_of(texts, expit(tastes @ shares.T), 240, 50, random, users), shares, tastes


@cache
def trained(model, preset="default"):
    return bs.train(planted()[0], model, preset=preset, topics=4, **TEXT)


def agreement(rec, truth, **query):
    """With the truth, on the items that nobody has rated."""
    return np.corrcoef(scores(rec, range(240, 300), **query), planted()[1][240:] @ truth)[0, 1]


@TOPICAL
def test_planted_topics_and_tastes_are_recovered(model):
    rec, tastes = trained(model), planted()[2]
    tops = rec.model.topic_words(np.arange(4), 15)
    assert sorted({word[:4] for word in top}.pop() for top in tops) == sorted(THEMES)
    assert all(len({word[:4] for word in top}) == 1 for top in tops)
    assert np.mean([agreement(rec, tastes[user], user=str(user)) for user in range(40)]) > 0.88


def test_each_level_of_weights_adds_its_own_kind_of_taste():
    tastes = planted()[2]
    shared, cluster, personal = (
        np.mean([agreement(trained("svd-lda", preset), tastes[u], user=str(u)) for u in range(40)])
        for preset in ("paper", "paper-dem", "default")
    )
    assert 0.5 < shared < cluster - 0.1 < personal - 0.2


@pytest.mark.parametrize("preset", ["paper-dem", "default"])
def test_a_new_reader_is_scored_from_attributes(preset):
    rec = trained("svd-lda", preset).copy()
    rec.add_users([{"user": "a", "home": "city"}, {"user": "b", "home": "village"}])
    assert agreement(rec, [1.5, -1.5, 2, 0], user="a") > 0.95
    assert agreement(rec, [1.5, -1.5, -2, 0], user="b") > 0.95


def test_a_few_votes_count_at_once_and_the_explanation_names_the_topic():
    rec, films = trained("svd-lda").copy(), np.argsort(-planted()[1][:240, 3])[:6]
    for user, event in ("fan", "like"), ("foe", "dislike"):
        rec.observe([{"user": user, "item": str(item), "event": event} for item in films])
    rec.add_items([{"item": "new", "body": "film1 film2 film3 film4"}])
    assert scores(rec, ["new"], user="fan") > 0.5 > -0.5 > scores(rec, ["new"], user="foe")
    assert rec.explain("new", user="fan")["reason"][0].startswith("about film")


@cache
def minor_theme(seed):
    """Likes hang on a fifth theme, of about three words in two of five texts."""
    random = np.random.default_rng(seed)
    has_theme = random.random(500) < 0.4
    minor = 0.15 * has_theme[:, None]
    shares = np.hstack([random.dirichlet([1] * 4, 500) * (1 - minor), minor])
    texts = texts_of(shares, [20, 20, 20, 20, 5], 20, random, (*THEMES, "rare"))
    chances = np.tile(np.where(has_theme, 0.9, 0.2), (150, 1))
    return log_of(texts, chances, 400, 30, random), has_theme


@TOPICAL
def test_only_joint_training_finds_a_minor_theme_that_likes_hang_on(model):
    def cold_auc(seed, joint):
        log, has_theme = minor_theme(seed)
        rec = bs.train(log, model, preset="paper", topics=4, joint=joint, epochs=8, **TEXT)
        return roc_auc_score(has_theme[400:], scores(rec, range(400, 500), history=[]))

    joint, two_steps = (np.mean([cold_auc(seed, j) for seed in range(5)]) for j in (True, False))
    assert two_steps < 0.7 < 0.85 < joint


@pytest.mark.parametrize("model", ["svd", "svd++", "user-knn", "item-knn"])
def test_planted_factors_are_recovered_from_ratings(model):
    random = np.random.default_rng(0)
    truth = 3 + random.normal(size=(150, 2)) @ random.normal(size=(2, 80)) * 0.5
    user, item = np.indices(truth.shape).reshape(2, -1)
    ratings = (truth.ravel() + random.normal(0, 0.3, truth.size)).clip(1, 5)
    events = pl.DataFrame({"user": user, "item": item, "rating": ratings})
    items, known = pl.DataFrame({"item": range(80), "title": "x"}), random.random(len(user)) < 0.5
    rec = bs.train(bs.Log(items=items, events=events.filter(known)), model, validation=0)
    rmse = bs.evaluate(rec, bs.Log(items=items, events=events.filter(~known)))["rmse"]
    # The noise alone is 0.3, and guessing the mean gives 0.74.
    assert rmse < (0.36 if model.startswith("svd") else 0.55)


@pytest.mark.parametrize("model", ["svd", "svd++", "user-knn", "item-knn"])
def test_two_crowds_are_told_apart_from_clicks_alone(model):
    random = np.random.default_rng(0)
    events = [
        {"user": user, "item": item * 2 + user % 2}
        for user in range(100)
        for item in random.permutation(40)[:15]
    ]
    log = bs.Log(items=pl.DataFrame({"item": range(80), "title": "x"}), events=pl.DataFrame(events))
    ranked = scores(bs.train(log, model, validation=0), range(10, 80), history=["1", "3", "5", "7"])
    assert roc_auc_score(np.arange(10, 80) % 2, ranked) > 0.95


EVERY = ["svd", "svd++", "user-knn", "item-knn", "svd-lda", "svd-artm"]


@pytest.mark.parametrize("model", EVERY)
@pytest.mark.parametrize(
    ("titles", "events"),
    [
        (["?", "!"], [("a", 0, "like"), ("a", 1, "dislike")]),  # No words at all.
        (["one two", "", "two three"], [("a", 0, "like")]),
        (["a b", "b c", "c a"], [(u, i, "like") for u in "abc" for i in range(3)]),
        (["a b", "b c"], [(None, 0, "click"), (None, 1, "click")]),
    ],
)
def test_degenerate_logs_end_in_a_stable_fit(model, titles, events, tmp_path):
    items = [{"item": str(at), "title": title} for at, title in enumerate(titles)]
    rows = [{"user": user, "item": str(item), "event": event} for user, item, event in events]
    rec = bs.train(bs.Log(items=items, events=rows), model, encoder="words")
    rec.save(tmp_path / "model")
    rec = bs.load(tmp_path / "model")
    rec.add_items([{"item": "new", "title": "two unknown words"}])
    assert np.abs(scores(rec, [0, 1, "new"], history=["0"])).max() < 10
    assert rec.explain("new", history=["0"])["contribution"].is_finite().all()


@pytest.mark.parametrize("model", ["svd", "svd-lda"])
@pytest.mark.parametrize("rate", [10, 1e3, 1e300])
def test_a_learning_rate_far_too_high_is_a_clear_error(model, rate):
    with pytest.raises(BroadsheetError, match="learning_rate"):
        bs.train(planted()[0], model, learning_rate=rate, encoder="words")


def test_a_forgotten_reader_is_no_longer_a_neighbour():
    votes = [("a", 0, "like"), ("a", 1, "dislike"), ("a", 2, "like")]
    votes += [("b", 0, "dislike"), ("b", 1, "like"), ("b", 2, "dislike")]
    rows = [{"user": user, "item": str(item), "event": event} for user, item, event in votes]
    items = [{"item": str(at), "title": "x"} for at in range(3)]
    rec = bs.train(bs.Log(items=items, events=rows), "user-knn", validation=0, shrinkage=0)
    # Votes standardise to +-1, and a's mean is 1 / (3 + 5). Only a is a neighbour of a click on 0.
    centred = np.array([1, -1, 1]) - 1 / 8
    similarity = centred[0] / np.linalg.norm(centred)
    expected = similarity * centred[2] / (similarity + rec.model.config.damping)
    assert scores(rec, [2], history=["0"]) == pytest.approx(2 * expected, abs=1e-5)
    rec.forget("a")
    assert scores(rec, [2], history=["0"]) == 0


@pytest.mark.parametrize(
    ("limit", "readers"),
    [
        ({}, range(200, 201)),
        ({"max_votes": 1000}, range(30, 70)),
        ({"max_readers": 1}, range(1, 6)),
    ],
)
def test_past_a_limit_whole_readers_are_sampled_and_the_model_says_so(limit, readers, monkeypatch):
    log = log_of(["text"] * 20, np.full((200, 20), 0.5), 20, 200, np.random.default_rng(0))
    made, make = [], Votes.of
    monkeypatch.setattr(Votes, "of", lambda *given: made.append(make(*given)) or made[-1])
    rec = bs.train(log, "svd", validation=0, epochs=2, **limit)
    assert len(made[0].users) in readers
    assert set(np.diff(made[0].offsets)) == {20}
    assert bool(rec.model.notes) == bool(limit)


def test_many_deviations_that_no_vote_vouches_for_move_the_means_only_so_far():
    random, nothing = np.random.default_rng(0), np.zeros((5000, 0), "f4")
    features = sparse.csr_array((random.random((5000, 20)) < 0.5).astype("f4") / 3)
    own, trust = random.normal(0, 0.5, (5000, 8)).astype("f4"), np.zeros((5000, 8), "f4")
    free, ridge = Ridge(features, 0, 8).update(nothing, own, trust), Ridge(features, 0, 8)
    bounded = ridge.update(nothing, own, trust, np.ones(8, "f4"))
    assert np.sqrt((free**2).mean(axis=0)).min() > 5
    assert np.sqrt((bounded**2).mean(axis=0)) == pytest.approx(1, abs=1e-3)
    assert ridge.predict(nothing) == pytest.approx(bounded, abs=1e-3)
