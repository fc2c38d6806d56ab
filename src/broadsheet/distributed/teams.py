"""Workers that run in step, under Ray Train. Their checkpoints need no shared disk."""

import logging
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any

import ray

from broadsheet.distributed.outcomes import RETRIES, Outcome, lost
from broadsheet.distributed.parcels import Parcel

_POLL_SECONDS = 0.5


class Mailbox:
    """An actor beside the caller. It outlives the workers, and holds what they leave there."""

    def __init__(self, state: bytes | None) -> None:
        self._state = state
        self._outcomes: list[Outcome] = []
        self._values: dict[str, bytes] = {}

    def post(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
        if outcome.result is not None and outcome.result.state is not None:
            self._state = outcome.result.state

    def collect(self) -> list[Outcome]:
        outcomes, self._outcomes = self._outcomes, []
        return outcomes

    def state(self) -> bytes | None:
        return self._state

    def set(self, key: str, value: bytes) -> None:
        self._values[key] = value

    def get(self, key: str) -> bytes | None:
        return self._values.get(key)


def run_team(
    parcel: Parcel, state: bytes | None, workers: int, gpus: float, runtime_env: dict[str, Any]
) -> Iterator[Outcome]:
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    mailbox = ray.remote(num_cpus=0, label_selector=here)(Mailbox).remote(state)

    from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        # Not TorchTrainer: its workers meet on a port of every interface, with no token.
        trainer = DataParallelTrainer(
            partial(_member, parcel, mailbox),
            scaling_config=ScalingConfig(
                num_workers=workers,
                use_gpu=gpus > 0,
                resources_per_worker={"CPU": 1, "GPU": gpus},
            ),
            run_config=RunConfig(
                uuid.uuid4().hex,
                folder,
                failure_config=FailureConfig(max_failures=RETRIES),
                worker_runtime_env=runtime_env,
            ),
        )
        # On the main thread, `fit` would turn Ctrl-C into a successful exit.
        fitted: Future[Any] = Future()
        threading.Thread(target=_fit, args=(trainer, fitted), daemon=True).start()
        try:
            finished = False
            while not finished:
                time.sleep(_POLL_SECONDS)
                finished = fitted.done()
                yield from ray.get(mailbox.collect.remote())
            fitted.result()
        except TrainingFailedError as error:
            raise lost(error) from error
        finally:
            # Workers that are still running end when they find it gone.
            ray.kill(mailbox)


def _fit(trainer: Any, fitted: Future[Any]) -> None:
    try:
        fitted.set_result(trainer.fit())
    except BaseException as error:
        fitted.set_exception(error)


def _member(parcel: Parcel, mailbox: Any) -> None:
    # Only workers pay for importing PyTorch.
    from broadsheet.distributed.member import work

    work(parcel, mailbox)
