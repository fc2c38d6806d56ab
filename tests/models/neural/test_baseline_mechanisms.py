"""For each baseline, what makes it that model: against plain equations, or a planted change."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import conv1d, conv3d, elu, max_pool3d, pad
from torch.testing import assert_close

import broadsheet as bs
from broadsheet.data.history import History
from broadsheet.data.knowledge import Knowledge
from broadsheet.evaluation.replay import Replay
from broadsheet.models import registry
from broadsheet.models.base import Config
from broadsheet.models.neural.baseline import Recurrence
from broadsheet.models.neural.convolution import Convolution, attention_pooled, max_pooled
from broadsheet.models.neural.layers import AdditivePooling
from broadsheet.models.neural.scoring import Scorer, training_scores

TEN = ("gru", "naml", "npa", "nrms", "lstur", "kred", "dkn", "hifi-ark", "fim", "gnewsrec")
SMALL = {"encoder": "words", "width": 20, "hidden": 6, "word_width": 8, "entity_width": 6}
CLICKS, CANDIDATES = np.arange(5, 12), np.arange(20, 26)


@cache
def simulated():
    return bs.simulate(30, 60, 300)


def trained(model, log=None, **settings):
    """The `paper` form at a small size, with weights large enough for every part to matter."""
    settings = {**SMALL, "max_steps": 1, "validation": 0, "dropout": 0, **settings}
    rec = bs.train(log or simulated().log(), model, preset="paper", **settings)
    torch.manual_seed(0)
    for name, weight in rec.model.network.named_parameters():
        weight.data = torch.randn_like(weight) * 0.3
        if name.endswith(("table", "ids")):
            weight.data[0] = 0  # padding, and the stranger
    return rec, rec.model.network


def query(rec, clicks=CLICKS, candidates=CANDIDATES, user=-1):
    batch = rec.answers.query()[0].with_items(np.asarray(candidates))
    return replace(batch, history=History.of(np.asarray(clicks)), user=np.array([user], np.int32))


def scores(rec, **asked):
    return torch.from_numpy(Scorer(rec.model.network)(query(rec, **asked)))


def differ(one, other):
    return (one - other).abs() > 1e-5


def pooled(pooling, values):
    return pooling.query(pooling.project(values).tanh())[:, 0].softmax(0) @ values


def attended(attention, values):
    parts = attention.project(values).view(len(values), 3, attention.heads, -1)
    queries, keys, values = parts.unbind(1)
    weights = (torch.einsum("ihd,jhd->hij", queries, keys) / keys.shape[-1] ** 0.5).softmax(-1)
    return torch.einsum("hij,jhd->ihd", weights, values).flatten(1)


def known_users(network):
    return np.flatnonzero(network.inputs.user_numbers)


def test_convolution_and_its_poolings_equal_the_padded_forms():
    torch.manual_seed(0)
    table, pooling = torch.randn(9, 5), AdditivePooling(7, 3)
    cnn = Convolution(5, 7, 0, windows=(2, 3, 4))
    nn.init.normal_(cnn.bias)
    numbers = np.array([[3, 4, 3, 8], [0, 0, 0, 0], [5, 0, 0, 0], [1, 2, 3, 0]])
    tokens, mask = cnn(numbers, lambda distinct: table[distinct])
    vectors = (table[numbers] * mask[..., None]).mT
    parts = [
        conv1d(pad(vectors, ((n - 1) // 2, n // 2)), taps.weight.view(n, -1, 5).permute(1, 2, 0))
        for n, taps in zip(cnn.windows, cnn.taps, strict=True)
    ]
    plain = (torch.cat(parts, dim=1).mT + cnn.bias).relu() * mask[..., None]
    assert_close(tokens, plain[mask])
    assert_close(max_pooled(tokens, mask), plain.amax(1))
    assert_close(attention_pooled(pooling, tokens, mask), pooling(plain, mask))


def test_recurrence_equals_the_gru_of_pytorch():
    torch.manual_seed(0)
    ours, theirs = Recurrence(4, 3), nn.GRU(4, 3)
    # Our update gate is the share that is replaced, and theirs the share that is kept.
    sign = torch.tensor([1.0, -1.0, 1.0]).repeat_interleave(3)
    for layer, side in ((ours.gates, "ih"), (ours.recurrent, "hh")):
        getattr(theirs, f"weight_{side}_l0").data = layer.weight * sign[:, None]
        getattr(theirs, f"bias_{side}_l0").data = layer.bias * sign
    clicks, first, lengths = torch.randn(3, 6, 4), torch.randn(3, 3), torch.tensor([6, 2, 0])
    last = ours(ours.gates(clicks), torch.arange(6) < lengths[:, None], first)
    for at in (0, 1):
        assert_close(last[at], theirs(clicks[at, : lengths[at]], first[at, None])[1][0])
    assert_close(last[2], first[2])


@pytest.mark.parametrize("model", TEN)
def test_a_paper_preset_leaves_no_setting_to_the_defaults(model):
    kind = registry.model_type(model)
    of_the_run = {"device", "precision", "word_vectors", "entity_vectors", *Config.model_fields}
    assert set(kind.config_type.model_fields) - of_the_run <= set(kind.presets["paper"])


@pytest.mark.parametrize("model", TEN)
def test_the_paper_form_reads_words_and_ranks_for_an_empty_history(model):
    rec, network = trained(model)
    training_scores(network.train(), query(rec)).square().sum().backward()
    readers = [w for name, w in network.named_parameters() if w.grad is not None and w.grad.any()]
    words = len(network.inputs.vocabularies["word"]) if model != "kred" else None
    assert words is None or any(len(weight) == words for weight in readers)
    assert len(scores(rec, clicks=CLICKS[:0]).unique()) == len(CANDIDATES)


@pytest.mark.parametrize("model", ["npa", "fim", "gnewsrec"])
def test_training_and_use_give_the_same_scores(model):
    rec, network = trained(model)
    batch = (
        Replay.of(rec, simulated().log(), judged=False)
        .questions.examples()
        .batch[np.arange(0, 300, 25)]
    )
    batch.history.stop[0] = batch.history.start[0]
    assert_close(training_scores(network.train(), batch), torch.from_numpy(Scorer(network)(batch)))


@pytest.mark.parametrize(
    ("model", "missing"),
    [
        *[(model, "entities") for model in ("kred", "dkn", "gnewsrec")],
        *[(model, "categories") for model in ("gru", "naml", "lstur", "fim")],
        ("naml", "abstracts"),
    ],
)
def test_a_missing_input_is_named(model, missing):
    titles = bs.Log(items=simulated().items.select("item", "title"), events=simulated().events)
    for log, expected in ((titles, True), (None, False)):
        notes = trained(model, log)[0].model.notes
        assert any(f"{model} found no {missing}" in note for note in notes) == expected


def test_nrms_attends_among_clicks():
    rec, network = trained("nrms", heads=4)
    reader = pooled(network.over_clicks, attended(network.attention, network.articles(CLICKS)))
    assert_close(scores(rec), network.articles(CANDIDATES) @ (reader + network.appeal))


def test_naml_pools_four_views_and_then_the_clicks():
    rec, network = trained("naml")

    def article(row):
        rows = np.array([row])
        views = [
            pooled(network.over_title, network.cnn(rows, "title")[0]),
            pooled(network.over_abstract, network.cnn(rows, "abstract")[0]),
            *(network.widen[at](network.categories[at](rows)[0][0, 0]).relu() for at in (0, 1)),
        ]
        return pooled(network.over_views, torch.stack(views))

    reader = pooled(network.over_clicks, torch.stack([article(row) for row in CLICKS]))
    plain = torch.stack([article(row) for row in CANDIDATES]) @ (reader + network.appeal)
    assert_close(scores(rec), plain)


def test_npa_asks_words_and_clicks_with_the_readers_id():
    rec, network = trained("npa")
    user = known_users(network)[3]

    def plain(number):
        def asked(values, key, query):
            return (key(values).tanh() @ query(network.ids[number])).softmax(0) @ values

        def read(rows):
            words = (network.cnn(np.array([row]))[0] for row in rows)
            return torch.stack([asked(w, network.word_key, network.word_query) for w in words])

        reader = asked(read(CLICKS), network.click_key, network.click_query)
        return read(CANDIDATES) @ (reader + network.appeal)

    assert_close(scores(rec, user=user), plain(network.inputs.user_numbers[user]))
    assert_close(scores(rec), plain(0))
    assert differ(scores(rec, user=user), scores(rec)).all()


@pytest.mark.parametrize("variant", ["ini", "con"])
def test_lstur_reads_order_and_id_and_hides_the_id_in_training(variant):
    rec, network = trained("lstur", variant=variant, category_width=4)
    one, other = known_users(network)[:2]
    assert differ(scores(rec), scores(rec, clicks=CLICKS[::-1])).all()
    assert differ(scores(rec, user=one), scores(rec, user=other)).all()
    stranger = scores(rec)
    draws = [training_scores(network.train(), query(rec, user=one)) for _ in range(40)]
    assert 10 <= sum(not differ(draw, stranger).any() for draw in draws) <= 30


def test_gru_reads_clicks_in_order():
    rec, network = trained("gru")
    gates = network.gru.gates(network.articles(CLICKS))[None]
    reader = network.gru(gates, torch.ones(1, len(CLICKS), dtype=torch.bool))[0]
    assert_close(scores(rec), network.articles(CANDIDATES) @ (reader + network.appeal))
    assert differ(scores(rec), scores(rec, clicks=CLICKS[::-1])).all()


def test_grus_penalty_teaches_it_to_decode_words_and_to_gather_a_category():
    rec, network = trained("gru")
    rows, autoencoder = np.arange(60), network.text.parts["words"]
    alike = torch.from_numpy(rec.catalog.category[rows, None] == rec.catalog.category[rows])
    apart = ~torch.eye(60, dtype=torch.bool)

    def measures():
        products = network.eval().articles(rows) @ network.articles(rows).T
        return autoencoder.loss(rows), products[alike & apart].mean() - products[~alike].mean()

    error, gap = measures()
    for weights, better in (({"triplet": 0}, 0), ({"reconstruction": 0}, 1)):
        network.config = rec.model.config.model_copy(update=weights)
        start = {name: weight.clone() for name, weight in network.state_dict().items()}
        optimiser = torch.optim.Adam(network.parameters(), 0.05)
        for _ in range(30):
            optimiser.zero_grad()
            network.train().articles(rows)
            network.penalty().backward()
            optimiser.step()
        assert (measures()[0] < error / 2, measures()[1] > gap + 2)[better]
        network.load_state_dict(start)


@pytest.mark.parametrize("model", ["kred", "dkn"])
def test_a_neighbour_from_the_triples_reaches_only_the_articles_of_its_entity(model, tmp_path):
    log = simulated().log()
    entity = log.catalog.articles[CANDIDATES[0]].entities[0]
    log.knowledge = Knowledge(triples=[("elsewhere", "owns", entity), (entity, "in", "a town")])
    rec, network = trained(model, log)
    rows = np.arange(len(rec.catalog))
    before = network.articles(rows)
    network.graph.entities.table.data[
        network.inputs.vocabulary("entities").numbers["elsewhere"]
    ] += 1
    changed = differ(network.articles(rows), before).any(1)
    assert changed.tolist() == [entity in article.entities for article in rec.catalog.articles]
    assert not any("triples" in note for note in rec.model.notes)
    rec.save(tmp_path / "model")
    assert_close(scores(bs.load(tmp_path / "model")), scores(rec))


@pytest.mark.parametrize("model", ["kred", "dkn"])
def test_without_triples_neighbours_share_an_article(model):
    log = simulated().log()
    log.knowledge = Knowledge()
    rec, network = trained(model, log, neighbours=100)
    numbers = network.inputs.vocabulary("entities").numbers
    touched = rec.activity.touched_items(len(rec.catalog))
    lists = [a.entities for a, read in zip(rec.catalog.articles, touched, strict=True) if read]
    pairs = {(a, b) for names in lists for a in names for b in names if a != b}
    expected = {(numbers[a], numbers[b]) for a, b in pairs if a in numbers and b in numbers}
    tails = network.graph.tails
    assert {(head, tails[head, at]) for head, at in np.argwhere(tails)} == expected != set()
    assert any("found no triples" in note for note in rec.model.notes)


def test_kred_learns_from_relations_frequencies_positions_and_types():
    log = simulated().log()
    entity = log.catalog.articles[CANDIDATES[0]].entities[0]
    log.knowledge = Knowledge(triples=[(entity, "in", "a town"), (entity, "owns", "a shop")])
    rec, network = trained("kred", log)
    parts = network.relations.weight, network.frequencies, network.positions, network.types.table
    gradients = torch.autograd.grad(training_scores(network, query(rec)).sum(), parts)
    assert all(gradient.abs().max() > 1e-6 for gradient in gradients)


def test_dkn_weighs_clicks_by_the_candidate():
    rec, network = trained("dkn")
    clicks = network.articles(CLICKS)
    plain = [
        network.score(network.attention(clicks, candidate).softmax(0) @ clicks, candidate)
        for candidate in network.articles(CANDIDATES)
    ]
    assert_close(scores(rec), torch.stack(plain))


def test_hifi_ark_attends_over_archives_that_a_penalty_keeps_apart():
    rec, network = trained("hifi-ark", filters=8, archives=3)
    clicks, heads = network.articles(CLICKS), network.heads.weight
    clicks = clicks + attended(network.attention, clicks)
    archives = (heads @ clicks.T).softmax(1) @ clicks
    plain = [
        candidate @ ((archives @ candidate).softmax(0) @ archives + network.appeal)
        for candidate in network.articles(CANDIDATES)
    ]
    assert_close(scores(rec), torch.stack(plain))
    overlaps = [heads[i] @ heads[j] for i in range(3) for j in range(3) if i != j]
    assert_close(network.penalty(), 0.1 * torch.stack(overlaps).norm())


def test_fim_equals_3d_cnns_over_the_unpadded_matches_of_one_pair():
    rec, network = trained("fim", filters=5, match_filters=(3, 2), matched=5)
    sizes = [network.width, network.tokens, *(network.tokens * n for n in network.widths)]

    def parts(row):
        vector, real, *levels = network.articles(np.array([row]))[0].split(sizes)
        return vector, real, [level.view(network.tokens, -1) for level in levels]

    _, real_clicks, clicks = zip(*map(parts, CLICKS[-5:]), strict=True)
    plain = []
    for vector, real, levels in map(parts, CANDIDATES):
        cells = torch.stack(
            [torch.stack([c[at] @ levels[at].T for c in clicks]) for at in range(4)]
        )
        mask = (torch.stack(real_clicks)[:, :, None] * real)[None]
        for matcher in network.matchers:
            cells = elu(conv3d(cells, matcher.weight, matcher.bias, padding=1))
            cells = max_pool3d(cells.masked_fill(mask == 0, -9), 3, ceil_mode=True)
            mask = max_pool3d(mask, 3, ceil_mode=True)
            cells = cells * mask
        plain.append((cells * network.score).sum() + vector @ network.appeal)
    assert_close(scores(rec), torch.stack(plain))


def test_fims_dilations_reach_six_words_either_way():
    _, network = trained("fim", filters=8)
    tokens = torch.randn(1, 30, 8, requires_grad=True)
    last = network.levels(tokens, torch.ones(1, 30, dtype=torch.bool))[-1]
    (gradient,) = torch.autograd.grad(last[0, 15].sum(), tokens)
    assert gradient[0].any(1).nonzero()[:, 0].tolist() == list(range(9, 22))


def graph_model():
    rec, network = trained("gnewsrec", topics=4, node_width=6, neighbours=30, recent=3)
    rows = np.arange(len(rec.catalog))
    return rec, network, rows, network.graph.readers(rows)


def test_gnewsrec_reaches_a_candidates_readers_and_what_they_read():
    rec, network, rows, readers = graph_model()
    theirs = torch.from_numpy((readers == 1).any(axis=1))
    assert 0 < theirs.sum() < len(rows)

    def changes(change):
        before = scores(rec, clicks=rows[:0], candidates=rows)
        change()
        return differ(scores(rec, clicks=rows[:0], candidates=rows), before)

    assert torch.equal(changes(lambda: network.ids.data[1].add_(1)), theirs)
    first = rows[theirs.numpy()][0]
    fellows = readers[first][readers[first] > 0]
    two_hops = torch.from_numpy(np.isin(readers, fellows).any(axis=1))
    assert torch.equal(changes(lambda: rec.model.context.text.matrix[first].fill(1)), two_hops)
    topic = network.graph.topics(rows)
    assert len(topic.unique()) > 1
    assert torch.equal(changes(lambda: network.topics.data[topic[0]].add_(1)), topic == topic[0])


def test_gnewsrec_reaches_the_other_readers_of_a_history():
    rec, network, rows, readers = graph_model()
    theirs = (readers == 1).any(axis=1)
    asked = {"clicks": rows[theirs][:2], "candidates": rows[~theirs]}
    before = scores(rec, **asked)
    network.ids.data[1] += 1
    assert differ(scores(rec, **asked), before).any()


def test_gnewsrec_never_scores_a_candidate_by_the_readers_own_click_on_it():
    rec, network, rows, readers = graph_model()
    user, theirs = known_users(network)[0], rows[(readers == 1).any(axis=1)]
    with_edges = scores(rec, user=user, clicks=rows[:0], candidates=theirs)
    assert differ(with_edges, scores(rec, clicks=rows[:0], candidates=theirs)).all()
    rec.model.forget(user)
    assert not (network.graph.readers(rows) == 1).any()
    assert_close(scores(rec, clicks=rows[:0], candidates=theirs), with_edges)


def test_gnewsrec_reads_only_the_latest_clicks_in_order():
    rec, *_ = graph_model()
    assert_close(scores(rec, clicks=[3, 2, 1, 7, 8, 9]), scores(rec, clicks=[1, 2, 3, 7, 8, 9]))
    assert differ(scores(rec, clicks=[1, 9, 8, 7]), scores(rec, clicks=[1, 7, 8, 9])).all()


def test_gnewsrec_trains_on_articles_as_if_they_were_new():
    rec, network = trained("gnewsrec", edge_dropout=0.75)
    rows = np.arange(len(rec.catalog))
    rows = np.tile(rows[network.graph.readers(rows).any(axis=1)], 10)

    def share_with_readers():
        return network.articles(rows)[:, -network.config.neighbours :].any(1).float().mean()

    assert share_with_readers() == 1
    network.train()
    assert 0.15 < share_with_readers() < 0.35
