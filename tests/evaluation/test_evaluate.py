import zipfile

import numpy as np
import polars as pl
import pytest

import broadsheet as bs
from broadsheet.evaluation.predict import write_predictions

ITEMS = [{"item": name, "title": f"Story {name}"} for name in "abcd"]


def shown(impression, second, clicked, items="abc"):
    rows = [(item, "shown") for item in items] + [(item, "click") for item in clicked]
    common = {"user": f"u{impression}", "impression": impression, "time": 1_700_000_000 + second}
    return [{"item": item, "event": event, **common} for item, event in rows]


@pytest.fixture(scope="module")
def popular():
    return bs.train(bs.Log(items=ITEMS, events=shown("0", 0, "a")), "popular", span="ever")


@pytest.mark.parametrize(
    ("options", "knows"),
    [({}, [0, 0, 0, 1]), ({"feedback_delay": 0}, [0, 0, 1, 1]), ({"frozen": True}, [0, 0, 0, 0])],
)
def test_a_click_is_known_only_after_the_delay(popular, options, knows):
    events = (
        shown("1", 1000, "b") + shown("2", 1000, "") + shown("3", 1060, "") + shown("4", 1061, "")
    )
    scores = bs.predict(popular, bs.Log(items=ITEMS, events=events), **options)
    b, c = (scores.filter(item=item)["score"] for item in "bc")
    assert (b > c).to_list() == knows


def test_groups_with_one_label_are_skipped_and_ties_count_half(popular):
    events = shown("1", 1000, "c", "cd") + shown("2", 1000, "", "cd") + shown("3", 1000, "a", "ad")
    result = bs.evaluate(popular, bs.Log(items=ITEMS, events=events))
    assert (result["groups"], result["skipped"], result["auc"]) == (2, 1, 0.75)
    assert result["protocol"] == "replay: clicks known 60 s late"
    assert result["new_readers"]["groups"] == 2


def test_new_articles_are_measured_among_themselves(popular):
    items = [*ITEMS, {"item": "e", "title": "Story e"}]
    result = bs.evaluate(popular, bs.Log(items=items, events=shown("1", 1000, "d", "ade")))
    assert (result["auc"], result["new_items"]["auc"]) == (0.25, 0.5)


def test_without_labels_predict_works_and_evaluate_says_so(popular):
    log = bs.Log(items=ITEMS, events=shown("1", 1000, ""))
    assert len(bs.predict(popular, log)) == 3
    with pytest.raises(bs.BroadsheetError, match="labels are missing"):
        bs.evaluate(popular, log)


def test_labels_seen_in_training_are_never_evaluated():
    log = bs.simulate(30, 100, 600).log()
    earlier, later = log.split(0.25)
    rec = bs.train(earlier, "popular")
    overlapping = bs.evaluate(rec, log)
    assert overlapping["already_known"] == len(earlier.impressions)
    assert overlapping["auc"] == bs.evaluate(rec, later)["auc"]
    own = bs.evaluate(rec, earlier)
    assert own["protocol"].startswith("validation slice")
    assert own["groups"] < 0.15 * len(earlier.impressions)


def test_without_times_no_label_enters_a_history():
    earlier, later = bs.simulate(30, 100, 900, kind="votes", times=False).log().split(0.3)
    rec = bs.train(earlier, "similar-text", encoder="words")
    before = bs.predict(rec, later)
    later.impressions.label[:] = 1 - later.impressions.label
    assert bs.predict(rec, later).equals(before)


def test_sampled_negatives_are_the_same_for_every_model():
    earlier, later = bs.simulate(30, 300, 600, kind="clicks").log().split(0.25)
    results = [bs.evaluate(bs.train(earlier, name), later) for name in ("random", "recent")]
    assert results[0]["popular"] == results[1]["popular"]
    assert "sampled" in results[0]["protocol"]


def test_recall_counts_what_the_feed_holds():
    earlier, later = bs.simulate(30, 200, 900).log().split(0.2)
    recall = bs.evaluate(bs.train(earlier, "popular"), later, recall=100)["recall@10"]
    chance = bs.evaluate(bs.train(earlier, "random"), later, recall=100)["recall@10"]
    assert recall["model"] == recall["popular"] == chance["popular"] > chance["model"]


def test_predictions_keep_input_order_in_every_format(tmp_path):
    folder = bs.simulate(20, 60, 80).write(tmp_path / "data", "mind")
    lines = (folder / "behaviors.tsv").read_text().splitlines()[::-1]
    (folder / "behaviors.tsv").write_text("\n".join(lines) + "\n")
    log = bs.read(folder)
    rec = bs.train(log, "random")
    for name in ("p.csv", "p.parquet", "p.txt", "p.zip"):
        write_predictions(rec, log, tmp_path / name, frozen=False, feedback_delay=None)
    table = pl.read_parquet(tmp_path / "p.parquet")
    assert table.equals(pl.read_csv(tmp_path / "p.csv", schema=table.schema))
    submission = (tmp_path / "p.txt").read_text()
    assert zipfile.ZipFile(tmp_path / "p.zip").read("prediction.txt").decode() == submission
    for line, ranks in zip(lines, submission.splitlines(), strict=True):
        name, *_, candidates = line.split("\t")
        rows = table.filter(impression=name)
        assert rows["item"].to_list() == [one[:-2] for one in candidates.split()]
        expected = np.argsort(np.argsort(-rows["score"].to_numpy())) + 1
        assert ranks == f"{name} [{','.join(map(str, expected))}]"
    assert table["impression"][0] == lines[0].split("\t")[0]


def test_a_reload_is_not_evaluated():
    site = bs.simulate(30, 300, 600, kind="clicks")
    reloads = site.events.with_columns(pl.col("time") + pl.duration(seconds=300))
    earlier, later = bs.Log(items=site.items, events=pl.concat([site.events, reloads])).split(0.25)
    result = bs.evaluate(bs.train(earlier, "popular"), later)
    assert result["groups"] <= 150
    assert f"{300 - result['groups']} clicks on articles" in result["notes"][0]


def test_validation_figures_never_stand_in_for_another_log():
    earlier, later = bs.simulate(30, 100, 600).log().split(0.25)
    rec = bs.train(earlier, "popular")
    rec.update(later)
    for log, options in [(later, {}), (earlier, {"frozen": True})]:
        with pytest.raises(bs.BroadsheetError, match="seen every label"):
            bs.evaluate(rec, log, **options)
