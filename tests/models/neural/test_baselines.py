"""The conformance suite, for each of the ten baselines at a tiny size."""

from broadsheet.conformance import Conformance

TINY = {
    "width": 16,
    "hidden": 8,
    "word_width": 16,
    "entity_width": 8,
    "abstract_words": 8,
    "history": 12,
    "dropout": 0,
    "averaging": 0,
    "learning_rate": 0.01,
    "weight_decay": 0,
    "batch_size": 128,
    "epochs": 1,
    "refit": False,
}


class TestGru(Conformance):
    model, settings = "gru", TINY


class TestNaml(Conformance):
    model, settings = "naml", TINY


class TestNpa(Conformance):
    model, settings = "npa", TINY


class TestNrms(Conformance):
    model, settings = "nrms", {**TINY, "heads": 2}


class TestLstur(Conformance):
    model, settings = "lstur", {**TINY, "category_width": 4}


class TestKred(Conformance):
    model, settings = "kred", TINY


class TestDkn(Conformance):
    model, settings = "dkn", TINY


class TestHifiArk(Conformance):
    model, settings = "hifi-ark", {**TINY, "filters": 16}


class TestFim(Conformance):
    model, settings = (
        "fim",
        {**TINY, "title_words": 3, "filters": 4, "matched": 2, "match_filters": (2,)},
    )


class TestGnewsrec(Conformance):
    model, settings = "gnewsrec", {**TINY, "topics": 5, "recent": 3}
