"""The one training loop."""

import hashlib
import json
import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from broadsheet import devices, executor
from broadsheet.errors import BroadsheetError
from broadsheet.executor import Report, Team
from broadsheet.files import replacing
from broadsheet.models.neural.config import NeuralConfig
from broadsheet.models.neural.lessons import Lesson, Lessons
from broadsheet.models.neural.lookup import take
from broadsheet.models.neural.losses import LOSSES
from broadsheet.models.neural.network import Network
from broadsheet.models.neural.scoring import Scorer, training_scores
from broadsheet.models.neural.teamwork import add_up_gradients, scored_together, share_of
from broadsheet.models.neural.updates import Updates, check_room
from broadsheet.models.training_data import TrainingData
from broadsheet.progress import note, track

# A short epoch says too little to stop on, and a long one should not be waited for.
_FEWEST_STEPS_PER_CHECK, _MOST_STEPS_PER_CHECK = 25, 2000
# Reading the loss makes the host wait for a GPU.
_STEPS_PER_LOOK_AT_LOSS = 25
_SECONDS_PER_CHECKPOINT, _SECONDS_PER_REPORT = 20.0, 1.0
_WORKER_ADVICE = "Lower batch_size or history, or give each GPU fewer --workers."


@dataclass
class Progress:
    step: int = 0
    clicks: int = 0
    best_step: int = 0
    finished: bool = False
    checks: list[tuple[int, float]] = field(default_factory=list)  # step, validation AUC


class Trainer:
    """Every step is seeded by its number, so a resumed run ends as an unbroken one would."""

    def __init__(
        self, network: Network[Any], data: TrainingData, lessons: Lessons | None = None
    ) -> None:
        self.config: NeuralConfig = network.config
        self.device = devices.device_of(self.config.device)
        self._mixed = devices.is_mixed(self.device, self.config.precision, where_fast=True)
        check_room(network, self.device)
        self.network, self.data = network.to(self.device), data
        self.lessons = lessons or Lessons(data, self.config, executor.current().workers)
        self._team = Team()
        # On a tiny log, several passes count as one epoch.
        self.steps_per_epoch = len(self.lessons) * math.ceil(
            _FEWEST_STEPS_PER_CHECK / len(self.lessons)
        )
        self.progress = Progress()
        self._updates = Updates(network, self.lessons.growth)
        self._best: list[Tensor] = []

    def run(self, epochs: float | None = None) -> Progress:
        """Train, and leave the network with the weights that did best on validation."""
        planned = math.ceil((epochs or self.config.epochs) * self.steps_per_epoch)
        total = min(planned, self.config.max_steps or planned)
        if (checkpoint := self._checkpoint()) and checkpoint.exists():
            self._restore(safetensors.torch.load_file(checkpoint))
            note(f"Resuming from step {self.progress.step:,}.")
        if not self.progress.finished:
            train = self._on_workers if executor.current().remote else self._here
            steps, left = train(total, checkpoint), total - self.progress.step
            next(steps)  # it includes the workers' start, which would spoil the time left
            for _ in track(steps, "Training", left - 1):
                pass
        self._updates.swap_average()
        for weight, best in zip(self._updates.weights, self._best, strict=bool(self._best)):
            weight.data.copy_(best)
        return self.progress

    def step(self, lesson: Lesson) -> None:
        self.progress.step += 1
        if not len(lesson.contests):
            return
        own, team = share_of(lesson, self._team), self._team
        torch.manual_seed(self.config.seed << 31 | self.progress.step * team.size + team.rank)
        if len(own.contests):
            self._backward(own, len(own.contests) / len(lesson.contests))
        add_up_gradients(self.network, team)
        self._updates.apply(self.progress.step)
        self.progress.clicks += len(lesson.contests)

    def _backward(self, lesson: Lesson, share: float) -> None:
        if not self.network.training:
            self.network.train()
        with devices.autocast(self.device, self._mixed):
            rows = take(training_scores(self.network, lesson.batch), lesson.contests.clip(min=0))
            real = devices.sent(lesson.contests >= 0, self.device)
            loss = LOSSES[self.config.loss](rows, real) + self.network.penalty()
        # A loss that is once not finite spoils the weights, and so every later loss.
        if self.progress.step % _STEPS_PER_LOOK_AT_LOSS == 0 and not loss.isfinite():
            raise self._diverged()
        (loss if share == 1 else loss * share).backward()  # type: ignore[no-untyped-call]

    def _steps(self, total: int) -> Iterator[bool]:
        """Train to the end. After each step, yield whether a checkpoint is due."""
        per_check = min(self.steps_per_epoch, int(_MOST_STEPS_PER_CHECK / self.lessons.growth**0.5))
        progress, lessons, saved_at = self.progress, self._lessons(), time.monotonic()
        while not progress.finished:
            self.step(next(lessons))
            progress.finished = progress.step == total
            if progress.finished or progress.step % per_check == 0:
                self._check()
            due = progress.finished or time.monotonic() - saved_at > _SECONDS_PER_CHECKPOINT
            yield due
            if due:
                saved_at = time.monotonic()

    def _here(self, total: int, checkpoint: Path | None) -> Iterator[None]:
        for due in self._steps(total):
            if due and checkpoint:
                with replacing(checkpoint) as draft:
                    safetensors.torch.save_file(self._dump(), draft)
            yield

    def _on_workers(self, total: int, checkpoint: Path | None) -> Iterator[None]:
        # Derived here once, and not by every worker.
        self.data.validate(lambda batch: np.zeros(len(batch.items), np.float32))
        job = _Job(self.network, self.data, self.lessons, total, step := self.progress.step)
        state = safetensors.torch.save(self._dump()) if step else None
        for report in executor.current().together(Trainer._as_member, job, state):
            state = report.state or state
            if report.state and checkpoint:
                with replacing(checkpoint) as draft:
                    draft.write_bytes(report.state)
            yield from [None] * (report.step - step)
            step = max(step, report.step)
        assert state is not None
        self._restore(safetensors.torch.load(state))

    @staticmethod
    def _as_member(job: "_Job", team: Team, state: bytes | None) -> Iterator[Report]:
        trainer = Trainer(job.network, job.data, job.lessons)
        trainer._team, reported_at = team, time.monotonic()
        if state:
            trainer._restore(safetensors.torch.load(state))
            if trainer.progress.step > job.first_step:
                note(f"A worker was lost. Resuming from step {trainer.progress.step:,}.")
        with devices.running(trainer.device, _WORKER_ADVICE):
            for due in trainer._steps(job.total):
                if team.rank == 0 and (due or time.monotonic() - reported_at > _SECONDS_PER_REPORT):
                    state = safetensors.torch.save(trainer._dump()) if due else None
                    yield Report(trainer.progress.step, state)
                    reported_at = time.monotonic()

    def _lessons(self) -> Iterator[Lesson]:
        while True:
            yield from self.lessons.epoch(*divmod(self.progress.step, len(self.lessons)))

    def _check(self) -> None:
        progress, weights = self.progress, self._updates.weights
        if not all(weight.isfinite().all() for weight in weights):
            raise self._diverged()
        with self._updates.averaged():
            try:
                auc = self.data.validate(partial(scored_together, Scorer(self.network), self._team))
            except FloatingPointError:
                raise self._diverged() from None
            if math.isnan(auc):
                progress.best_step = progress.step
                return
            if all(auc > earlier for _, earlier in progress.checks):
                progress.best_step = progress.step
                self._best.clear()
                self._best += [weight.detach().clone() for weight in weights]
        progress.checks.append((progress.step, auc))
        stale = sum(step > progress.best_step for step, _ in progress.checks)
        progress.finished |= stale >= self.config.patience

    def _diverged(self) -> BroadsheetError:
        return BroadsheetError(
            f"Training diverged by step {self.progress.step}. Lower the learning rate, as in "
            f"--set learning_rate={min(self.config.learning_rate / 10, 1e-3):g}."
        )

    def _checkpoint(self) -> Path | None:
        if not self.data.checkpoints:
            return None
        data, size = self.data, self.lessons.size
        run = f"{type(self.network).__name__} {self.config!r} {size} {data.fingerprint}"
        name = hashlib.sha256(run.encode()).hexdigest()[:16]
        return self.data.checkpoints / f"{name}.safetensors"

    def _dump(self) -> dict[str, Tensor]:
        tensors = self._updates.dump() | {f"best/{at}": t for at, t in enumerate(self._best)}
        progress = bytearray(json.dumps(asdict(self.progress)).encode())
        tensors["progress"] = torch.frombuffer(progress, dtype=torch.uint8)
        return {name: tensor.contiguous() for name, tensor in tensors.items()}

    def _restore(self, tensors: dict[str, Tensor]) -> None:
        self.progress = Progress(**json.loads(tensors["progress"].numpy().tobytes()))
        self._updates.restore(tensors)
        best = sum(name.startswith("best/") for name in tensors)
        self._best = [tensors[f"best/{at}"].clone() for at in range(best)]


class _Job(NamedTuple):
    network: Network[Any]
    data: TrainingData
    lessons: Lessons
    total: int
    first_step: int
