"""Everything that needs Ray, on one real cluster of two workers, as each start takes seconds."""

import ipaddress
import logging
import os
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import ray
from polars.testing import assert_frame_equal
from scipy import sparse
from typer.testing import CliRunner

import broadsheet as bs
from broadsheet import executor
from broadsheet.cli.app import app
from broadsheet.conformance import planted
from broadsheet.distributed import parcels
from broadsheet.distributed.executor import RayExecutor
from broadsheet.executor import Executor, WorkerLost
from broadsheet.models import questions, registry
from broadsheet.recommender import bulk
from broadsheet.text.pretrained import SentenceEncoder
from broadsheet.topics import ARTM, LDA, SupervisedLDA

pytestmark = pytest.mark.usefixtures("on_ray")
# Workers cannot import this module.
ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])

OWN_MODELS = """
import os
import signal
from pathlib import Path

import torch
from broadsheet.models.base import Config, Model
from broadsheet.models.neural import trainer
from broadsheet.models.neural.lstur import Lstur
from broadsheet.models.plain import Popular, Random

def die_once(name):
    try:
        Path(FOLDER, name).touch(exist_ok=False)
    except FileExistsError:
        return
    os.kill(os.getpid(), signal.SIGKILL)

class MortalNetwork(Lstur.network_type):
    steps = 0

    def prepare(self):
        super().prepare()
        if torch.distributed.is_initialized() and self.training:
            trainer._SECONDS_PER_CHECKPOINT = 0
            self.steps += 1
            if self.steps == 12 and torch.distributed.get_rank() == 1:
                die_once("training")

class Mortal(Lstur):
    network_type = MortalNetwork

class Flaky(Popular):
    def fit(self, data):
        die_once("comparing")
        super().fit(data)

class CycleConfig(Config):
    period: int = 2

class Cycle(Model[CycleConfig]):
    config_type = CycleConfig

    def fit(self, data):
        pass

    def score(self, batch):
        return (batch.items % self.config.period).astype("float32")

class Broken(Random):
    def fit(self, data):
        raise KeyError("no luck")
"""


@pytest.fixture(scope="module")
def on_ray():
    with bs.cluster(2):
        yield executor.current()


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "mine.py").write_text(f"FOLDER = {str(folder)!r}\n{OWN_MODELS}")
    return folder / "mine.py"


@pytest.fixture(scope="module")
def logs():
    return planted("impressions", size=400)


def here(call, *arguments, **options):
    with executor.using(Executor()):
        return call(*arguments, **options)


def command(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_map_keeps_order_and_survives_a_killed_worker(on_ray, tmp_path):
    def square(numbers, at):
        if at == 3 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return numbers[at] ** 2

    assert list(on_ray.map(square, np.arange(9), range(9))) == [at**2 for at in range(9)]
    assert (tmp_path / "died").exists()
    assert list(on_ray.map(square, None, [])) == []


def test_notes_come_back_once_and_errors_as_they_were_raised(on_ray, caplog):
    def complain(_, part):
        logging.getLogger("broadsheet").warning("mind the gap")
        if part == 2:
            raise bs.BroadsheetError("a mistake")

    with pytest.raises(bs.BroadsheetError, match=r"^a mistake$"):
        list(on_ray.map(complain, None, range(3)))
    assert caplog.messages.count("mind the gap") == 1


def test_work_that_always_kills_its_worker_is_given_up(on_ray):
    with on_ray.pool(lambda _, part: part or os._exit(1), None) as pool:
        results = dict(pool([0, 5]))
    assert isinstance(results[0], WorkerLost)
    assert results[5] == 5


@pytest.mark.parametrize("large", [False, True])
def test_what_a_worker_writes_into_shared_arrays_stays_there(on_ray, monkeypatch, large):
    monkeypatch.setattr(parcels, "LARGE_BYTES", 0 if large else 2**30)
    frozen, constant = np.ones(5), np.broadcast_to(np.float32(7), 10**10)
    frozen.flags.writeable = False
    shared = np.zeros(100_000), frozen, constant, np.arange(10)[::3]

    @ray.remote
    def scribble(parcel):
        parcel.open()[0][:] = 1
        parcels._opened.clear()
        mine, frozen, constant, strided = parcel.open()
        return mine.sum(), frozen.flags.writeable, constant.strides, constant[-1], list(strided)

    with parcels.parcel_of(shared) as parcel:
        assert ray.get(scribble.remote(parcel)) == (0, False, (0,), 7, [0, 3, 6, 9])
        file = parcels._path(parcel.reference.hex())
        assert file.exists() == large
    assert not file.exists()


def test_a_worker_has_one_thread_and_no_cluster_of_its_own(on_ray):
    def look(*_):
        from broadsheet.topics.threads import shard_count

        return pl.thread_pool_size(), shard_count(None, 10**9), executor.current().remote

    with on_ray.pool(look, None) as pool:
        assert list(pool([0])) == [(0, (1, 1, False))]


@pytest.mark.parametrize("kind", [LDA, SupervisedLDA, ARTM])
def test_topics_from_two_workers_equal_those_from_two_threads(kind):
    random = np.random.default_rng(0)
    # With 160 topics, the rarest words are kept as lists and the others as rows.
    counts = sparse.csr_array(random.poisson(3 / np.arange(1, 301), (60, 300)))
    options = {"n_topics": 160, "passes" if kind is ARTM else "sweeps": 12}
    labels = random.normal(size=60)
    expected = here(kind(**options, threads=2).fit, counts, labels)
    found = kind(**options).fit(counts, labels)
    assert np.array_equal(found.components_, expected.components_)
    assert np.array_equal(found.document_topics_, expected.document_topics_)


def test_training_resumes_after_a_worker_is_killed_and_equals_one_process(
    logs, own, tmp_path, caplog
):
    # Without dropout, only the order of a sum differs. LSTUR also has a row for each reader.
    settings = {"encoder": "words", "word_width": 8, "dropout": 0, "id_dropout": 0, "refit": False}
    settings |= {"max_steps": 30, "batch_size": 15}
    expected = here(bs.train, logs[0], "lstur", **settings)
    rec = bs.train(logs[0], registry.model_type(f"{own}:Mortal"), checkpoints=tmp_path, **settings)
    assert own.with_name("training").exists()
    assert "A worker was lost. Resuming from step 11." in caplog.messages
    scores = [here(bs.predict, one, logs[1])["score"].to_numpy() for one in (rec, expected)]
    assert np.abs(scores[0] - scores[1]).max() < 1e-2 * scores[1].std()
    assert rec.model.progress.clicks == expected.model.progress.clicks
    assert rec.facts.validation["auc"] == pytest.approx(rec.model.progress.checks[-1][1], abs=0.1)
    # The workers' checkpoint is one that a single process goes on from.
    caplog.clear()
    here(bs.train, logs[0], type(rec.model), checkpoints=tmp_path, **settings)
    assert "Resuming from step 30." in caplog.messages


def test_articles_are_encoded_on_the_workers(monkeypatch, tmp_path):
    class Lengths(SentenceEncoder):
        def _encoded(self, how, texts):
            return np.array([[len(text), os.getpid() == caller] for text in texts])

    caller, texts = os.getpid(), ["x" * (at * 7 % 1100) for at in range(1100)]
    vectors = Lengths("lengths", "1").encode(texts)
    assert vectors.tolist() == [[len(text), 0] for text in texts]


def test_predict_evaluate_and_all_feeds_equal_those_of_one_process(logs, monkeypatch, tmp_path):
    monkeypatch.setattr(questions, "_CANDIDATES_PER_PART", 200)
    monkeypatch.setattr(bulk, "_MOST_SCORED_READERS", 5)
    rec = here(bs.train, logs[0], "caum", encoder="words", max_steps=5, refit=False)
    calls, map_ = [], RayExecutor.map
    monkeypatch.setattr(RayExecutor, "map", lambda *given: calls.append(given) or map_(*given))
    assert_frame_equal(bs.predict(rec, logs[1]), here(bs.predict, rec, logs[1]), abs_tol=1e-5)
    assert bs.evaluate(rec, logs[1])["auc"] == pytest.approx(here(bs.evaluate, rec, logs[1])["auc"])
    rec.save(model := tmp_path / "model")
    command("recommend", model, "--all", "--out", tmp_path / "ray.parquet", "--workers", 2)
    here(command, "recommend", model, "--all", "--out", tmp_path / "here.parquet")
    feeds = [pl.read_parquet(tmp_path / f"{name}.parquet") for name in ("ray", "here")]
    assert len(feeds[0]) > 100
    assert_frame_equal(*feeds, abs_tol=1e-5)
    assert len(calls) == 3


def test_compare_outlives_a_killed_worker_and_reports_a_failure(logs, own, tmp_path):
    models = f"{own}:Flaky,random,{own}:Broken"
    result = bs.compare(*logs, models, seeds=2, runs=tmp_path / "ray")
    expected = here(bs.compare, *logs, "popular,random", seeds=2, runs=tmp_path / "here")
    assert own.with_name("comparing").exists()
    aucs = [[one["per_seed"]["auc"] for one in both["models"]] for both in (result, expected)]
    assert aucs[0] == aucs[1]
    assert [(one["model"], one["seed"]) for one in result["failures"]] == [
        ("Broken", 0),
        ("Broken", 1),
    ]
    assert "no luck" in result["failures"][0]["error"]


def test_tune_tries_each_combination_once_and_resumes(logs, own, tmp_path):
    def tune(folder, trials):
        model, search = f"{own}:Cycle", {"period": "3,5,7"}
        return bs.tune(logs[0], model, search=search, trials=trials, studies=tmp_path / folder)

    def values(result):
        return sorted((one["settings"]["period"], one["value"]) for one in result["trials"])

    tune("resumed", 3)
    resumed = tune("resumed", 9)
    assert resumed == tune("unbroken", 9) | {"reused": 3}
    assert values(resumed) == values(here(tune, "here", 9))
    assert len(values(resumed)) == 4


def test_more_workers_than_the_cluster_has_cores_are_refused():
    with pytest.raises(bs.BroadsheetError, match="has 2 cores"), bs.cluster(3):
        pass
    assert ray.is_initialized()


def test_the_cluster_is_on_loopback_and_has_no_api_server():
    import psutil  # Ray brings its own

    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    programs, addresses = [], []
    for process in family:
        try:
            program = " ".join(process.cmdline())
            sockets = process.net_connections() if "ray" in program else []
        except psutil.Error:
            continue
        programs.append(program)
        addresses += [end.ip for one in sockets for end in (one.laddr, one.raddr) if end]
    assert any("gcs_server" in program for program in programs)
    assert not any("dashboard.py" in program for program in programs)
    assert addresses
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses)


def test_another_program_joins_by_address_only_with_the_token(tmp_path):
    address = ray.get_runtime_context().gcs_address
    program = (
        "import operator, broadsheet as bs, broadsheet.executor as e\n"
        f"with bs.cluster(address={address!r}), e.current().pool(operator.add, 1) as pool:\n"
        "    print(e.current().workers, list(pool([2])))"
    )

    def join(**changes):
        environment = os.environ | changes
        return subprocess.run(
            [sys.executable, "-c", program], env=environment, capture_output=True, text=True
        )

    joined = join()
    assert joined.stdout == "2 [(2, 3)]\n", joined.stderr
    refused = join(RAY_AUTH_MODE="disabled", RAY_AUTH_TOKEN="", HOME=str(tmp_path))
    assert "Cannot join the Ray cluster" in refused.stderr
    assert not refused.stdout
