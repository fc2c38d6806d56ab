from dataclasses import replace

import numpy as np
import pytest
import torch

from broadsheet.conformance import Conformance, planted
from broadsheet.data.history import History
from broadsheet.models.neural.caum_direct import direct_scores
from broadsheet.models.neural.scoring import training_scores

SMALL = {"heads": 2, "head_width": 16, "word_width": 32}
SWITCHES = ("candidate_self_attention", "candidate_cnn", "candidate_attention")


class TestCaum(Conformance):
    model = "caum"
    settings = {**SMALL, "epochs": 1, "refit": False}


def random_network(preset_like, logit_scale, **settings):
    rec = TestCaum.train(
        planted("impressions", size=1200)[0], briefly=True, dropout=0, **preset_like, **settings
    )
    network = rec.model.network
    torch.manual_seed(0)
    for name, weight in network.named_parameters():
        weight.data = torch.randn_like(weight) * (0.3 if name.startswith("parts") else 0.15)
    for weight in (network.Qu, network.Qc):
        weight.data *= logit_scale
    return rec, network


def ragged_batch(rec, lengths):
    random = np.random.default_rng(0)
    histories = [random.permutation(len(rec.catalog))[:length] for length in lengths]
    counts = random.integers(1, 9, len(lengths))
    bounds = np.cumsum([0, *lengths])
    history = History(History.of(np.concatenate(histories)).entries, bounds[:-1], bounds[1:])
    batch = rec.answers.query()[0][np.zeros(len(lengths), np.int64)]
    items = random.integers(len(rec.catalog), size=counts.sum())
    return replace(batch, history=history).with_items(items, counts), histories


def both_forms(network, batch, histories):
    direct = [
        direct_scores(
            network,
            network.articles(history[-50:]) if len(history) else torch.zeros(0, network.width),
            network.articles(batch.items[batch.offsets[at] : batch.offsets[at + 1]]),
        )
        for at, history in enumerate(histories)
    ]
    return training_scores(network, batch), torch.cat(direct)


def gradients(network, scores):
    weights = torch.linspace(-1, 1, len(scores), dtype=scores.dtype)
    return torch.autograd.grad(scores @ weights, list(network.parameters()), materialize_grads=True)


@pytest.mark.parametrize("logit_scale", [1, 3000])
@pytest.mark.parametrize("off", [(), SWITCHES, *zip(SWITCHES, strict=True)])
def test_scores_and_gradients_equal_the_direct_form(logit_scale, off):
    shape = {"attention_layers": (24, 12), "match_attention": len(off) != 1}
    rec, network = random_network(shape, logit_scale, **dict.fromkeys(off, False))
    network.double()
    fast, direct = both_forms(network, *ragged_batch(rec, [0, 1, 50, 7, 60, 2]))
    torch.testing.assert_close(fast, direct)
    torch.testing.assert_close(gradients(network, fast), gradients(network, direct))


@pytest.mark.parametrize("logit_scale", [1, 30, 100, 300])
def test_single_precision_stays_right_where_the_denominator_underflows(logit_scale):
    rec, network = random_network({}, logit_scale)
    batch, histories = ragged_batch(rec, [50, 0, 1, 20])
    fast, _ = both_forms(network, batch, histories)
    assert all(gradient.isfinite().all() for gradient in gradients(network, fast))
    _, exact = both_forms(network.double(), batch, histories)
    torch.testing.assert_close(fast.double(), exact, rtol=2e-3, atol=2e-3)


def test_each_switch_makes_the_score_depend_on_its_weights():
    for switch, name in zip(SWITCHES, ("Qc", "Wc", "W1"), strict=True):
        for on in (True, False):
            rec, network = random_network({}, 1, **{switch: on})
            scores = training_scores(network, ragged_batch(rec, [5, 9])[0])
            (gradient,) = torch.autograd.grad(scores.sum(), getattr(network, name))
            assert bool(gradient[:, -network.width :].any()) == on
