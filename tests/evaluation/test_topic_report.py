"""`broadsheet topics`, on simulated texts and votes."""

import json
import re

import numpy as np
import polars as pl
import pytest

import broadsheet as bs
from broadsheet.evaluation.topic_report import model_topics

THEMES = ["farm"] * 3 + ["bank"] * 2 + ["goal"]
SMALL = {"topics": 3, "encoder": "words", "common_share": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Cities like goals and villages like farms."""
    folder, random = tmp_path_factory.mktemp("topics"), np.random.default_rng(0)
    themes, homes = np.resize(THEMES, 120), np.resize(["<i>city", "village"], 80)
    bodies = [" ".join(f"{theme}{n}" for n in random.integers(12, size=25)) for theme in themes]
    titles = [f"<script>{theme} {at}\x1b[0m" for at, theme in enumerate(themes)]
    user, item = np.indices((80, 120)).reshape(2, -1)[:, random.random(9600) < 0.3]
    favoured = np.where(homes == "village", "farm", "goal")[user] == themes[item]
    event = np.where(random.random(len(user)) < 0.2 + 0.6 * favoured, "like", "dislike")
    pl.DataFrame({"item": range(120), "title": titles, "body": bodies}).write_csv(
        folder / "items.csv"
    )
    pl.DataFrame({"user": range(80), "home": homes}).write_csv(folder / "users.csv")
    pl.DataFrame({"user": user, "item": item, "event": event}).write_csv(folder / "events.csv")
    return folder


@pytest.fixture(scope="module")
def rec(folder):
    return bs.train(bs.read(folder), "svd-lda", stop_words=["script", "0m"], joint=False, **SMALL)


def check_planted(topics):
    assert [topic["words"][0][:4] for topic in topics] == ["farm", "bank", "goal"]
    assert [topic["share"] for topic in topics] == pytest.approx([1 / 2, 1 / 3, 1 / 6], abs=0.03)
    for topic in topics:
        assert [topic["words"][0][:4] in one["title"] for one in topic["examples"]] == [True] * 3


def test_a_models_topics_and_each_groups_liking(rec, command, tmp_path):
    rec.save(tmp_path / "model")
    result = json.loads(command("topics", tmp_path / "model", "--json"))
    check_planted(result["topics"])
    farm, bank, goal = (topic["liking"] for topic in result["topics"])
    # Chances of 0.8 and 0.2 lie 2.77 apart in log-odds.
    assert goal["home <i>city"] - bank["home <i>city"] == pytest.approx(2.77, abs=0.5)
    assert farm["home village"] - goal["home village"] == pytest.approx(2.77, abs=0.5)


def test_topics_of_texts_alone_with_a_list_of_stop_words(folder, command, tmp_path):
    (tmp_path / "stop.txt").write_text("\ufeffScript\n0m farm3\n", "utf-8")
    options = "--topics", 3, "--stop-words", tmp_path / "stop.txt", "--report", tmp_path / "a.html"
    result = json.loads(command("topics", folder, *options, "--words", 20, "--json"))
    check_planted(result["topics"])
    assert not {"script", "farm3"} & {word for one in result["topics"] for word in one["words"]}
    assert "Coherence" in (tmp_path / "a.html").read_text("utf-8")


def test_titles_and_attributes_stay_text(rec, command, tmp_path):
    rec.save(tmp_path / "model")
    printed = command("topics", tmp_path / "model", "--report", tmp_path / "topics.html")
    assert "<script>farm" in printed
    assert "\x1b" not in printed
    page = (tmp_path / "topics.html").read_text("utf-8")
    assert "&lt;script&gt;farm" in page
    assert "home &lt;i&gt;city" in page
    assert not re.search("<script|<i>|https?:", page)


def test_a_hidden_article_is_no_example(rec):
    rec = rec.copy()
    first = model_topics(rec)["topics"][0]["examples"][0]
    rec.catalog.hide(rec.catalog.ids.rows([first["item"]]))
    assert first not in model_topics(rec)["topics"][0]["examples"]


def test_a_model_without_topics_has_none(folder):
    assert model_topics(bs.train(bs.read(folder), "popular"))["topics"] == []


def test_one_table_will_do_and_votes_need_no_mapping(command, tmp_path):
    texts = [f"I would like the {theme} to be as it was, {theme}s and all" for theme in THEMES * 5]
    pl.DataFrame({"id": range(30), "text": texts}).write_csv(tmp_path / "items.csv")
    (tmp_path / "events.csv").write_text("who,id,vote\nu,1,agree\n")
    for source in tmp_path, tmp_path / "items.csv":
        printed = command("topics", source, "--column", "item=id,body=text", "--json")
        words = {word for topic in json.loads(printed)["topics"] for word in topic["words"]}
        assert words == {"like", *THEMES, *(f"{theme}s" for theme in THEMES)}


def test_a_models_top_words_leave_out_function_words():
    log = bs.simulate(20, 60, 400, kind="votes").log()
    rec = bs.train(log, "svd-lda", joint=False, sweeps=5, epochs=1, **SMALL)
    assert "the" in rec.model.counter.words
    for topic in model_topics(rec)["topics"]:
        assert len(topic["words"]) == 10
        assert not {"the", "of", "in"} & set(topic["words"])
