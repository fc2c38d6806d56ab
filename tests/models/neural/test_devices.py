"""Devices and precision. Mixed precision runs on a CPU too; the rest needs CUDA."""

import numpy as np
import pytest
import torch
from gpu import random_encoder
from numpy.testing import assert_allclose

import broadsheet as bs
from broadsheet.conformance import planted
from broadsheet.data.clock import MINUTE
from broadsheet.models import registry
from broadsheet.models.examples import Protocol
from broadsheet.models.neural import lessons
from broadsheet.models.neural.config import NeuralConfig
from broadsheet.models.neural.scoring import Scorer
from broadsheet.models.neural.trainer import Trainer
from broadsheet.models.training_data import TrainingData
from broadsheet.text import pretrained

NEURAL = [name for name, place in registry.MODELS.items() if place.startswith("neural.")]
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    texts = [article.lead for article in planted("impressions")[0].catalog.articles]
    return random_encoder(tmp_path_factory.mktemp("encoder"), texts, 2, 128)


def scores(rec, log):
    return bs.predict(rec, log)["score"].to_numpy()


def data_of(log):
    return TrainingData.of(log.catalog, log.impressions, Protocol(MINUTE), log.knowledge, None)


def assert_mixed_is_near_full_and_unrounded(rec, later):
    def under(precision):
        rec.model.network.config = rec.model.config.model_copy(update={"precision": precision})
        return scores(rec, later)

    full, mixed = under("full"), under("mixed")
    assert 0 < np.abs(mixed - full).max() < 0.03 * np.abs(full).max()
    # Scores rounded to bfloat16 would often tie.
    assert (torch.tensor(mixed).bfloat16().float().numpy() == mixed).mean() < 0.05


@pytest.mark.parametrize("model", NEURAL)
def test_mixed_precision_trains_and_scores_close_to_full(model):
    earlier, later = planted("impressions", size=400)
    settings = {"encoder": "words", "batch_size": 8, "max_steps": 2, "validation": 0}
    rec = bs.train(earlier, model, precision="mixed", **settings)
    assert_mixed_is_near_full_and_unrounded(rec, later.select(np.arange(8)))


@pytest.mark.parametrize("name", ["cuda:99", "meta", "tpu please"])
def test_a_device_that_is_not_there_names_the_setting(name, monkeypatch, tmp_path):
    log = planted("impressions", size=400)[0]
    with pytest.raises(bs.BroadsheetError, match=f"^device='{name}'"):
        bs.train(log, "nrms", encoder="words", device=name)
    bs.train(log, "nrms", encoder="words", max_steps=1, validation=0).save(tmp_path)
    with pytest.raises(bs.BroadsheetError, match=f"^device='{name}'"):
        bs.load(tmp_path, device=name)
    monkeypatch.setenv("BROADSHEET_DEVICE", name)
    with pytest.raises(bs.BroadsheetError, match=f"^BROADSHEET_DEVICE='{name}'"):
        bs.train(log, "nrms", encoder="words")


@pytest.mark.parametrize(("chosen", "size", "growth"), [(None, 192, 3), (16, 16, 1)])
def test_only_a_default_batch_grows_on_a_gpu(monkeypatch, chosen, size, growth):
    data, config = data_of(planted("impressions")[0]), NeuralConfig(batch_size=chosen)
    monkeypatch.setattr(lessons, "_FEWEST_STEPS_PER_EPOCH", 10)
    assert lessons.Lessons(data, config).growth == 1
    monkeypatch.setattr(lessons, "device_of", torch.device)
    grown = lessons.Lessons(data, config.model_copy(update={"device": "cuda"}))
    assert (grown.size, grown.growth) == (size, growth)


@cuda
@pytest.mark.parametrize(
    ("model", "form"),
    [(model, form) for model in NEURAL for form in ("default", "paper")] + [("blend", "default")],
)
def test_a_model_from_a_gpu_gives_the_same_scores_on_either_device(model, form, encoder, tmp_path):
    earlier, later = planted("impressions")
    later, settings = later.select(np.arange(10)), {"max_steps": 10, "refit": False}
    rec = bs.train(earlier, model, preset=form, device="cuda", encoder_model=encoder, **settings)
    rec.save(tmp_path / "model")
    items = rec.catalog.ids.names
    expected, ranked = scores(rec, later), []
    for device in ("cuda", "cpu"):
        loaded = bs.load(tmp_path / "model", device=device)
        neural = loaded.model.parts.get("caum") if model == "blend" else loaded.model
        assert neural is None or neural.network.device.type == device
        assert_allclose(scores(loaded, later), expected, rtol=1e-4, atol=1e-4)
        loaded.forget(loaded.readers.ids.names[0])
        ranked.append(loaded.rank(items[:20], history=items[20:25]).sort("item")["score"])
        assert loaded.explain(items[0], history=items[20:25])["contribution"].sum() == (
            pytest.approx(loaded.rank(items[:1], history=items[20:25])["score"][0], abs=1e-4)
        )
    assert_allclose(*ranked, rtol=1e-4, atol=1e-4)
    if model != "blend":
        assert_mixed_is_near_full_and_unrounded(rec, later)


@cuda
def test_a_model_from_a_cpu_gives_the_same_scores_on_a_gpu(encoder, tmp_path, monkeypatch):
    earlier, later = planted("impressions")
    rec = bs.train(earlier, "caum", device="cpu", encoder_model=encoder, max_steps=10)
    rec.save(tmp_path / "model")
    monkeypatch.setenv("BROADSHEET_DEVICE", "cuda")
    loaded = bs.load(tmp_path / "model")
    assert (rec.model.network.device.type, loaded.model.network.device.type) == ("cpu", "cuda")
    assert_allclose(scores(loaded, later), scores(rec, later), rtol=1e-4, atol=1e-4)


@cuda
def test_a_gpu_encodes_few_texts_as_a_cpu_does_and_many_nearly_so(encoder, tmp_path, monkeypatch):
    leads = [article.lead for article in planted("impressions")[0].catalog.articles]
    many = [f"{'a ' * count}{lead}" for lead in leads for count in range(3)]
    for texts, least, most in ((leads, 0, 3e-4), (many, 3e-4, 1e-2)):
        vectors = []
        for device in ("cpu", "cuda"):
            monkeypatch.setenv("BROADSHEET_CACHE", str(tmp_path / f"{device}-{len(texts)}"))
            vectors.append(pretrained.SentenceEncoder.open(encoder).encode(texts, device))
        assert least <= np.abs(vectors[0] - vectors[1]).max() < most


@cuda
@pytest.mark.parametrize(("model", "preset"), [("caum", "default"), ("caum", "paper")])
def test_a_step_never_waits_for_the_gpu(model, preset, encoder):
    log = planted("impressions")[0]
    rec = bs.train(log, model, preset=preset, device="cuda", encoder_model=encoder, max_steps=1)
    trainer = Trainer(rec.model.network, data_of(log))
    first, second, *_ = trainer.lessons.epoch(0)
    trainer.step(first)
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.step(second)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.progress.clicks == len(first.contests) + len(second.contests)


@cuda
def test_a_full_gpu_names_what_to_change():
    log = planted("impressions")[0]
    settings = {"preset": "paper", "device": "cuda", "max_steps": 1}
    network = bs.train(log, "caum", **settings).model.network
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2e8) / total)
    try:
        with pytest.raises(bs.BroadsheetError, match=r"out of memory.*batch_size"):
            bs.train(log, "caum", batch_size=2000, **settings)
        with pytest.raises(bs.BroadsheetError, match=r"out of memory.*BROADSHEET_DEVICE=cpu"):
            Scorer(network)(data_of(log).examples.batch)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
