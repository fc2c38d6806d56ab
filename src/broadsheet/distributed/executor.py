"""The executor on Ray: Ray Data for `map`, tasks for `pool`, and Ray Train for `together`."""

import logging
import math
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import NodeDiedError, OutOfMemoryError, WorkerCrashedError

from broadsheet.distributed.outcomes import RETRIES, Outcome, lost
from broadsheet.distributed.parcels import Parcel, parcel_of
from broadsheet.errors import BroadsheetError
from broadsheet.executor import Executor, Part, Pool, Report, Result, Shared, Team

_DEATHS = (NodeDiedError, OutOfMemoryError, WorkerCrashedError)
_THREAD_POOLS = ("OMP_NUM", "MKL_NUM", "OPENBLAS_NUM", "NUMBA_NUM", "RAYON_NUM", "POLARS_MAX")
_ONE_THREAD = {"env_vars": {f"{pool}_THREADS": "1" for pool in _THREAD_POOLS}}


class RayExecutor(Executor):
    remote = True

    def __init__(self, workers: int | None) -> None:
        resources = ray.cluster_resources()
        cores, gpus = int(resources.get("CPU", 0)), int(resources.get("GPU", 0))
        self.workers = workers or max(cores, 1)
        if self.workers > cores:
            raise BroadsheetError(
                f"The Ray cluster has {cores} cores, and each of {self.workers} workers needs one. "
                "Ask for fewer --workers, or add machines."
            )
        # Workers share the GPUs evenly, if there are any.
        self._gpus = math.floor(1000 / math.ceil(self.workers / gpus)) / 1000 if gpus else 0
        self._options = {
            "num_cpus": 1,
            "num_gpus": self._gpus,
            "max_retries": RETRIES,
            "runtime_env": _ONE_THREAD,
        }
        self._said: set[str] = set()

    def map(
        self, function: Callable[[Shared, Part], Result], shared: Shared, parts: Iterable[Part]
    ) -> Iterator[Result]:
        if not (rows := [{"part": cloudpickle.dumps(part)} for part in parts]):
            return
        import ray.data

        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
        dataset.context.execution_options.preserve_order = True
        dataset.context.enable_progress_bars = False
        with parcel_of((function, shared)) as parcel:
            # The warning is about `max_retries`, without which a crash is retried for ever.
            with warnings.catch_warnings(action="ignore"):
                outcomes = dataset.map_batches(
                    partial(_call_on_block, parcel),
                    batch_format="pyarrow",
                    compute=ray.data.TaskPoolStrategy(self.workers),
                    max_calls=0,  # Ray would otherwise end a GPU's worker after each task
                    **self._options,
                )
            try:
                for block in outcomes.iter_batches(batch_size=None, batch_format="pyarrow"):
                    for pickled in block["outcome"]:
                        yield pickle.loads(pickled.as_py()).deliver(self._said)
            except _DEATHS as error:
                raise lost(error) from None

    @contextmanager
    def pool(
        self, function: Callable[[Shared, Part], Result], shared: Shared, *, fresh: bool = False
    ) -> Iterator[Pool[Part, Result]]:
        task = ray.remote(max_calls=int(fresh), **self._options)(_call)
        running: dict[Any, Part] = {}

        def run(parts: Iterable[Part]) -> Iterator[tuple[Part, Any]]:
            waiting = iter(parts)
            while True:
                for part in islice(waiting, self.workers - len(running)):
                    running[task.remote(parcel, part)] = part
                if not running:
                    return
                (finished,), _ = ray.wait(list(running))
                try:
                    result = ray.get(finished).deliver(self._said)
                except _DEATHS as error:
                    result = lost(error)
                yield running.pop(finished), result

        with parcel_of((function, shared)) as parcel:
            try:
                yield run
            finally:
                for unwanted in running:
                    ray.cancel(unwanted, force=True)

    def together(
        self,
        function: Callable[[Shared, Team, bytes | None], Iterator[Report]],
        shared: Shared,
        state: bytes | None,
    ) -> Iterator[Report]:
        from broadsheet.distributed.teams import run_team

        with parcel_of((function, shared)) as parcel:
            for outcome in run_team(parcel, state, self.workers, self._gpus, _ONE_THREAD):
                if (report := outcome.deliver(self._said)) is not None:
                    yield report


def _call(parcel: Parcel, part: Any) -> Outcome:
    function, shared = parcel.open()
    return Outcome.of(function, shared, part)


def _call_on_block(parcel: Parcel, block: Any) -> Any:
    import pyarrow

    parcel.open()  # a part's class may be importable only after this
    outcomes = [_call(parcel, pickle.loads(part.as_py())) for part in block["part"]]
    pickled = [cloudpickle.dumps(outcome) for outcome in outcomes]
    return pyarrow.table({"outcome": pyarrow.array(pickled, pyarrow.large_binary())})
