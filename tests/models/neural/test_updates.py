import copy

import numpy as np
import pytest
import torch

import broadsheet as bs
from broadsheet.conformance import planted
from broadsheet.models.neural import lessons, lookup, updates
from broadsheet.models.neural.config import NeuralConfig


def test_shared_weights_move_as_under_pytorchs_optimiser():
    torch.manual_seed(0)
    theirs = torch.nn.Linear(4, 3)
    ours = copy.deepcopy(theirs)
    ours.per_user, ours.config = (), NeuralConfig(learning_rate=0.01, weight_decay=0.1)
    adam, own = (
        torch.optim.AdamW(theirs.parameters(), 0.01, weight_decay=0.1),
        updates.Updates(ours),
    )
    for step in range(1, 30):
        ours.weight.grad = theirs.weight.grad = torch.randn(3, 4)
        ours.bias.grad = theirs.bias.grad = None if step % 3 else torch.randn(3)
        adam.step()
        own.apply(step)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_rarely_touched_rows_end_where_adam_puts_them():
    torch.manual_seed(0)
    dense, lazy = (torch.zeros(6, 3, requires_grad=True) for _ in range(2))
    adam, rows = torch.optim.Adam([dense], 1e-3), updates.ReaderRows(lazy, 1e-3, 0)
    for step in range(1, 1000):
        dense.grad = torch.zeros(6, 3)
        if step % 60 == 0 and step > 200:
            dense.grad[step // 60 % 5] = torch.randn(3) + 1
        lazy.grad = dense.grad.to_sparse(1)
        adam.step()
        rows.apply(step)
    assert lazy[:5].all()
    torch.testing.assert_close(lazy, dense, rtol=0.03, atol=5e-4)


@pytest.mark.parametrize("model", ["lstur", "npa", "gnewsrec"])
def test_only_readers_whom_the_steps_reach_have_a_row(model, monkeypatch):
    monkeypatch.setattr(lessons, "_QUERIES_PER_POOL", 4)
    log, taught = planted("impressions")[0], set()
    lesson = lessons.Lessons._lesson

    def watched(self, examples):
        taught.update(examples.batch.user.tolist())
        return lesson(self, examples)

    monkeypatch.setattr(lessons.Lessons, "_lesson", watched)
    settings = {"encoder": "words", "batch_size": 4, "max_steps": 3, "validation": 0}
    network = bs.train(log, model, **settings).model.network
    assert set(np.flatnonzero(network.inputs.user_numbers)) == taught
    assert len(network.ids) == len(taught) + 1 < len(log.readers)
    assert network.ids.any()


def test_weights_that_cannot_fit_name_their_settings(monkeypatch):
    monkeypatch.setattr(updates, "free_bytes", lambda device: 5_000_000)
    log, settings = planted("impressions")[0], {"encoder": "words", "max_steps": 1, "hidden": 2}
    with pytest.raises(bs.BroadsheetError, match=r"user_width=4096, max_steps"):
        bs.train(log, "npa", user_width=4096, word_width=4, **settings)
    bs.train(log, "npa", user_width=4, word_width=4, **settings)


@pytest.mark.parametrize("largest", [1, 50, 2**40])
def test_distinct_equals_numpys(largest):
    numbers = np.random.default_rng(0).integers(largest, size=(30, 4))
    expected = np.unique(numbers, return_inverse=True)
    for ours, theirs in zip(lookup.distinct(numbers), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
