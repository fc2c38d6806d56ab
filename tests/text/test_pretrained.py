import shutil

import numpy as np
import pytest

import broadsheet as bs
from broadsheet.conformance import planted
from broadsheet.text import pretrained
from broadsheet.text.words import split_words


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A sentence encoder that averages random word vectors, so that nothing is downloaded."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

    articles = planted("impressions")[0].catalog.articles
    words = ["?", *sorted({word for article in articles for word in split_words(article.lead)})]
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, "?"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = (
        normalizers.Lowercase(),
        pre_tokenizers.Whitespace(),
    )
    vectors = np.random.default_rng(0).normal(size=(len(words), 96)).astype(np.float32)
    path = tmp_path_factory.mktemp("encoder")
    SentenceTransformer(modules=[StaticEmbedding(tokenizer, vectors)]).save(
        str(path), create_model_card=False
    )
    return str(path)


def test_caum_learns_on_a_pretrained_encoder_and_loads_without_it(folder, tmp_path):
    earlier, later = planted("impressions")
    shutil.copytree(folder, copy := tmp_path / "encoder")
    rec = bs.train(earlier, "caum", encoder_model=str(copy), max_steps=10)
    auc = bs.evaluate(rec, later)["auc"]
    assert auc > 0.7
    rec.save(tmp_path / "model")
    (copy / "extra.json").write_text("{}")
    pretrained._load.cache_clear()
    loaded = bs.load(tmp_path / "model")
    assert bs.evaluate(loaded, later)["auc"] == pytest.approx(auc, abs=1e-4)
    with pytest.raises(bs.BroadsheetError, match="has changed"):
        loaded.add_items([{"item": "new", "title": "Unheard of"}])
    assert "new" not in loaded.catalog.ids


def test_a_text_is_encoded_once(folder, monkeypatch):
    encoder = pretrained.SentenceEncoder.open(folder)
    first = encoder.encode(["trains and fares", "baking", "trains and fares"])
    monkeypatch.setattr(pretrained, "_load", None)
    np.testing.assert_array_equal(encoder.encode(["baking", "trains and fares"]), first[1:])
    assert np.linalg.norm(first, axis=1) == pytest.approx(1, abs=1e-3)


def test_an_encoder_that_cannot_load_names_the_way_out(tmp_path):
    with pytest.raises(bs.BroadsheetError, match="--set encoder=words"):
        bs.train(planted("impressions")[0], "similar-text", encoder_model=str(tmp_path))


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ("The café on the harbour reopens after the storm", pretrained.ENGLISH),
        ("Byrådet vil bygge en ny bro over havnen til sommer", pretrained.MULTILINGUAL),
        ("De gemeente wil deze zomer een nieuwe brug bouwen", pretrained.MULTILINGUAL),
        ("市议会计划今年夏天建造一座新桥", pretrained.MULTILINGUAL),
    ],
)
def test_the_encoder_follows_the_catalogues_language(other, expected):
    english = "The council wants to build a new bridge this summer"
    assert pretrained.choose_encoder([other] * 50) == expected
    assert pretrained.choose_encoder([english, english, english, other] * 50) == expected
