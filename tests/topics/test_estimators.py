import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from broadsheet.errors import BroadsheetError
from broadsheet.topics import ARTM, LDA, LogisticLDA, SupervisedLDA
from broadsheet.topics.checks import checked_counts
from broadsheet.topics.em import Factorisation
from broadsheet.topics.lanes import widened
from broadsheet.topics.quality import completion_perplexity, npmi

RANDOM = np.random.default_rng(0)
TOPICS = np.kron(np.eye(5), RANDOM.dirichlet(np.ones(12)))
SHARES = RANDOM.dirichlet(np.full(5, 0.2), 400)
COUNTS = RANDOM.multinomial(50, SHARES @ TOPICS)
LABELS = (SHARES[:, 0] > 0.2).astype(int)
EVERY = pytest.mark.parametrize("kind", [LDA, ARTM, SupervisedLDA, LogisticLDA])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("kind", [LDA, ARTM])
def test_planted_topics_and_shares_are_recovered(kind, threads):
    model = kind(5, threads=threads).fit(COUNTS[:300])
    distances = np.abs(TOPICS[:, None] - model.components_).sum(axis=2) / 2
    assert distances.min(axis=1).max() < 0.08
    order = distances.argmin(axis=1)
    assert np.abs(model.transform(COUNTS[300:])[:, order] - SHARES[300:]).mean() < 0.035
    assert np.abs(model.document_topics_[:, order] - SHARES[:300]).mean() < 0.035
    best = np.exp(-(COUNTS * np.log(SHARES @ TOPICS + 1e-300))[300:].sum() / COUNTS[300:].sum())
    assert best < model.perplexity(COUNTS[300:]) < 1.15 * best
    assert model.history_[-1][1] == model.log_likelihood_ > model.history_[0][1]


@pytest.mark.parametrize("kind", [LDA, SupervisedLDA, LogisticLDA])
def test_several_threads_reach_the_likelihood_of_one(kind):
    one, four = (kind(5, threads=n).fit(COUNTS, LABELS).log_likelihood_ for n in (1, 4))
    assert four == pytest.approx(one, abs=0.02)


@EVERY
def test_seed_and_threads_fix_the_model_and_fit_forgets(kind):
    model = kind(6, threads=2, seed=3).fit(COUNTS[:40], LABELS[:40])
    again = clone(model).fit(COUNTS[40:90, :50], LABELS[40:90]).fit(COUNTS[:40], LABELS[:40])
    other = clone(model).set_params(seed=4).fit(COUNTS[:40], LABELS[:40])
    assert np.array_equal(model.components_, again.components_)
    assert not np.array_equal(model.components_, other.components_)


@EVERY
def test_inference_depends_on_the_document_alone(kind):
    with_empty = np.vstack([COUNTS[:40], np.zeros(60)])
    model = kind(6).fit(with_empty, np.r_[LABELS[:40], 1])
    shares = model.set_params(threads=3).transform(with_empty)
    assert np.array_equal(model.transform(with_empty[[7]])[0], shares[7])
    assert shares.sum(axis=1) == pytest.approx(1)
    assert shares[-1] == pytest.approx(1 / 6) == model.document_topics_[-1]
    assert model.transform(np.zeros((0, 60))).shape == (0, 6)


def test_they_work_in_scikit_learns_pipelines():
    pipeline = make_pipeline(LDA(3, sweeps=5), StandardScaler()).fit(sparse.csr_matrix(COUNTS))
    assert pipeline.get_feature_names_out().tolist() == ["lda0", "lda1", "lda2"]
    assert cross_val_score(LogisticLDA(5), COUNTS, LABELS, cv=2, scoring="roc_auc").min() > 0.95
    with pytest.raises(NotFittedError):
        LDA().transform(COUNTS)


def test_supervised_models_recover_planted_weights():
    weights, random = np.array([2, -2, 0, 1, -1]), np.random.default_rng(1)
    linear = SupervisedLDA(5).fit(COUNTS, 100 + SHARES @ weights + random.normal(0, 0.3, 400))
    assert np.sort(linear.coef_) == pytest.approx(np.sort(weights), abs=0.3)
    assert linear.score(COUNTS, 100 + SHARES @ weights) > 0.95
    likes = random.binomial(20, expit(SHARES @ weights))
    logistic = LogisticLDA(5).fit(COUNTS, likes, votes=np.full(400, 20))
    assert np.sort(logistic.coef_) == pytest.approx(np.sort(weights), abs=0.35)
    assert roc_auc_score(SHARES @ weights > 0, logistic.predict_proba(COUNTS)[:, 1]) > 0.97


def test_an_em_step_equals_the_formulas():
    counts, pull = COUNTS[:30], np.random.default_rng(2).normal(size=(30, 4))
    fit = Factorisation(checked_counts(counts), 4, -0.3, -0.2, 20.0, threads=2, seed=0)
    fit.step(2, regularise=False)
    theta, phi = fit.shares().astype(float), fit.word_probabilities().astype(float)
    chances = np.maximum(theta @ phi.T, 1e-16)
    ratio, others = counts / chances, phi.sum(axis=1, keepdims=True) - phi
    new_theta = np.maximum(0, theta * (ratio @ phi + pull) - 0.3)
    new_phi = np.maximum(0, phi * (ratio.T @ theta - 20 * others) - 0.2)
    fit.step(1, widened(pull))
    assert fit.shares() == pytest.approx(new_theta / new_theta.sum(axis=1)[:, None], abs=1e-5)
    assert fit.word_probabilities() == pytest.approx(new_phi / new_phi.sum(axis=0), abs=1e-5)
    assert fit.log_likelihood() == pytest.approx((counts * np.log(chances)).sum() / counts.sum())


def test_a_topic_that_a_regulariser_empties_is_flagged_and_has_no_words():
    model = ARTM(20, word_smoothing=-40, topic_smoothing=-1).fit(COUNTS)
    empty, tops = model.empty_topics_, model.top_words([str(word) for word in range(60)])
    assert 0 < empty.sum() < 20
    assert [not top for top in tops] == empty.tolist()
    assert not model.transform(COUNTS)[:, empty].any()
    assert np.isfinite(model.perplexity(COUNTS))


def test_regularisers_that_empty_everything_leave_finite_results():
    model = ARTM(3, word_smoothing=-1e6).fit(COUNTS)
    assert model.empty_topics_.all()
    assert model.transform(COUNTS[:2]) == pytest.approx(1 / 3)


def test_npmi_by_hand():
    counts = checked_counts([[1, 1, 1, 0], [2, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0]])
    pairs = np.array([[2, 1, 0, 0], [2, 0, 1, 0], [2, 0, 0, 1], [0, 0, 0, 0]]) / 3
    # Always together, independent, one word missing, an emptied topic.
    assert npmi(pairs, counts, 2) == pytest.approx([1, 0, -1, -1])


def test_perplexity_scores_only_tokens_that_inference_did_not_see():
    seen = []

    def infer(counts):
        seen.append(counts.toarray())
        return np.ones((400, 1))

    topic = TOPICS.mean(axis=0)
    perplexity = completion_perplexity(topic[None], checked_counts(COUNTS), infer)
    hidden = COUNTS - seen[0]
    assert hidden.sum() / COUNTS.sum() == pytest.approx(0.5, abs=0.02)
    assert np.log(perplexity) == pytest.approx(-(hidden * np.log(topic)).sum() / hidden.sum())


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda: LDA().fit([[1, 2], [0.5, 1]]), "Document 1 has a count of 0.5"),
        (lambda: LDA().fit([[1, -2]]), "count of -2"),
        (lambda: ARTM().fit([[np.nan]]), "count of nan"),
        (lambda: LDA().fit([[0, 0]]), "no words"),
        (lambda: LDA().fit(["some text"]), "WordCounter"),
        (lambda: LDA().fit([1, 2]), "documents by words"),
        (lambda: LDA().fit([[2**25]]), "One word or document"),
        (lambda: LDA().fit([[2**40]]), "corpus has over"),
        (lambda: LDA(0).fit(COUNTS), "n_topics"),
        (lambda: LDA(10**6).fit(COUNTS), "n_topics"),
        (lambda: LDA(alpha=0).fit(COUNTS), "alpha"),
        (lambda: LDA(threads=0).fit(COUNTS), "threads"),
        (lambda: LDA(2, sweeps=1).fit(COUNTS).transform([[1]]), "fitted on 60"),
        (lambda: SupervisedLDA().fit(COUNTS), "one number for each"),
        (lambda: SupervisedLDA().fit([[1], [1]], [1, np.inf]), "document 1"),
        (lambda: LogisticLDA().fit([[1], [1]], [1, 1]), "all alike"),
        (lambda: LogisticLDA().fit([[1], [1]], [0, 5]), "5 likes among 1"),
    ],
)
def test_mistakes_are_named(fit, message):
    with pytest.raises(BroadsheetError, match=message):
        fit()


def test_repeated_entries_are_summed_in_a_copy():
    repeated = sparse.csr_array(([1, 2, 0], np.int32([1, 1, 0]), np.int32([0, 3])), shape=(1, 2))
    assert checked_counts(repeated).data.tolist() == [3]
    assert repeated.indices.tolist() == [1, 1, 0]
