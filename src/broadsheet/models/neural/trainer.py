"""The one training loop."""

import hashlib
import json
import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from broadsheet import devices
from broadsheet.errors import BroadsheetError
from broadsheet.files import replacing
from broadsheet.models.neural.config import NeuralConfig
from broadsheet.models.neural.lessons import Lesson, Lessons
from broadsheet.models.neural.lookup import take
from broadsheet.models.neural.losses import LOSSES
from broadsheet.models.neural.network import Network
from broadsheet.models.neural.scoring import Scorer, training_scores
from broadsheet.models.neural.updates import Updates, check_room
from broadsheet.models.training_data import TrainingData
from broadsheet.progress import note, track

# A short epoch says too little to stop on, and a long one should not be waited for.
_FEWEST_STEPS_PER_CHECK, _MOST_STEPS_PER_CHECK = 25, 2000
# Reading the loss makes the host wait for a GPU.
_STEPS_PER_LOOK_AT_LOSS = 25
_SECONDS_PER_CHECKPOINT = 20.0


@dataclass
class Progress:
    step: int = 0
    clicks: int = 0
    best_step: int = 0
    finished: bool = False
    checks: list[tuple[int, float]] = field(default_factory=list)  # step, validation AUC


class Trainer:
    """Every step is seeded by its number, so a resumed run ends as an unbroken one would."""

    def __init__(self, network: Network[Any], data: TrainingData) -> None:
        self.config: NeuralConfig = network.config
        self.device = devices.device_of(self.config.device)
        self._mixed = devices.is_mixed(self.device, self.config.precision, where_fast=True)
        check_room(network, self.device)
        self.network, self.data = network.to(self.device), data
        self.lessons = Lessons(data, self.config)
        # On a tiny log, several passes count as one epoch.
        self.steps_per_epoch = len(self.lessons) * math.ceil(
            _FEWEST_STEPS_PER_CHECK / len(self.lessons)
        )
        self.progress = Progress()
        self._updates = Updates(network, self.lessons.growth)
        self._best: list[Tensor] = []
        self._checkpoint = None
        if data.checkpoints:
            run = f"{type(network).__name__} {self.config!r} {self.lessons.size} {data.fingerprint}"
            name = hashlib.sha256(run.encode()).hexdigest()[:16]
            self._checkpoint = data.checkpoints / f"{name}.safetensors"

    def run(self, epochs: float | None = None) -> Progress:
        """Train, and leave the network with the weights that did best on validation."""
        config = self.config
        planned = math.ceil((epochs or config.epochs) * self.steps_per_epoch)
        total = min(planned, config.max_steps or planned)
        per_check = min(self.steps_per_epoch, int(_MOST_STEPS_PER_CHECK / self.lessons.growth**0.5))
        self._resume()
        progress, saved_at = self.progress, time.monotonic()
        remaining = 0 if progress.finished else total - progress.step
        steps = zip(track(range(remaining), "Training"), self._lessons(), strict=False)
        for _, lesson in steps:
            self.step(lesson)
            progress.finished = progress.step == total
            if progress.finished or progress.step % per_check == 0:
                self._check()
            if progress.finished or time.monotonic() - saved_at > _SECONDS_PER_CHECKPOINT:
                self._save()
                saved_at = time.monotonic()
            if progress.finished:
                break
        self._updates.swap_average()
        for weight, best in zip(self._updates.weights, self._best, strict=bool(self._best)):
            weight.data.copy_(best)
        return progress

    def step(self, lesson: Lesson) -> None:
        self.progress.step += 1
        if not len(lesson.contests):
            return
        torch.manual_seed(self.config.seed << 31 | self.progress.step)
        if not self.network.training:
            self.network.train()
        with devices.autocast(self.device, self._mixed):
            rows = take(training_scores(self.network, lesson.batch), lesson.contests.clip(min=0))
            real = devices.sent(lesson.contests >= 0, self.device)
            loss = LOSSES[self.config.loss](rows, real) + self.network.penalty()
        # A loss that is once not finite spoils the weights, and so every later loss.
        if self.progress.step % _STEPS_PER_LOOK_AT_LOSS == 0 and not loss.isfinite():
            raise self._diverged()
        loss.backward()  # type: ignore[no-untyped-call]
        self._updates.apply(self.progress.step)
        self.progress.clicks += len(lesson.contests)

    def _lessons(self) -> Iterator[Lesson]:
        while True:
            yield from self.lessons.epoch(*divmod(self.progress.step, len(self.lessons)))

    def _check(self) -> None:
        progress, weights = self.progress, self._updates.weights
        if not all(weight.isfinite().all() for weight in weights):
            raise self._diverged()
        with self._updates.averaged():
            try:
                auc = self.data.validate(Scorer(self.network))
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

    def _save(self) -> None:
        if self._checkpoint is None:
            return
        tensors = self._updates.dump() | {f"best/{at}": t for at, t in enumerate(self._best)}
        with replacing(self._checkpoint) as draft:
            safetensors.torch.save_file(
                {name: tensor.contiguous() for name, tensor in tensors.items()},
                draft,
                {"progress": json.dumps(asdict(self.progress))},
            )

    def _resume(self) -> None:
        if self._checkpoint is None or not self._checkpoint.exists():
            return
        with safetensors.safe_open(self._checkpoint, "pt") as file:
            self.progress = Progress(**json.loads(file.metadata()["progress"]))
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        self._updates.restore(tensors)
        best = sum(name.startswith("best/") for name in tensors)
        self._best = [tensors[f"best/{at}"].clone() for at in range(best)]
        note(f"Resuming from step {self.progress.step:,}.")
