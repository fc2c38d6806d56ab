import copy
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import broadsheet as bs
from broadsheet.evaluation.comparison import experiments
from broadsheet.evaluation.comparison.entries import differences, entries_of
from broadsheet.evaluation.comparison.runs import Run
from broadsheet.evaluation.identity import log_key, settings_key
from broadsheet.metrics.ranking import NAMES

ODD_MODELS = """
import os
import sys
import time
import numpy as np
from broadsheet.models.plain import Popular, Random

class Unlucky(Random):
    def fit(self, data):
        print("chatter")
        if self.config.seed == 0:
            raise KeyError("no luck")

class Crash(Random):
    def fit(self, data):
        os._exit(3)

class Endless(Random):
    def fit(self, data):
        print("worker", os.getpid(), file=sys.stderr, flush=True)
        time.sleep(60)

class Heavy(Random):
    def fit(self, data):
        np.ones(150 * 2**20, np.uint8)

class Mine(Popular):
    pass

class Odds(Random):
    scale = "logit"

class Refitted(Random):
    notes = ["saw no validation slice"]

    def refit(self, data):
        self.notes = ["saw it all"]
"""


@pytest.fixture
def odd(tmp_path):
    (tmp_path / "odd.py").write_text(ODD_MODELS)
    return tmp_path / "odd.py"


def test_figures_are_those_of_training_and_evaluating_each_seed(logs, tmp_path):
    result = bs.compare(*logs, "random,recent", seeds=3, runs=tmp_path)
    random, recent = result["models"]
    alone = [bs.evaluate(bs.train(logs[0], "random", seed=seed), logs[1]) for seed in range(3)]
    for name in NAMES:
        assert random[name] == pytest.approx(np.mean([one[name] for one in alone]))
        assert random["std"][name] == pytest.approx(np.std([one[name] for one in alone], ddof=1))
    assert random["new_items"]["mean"] == pytest.approx(
        np.mean([one["new_items"]["auc"] for one in alone])
    )
    parts = [part for part in random["by_history"].values() if part["groups"]]
    assert len(parts) > 2
    assert sum(p["mean"] * p["groups"] for p in parts) == pytest.approx(
        random["auc"] * result["groups"]
    )
    assert (result["best"], recent["p"], result["groups"]) == ("recent", None, alone[0]["groups"])
    assert random["difference"] == pytest.approx(random["auc"] - recent["auc"])


@pytest.mark.parametrize("kind", ["clicks", "ratings"])
def test_other_kinds_of_log_are_paired_too(kind, odd, tmp_path):
    logs = bs.simulate(20, 150, 500, kind=kind, times=kind == "clicks").log().split(0.3)
    result = bs.compare(*logs, f"{odd}:Odds,popular", seeds=1, metric="map", runs=tmp_path)
    expected = bs.evaluate(bs.train(logs[0], "popular"), logs[1])
    assert result["models"][1]["map"] == pytest.approx(expected["map"])
    rmse = bs.evaluate(bs.train(logs[0], f"{odd}:Odds"), logs[1])["rmse"]
    assert (result["models"][0]["rmse"], rmse is None) == (rmse, kind == "clicks")
    assert result["protocol"] == expected["protocol"]
    assert "not for other seeds" in result["notes"][0]


def test_an_interrupted_comparison_resumes(logs, tmp_path, monkeypatch):
    performed, perform = [], Run.perform

    def interrupted_once(run, *arguments):
        performed.append((run.entry.name, run.seed))
        if len(performed) == 3:
            raise KeyboardInterrupt
        return perform(run, *arguments)

    def compare(**options):
        return bs.compare(*logs, "random,recent", seeds=2, runs=tmp_path, **options)

    monkeypatch.setattr(Run, "perform", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        compare()
    resumed = compare()
    assert performed[3:] == [("random", 1), ("recent", 1)]
    (tmp_path / resumed["models"][0]["runs"][0] / "groups.parquet").write_bytes(b"cut short")
    assert compare()["reused"] == 3
    fresh = compare(fresh=True)
    assert (fresh["reused"], fresh["pairs"]) == (0, resumed["pairs"])


def test_a_run_is_reused_only_if_all_is_equal(logs, odd, tmp_path):
    def reused(model=f"{odd}:Mine", test=logs[1], **options):
        return bs.compare(logs[0], test, model, seeds=1, runs=tmp_path, **options)["reused"]

    assert (reused(), reused(f"renamed={odd}:Mine")) == (0, 1)
    assert not reused(settings={"span": "1h"})
    assert not reused(frozen=True)
    assert not reused(test=logs[1].select(np.arange(50)))
    odd.write_text(ODD_MODELS + "# edited")
    assert not reused()


def test_keys_follow_contents(logs, tmp_path):
    log, again = logs[0], bs.simulate(40, 80, 600).log().split(0.3)[0]
    assert log_key(again) == log_key(log)
    again.catalog.articles[0] = again.catalog.articles[0]._replace(title="Edited")
    relabelled = copy.copy(log)
    relabelled.impressions = replace(log.impressions, label=log.impressions.label[::-1])
    assert len({log_key(one) for one in (log, again, relabelled)}) == 3
    (vectors := tmp_path / "vectors.txt").write_text("a 1")
    before = settings_key({"word_vectors": str(vectors)})
    vectors.write_text("a 1\nb 2")
    assert settings_key({"word_vectors": str(vectors)}) != before


@pytest.mark.parametrize(("refit", "note"), [(False, "no validation"), (True, "saw it all")])
def test_refit_is_alike_for_all_and_notes_are_kept(logs, odd, tmp_path, refit, note):
    result = bs.compare(*logs, f"{odd}:Refitted", seeds=1, refit=refit, runs=tmp_path)
    assert note in result["models"][0]["notes"][0]
    assert {one.settings["refit"] for one in entries_of("svd,random", {}, refit)} == {refit}


def test_the_command_outlives_a_crash_and_measures_each_runs_memory(odd, tmp_path):
    bs.simulate(20, 50, 200).write(tmp_path / "log")
    models = "odd.py:Heavy,odd.py:Crash,odd.py:Unlucky,random"
    words = ["compare", "log", "--models", models, "--seeds", "2", "--runs", "runs", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "broadsheet", *words], cwd=tmp_path, capture_output=True, check=True
    )
    result = json.loads(done.stdout)
    heavy, unlucky, random = result["models"]
    assert heavy["peak_mb"] > random["peak_mb"] + 80
    assert min(random[key] for key in ("train_seconds", "train_cpu_seconds", "latency_ms")) > 0
    assert (unlucky["seeds"], random["seeds"]) == ([1], [0, 1])
    assert "Unlucky finished 1 of 2 seeds" in result["notes"][-1]
    crashed, raised, _ = (one["error"] for one in result["failures"])
    assert "code 3" in crashed
    assert "no luck" in raised


def test_ctrl_c_ends_the_run_in_progress(odd, tmp_path):
    bs.simulate(10, 30, 60).write(tmp_path / "log")
    words = ["compare", "log", "--models", "odd.py:Endless", "--seeds", "1", "--runs", "runs"]
    with subprocess.Popen(
        [sys.executable, "-m", "broadsheet", *words],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        # A shell's background job inherits an order to ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        worker = next(int(line.split()[1]) for line in process.stderr if line[:6] == b"worker")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert not list((tmp_path / "runs").iterdir())
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


def test_nothing_to_compare_is_an_error(logs, odd, tmp_path):
    with pytest.raises(bs.BroadsheetError, match=r"Every run failed.*no luck"):
        bs.compare(*logs, f"{odd}:Unlucky", seeds=1, runs=tmp_path)
    with pytest.raises(bs.BroadsheetError, match="Compare on a later log"):
        bs.compare(logs[0], logs[0], "popular", seeds=1, runs=tmp_path)


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ("", {}, "Name the models"),
        ("popular,populer", {}, "Did you mean 'popular'"),
        ("popular,popular", {}, "listed twice"),
        ("popular:paper", {}, "no preset"),
        ("popular,recent", {"settings": {"spam": "1h"}}, "None of these.*'span'"),
        ("popular,recent", {"settings": {"recent.span": "1h"}}, "recent has no setting"),
        ("popular", {"settings": {"recent.span": "1h"}}, "no such model"),
        ("popular", {"settings": {"span": "1y"}}, "Bad setting"),
        ("popular", {"settings": {"seed": 1}}, "Use --seeds"),
        ("popular", {"settings": {"popular.refit": True}}, "Use --refit"),
        ("popular", {"seeds": 0}, "--seeds is 0"),
        ("popular", {"metric": "AUC"}, "no ranking metric"),
        ("popular", {"against": "recent"}, "not compared"),
    ],
)
def test_mistakes_stop_it_before_any_work(logs, tmp_path, models, options, message):
    with pytest.raises(bs.BroadsheetError, match=message):
        bs.compare(*logs, models, runs=tmp_path / "runs", **options)
    assert not (tmp_path / "runs").exists()


def test_settings_reach_the_models_that_have_them():
    entries = entries_of("a=popular, b=popular, recent", {"b.span": "2m", "span": "1h"}, False)
    assert differences(entries) == {
        "span": [{"value": "1h", "models": ["a"]}, {"value": "2m", "models": ["b"]}]
    }


def test_a_paper_preset_without_word_vectors_is_labelled():
    entries = entries_of("caum:paper,b=caum:paper,caum", {"b.word_vectors": "glove.txt"}, False)
    assert [one.label for one in entries] == ["caum:paper (no word vectors)", "b", "caum"]


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_experiments_have_the_papers_models(preset):
    main = entries_of(experiments.main_table(preset), {}, False)
    assert (len(main), {one.preset for one in main}) == (11, {preset})
    entries = entries_of(*experiments.ablation(preset), False)
    parts = [f"candidate_{part}" for part in ("self_attention", "cnn", "attention")]
    switches = ["".join("01"[one.settings[part]] for part in parts) for one in entries]
    assert switches == ["000", "100", "010", "001", "111"]
    assert set(differences(entries)) == set(parts)
    assert entries[-1] == main[-1]
