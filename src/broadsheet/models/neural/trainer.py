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

from broadsheet.errors import BroadsheetError
from broadsheet.files import replacing
from broadsheet.models.neural.config import NeuralConfig
from broadsheet.models.neural.lessons import Lesson, Lessons
from broadsheet.models.neural.losses import LOSSES
from broadsheet.models.neural.network import Network
from broadsheet.models.neural.scoring import Scorer, training_scores
from broadsheet.models.training_data import TrainingData
from broadsheet.progress import note, track

# A short epoch says too little to stop on, and a long one should not be waited for.
_FEWEST_STEPS_PER_CHECK, _MOST_STEPS_PER_CHECK = 25, 2000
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
        self.network, self.data = network.to(device_of(self.config.device)), data
        self.lessons = Lessons(data, self.config)
        # On a tiny log, several passes count as one epoch.
        self.steps_per_epoch = len(self.lessons) * math.ceil(
            _FEWEST_STEPS_PER_CHECK / len(self.lessons)
        )
        self.progress = Progress()
        self._weights: list[Tensor] = [
            weight for weight in network.parameters() if weight.requires_grad
        ]
        self._optimiser = torch.optim.AdamW(
            self._weights,
            self.config.learning_rate,
            weight_decay=self.config.weight_decay,
            fused=True,
        )
        self._average = [w.detach().clone() for w in self._weights if self.config.averaging]
        self._best: list[Tensor] = []
        self._checkpoint = None
        if data.checkpoints:
            run = f"{type(network).__name__} {self.config!r} {data.fingerprint}"
            name = hashlib.sha256(run.encode()).hexdigest()[:16]
            self._checkpoint = data.checkpoints / f"{name}.safetensors"

    def run(self, epochs: float | None = None) -> Progress:
        """Train, and leave the network with the weights that did best on validation."""
        config = self.config
        planned = math.ceil((epochs or config.epochs) * self.steps_per_epoch)
        total = min(planned, config.max_steps or planned)
        self._resume()
        progress, saved_at = self.progress, time.monotonic()
        remaining = 0 if progress.finished else total - progress.step
        steps = zip(track(range(remaining), "Training"), self._lessons(), strict=False)
        for _, lesson in steps:
            self.step(lesson)
            progress.finished = progress.step == total
            if (
                progress.finished
                or progress.step % min(self.steps_per_epoch, _MOST_STEPS_PER_CHECK) == 0
            ):
                self._check()
            if progress.finished or time.monotonic() - saved_at > _SECONDS_PER_CHECKPOINT:
                self._save()
                saved_at = time.monotonic()
            if progress.finished:
                break
        self._assign(self._best or self._average)
        self.network.zero_grad()
        return progress

    def step(self, lesson: Lesson) -> None:
        self.progress.step += 1
        if not len(lesson.contests):
            return
        torch.manual_seed(self.config.seed << 31 | self.progress.step)
        self.network.train()
        scores = training_scores(self.network, lesson.batch)
        contests = torch.from_numpy(lesson.contests).to(scores.device)
        rows = scores.index_select(0, contests.clamp(min=0).flatten()).view_as(contests)
        loss = LOSSES[self.config.loss](rows, contests >= 0) + self.network.penalty()
        if not loss.isfinite():
            raise self._diverged()
        self._optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        self._optimiser.step()
        self.progress.clicks += len(contests)
        if self._average:
            # Early on the average is short, or the random start would linger in it.
            share = max(1 - self.config.averaging, 2 / (self.progress.step + 1))
            with torch.no_grad():
                torch._foreach_lerp_(self._average, self._weights, share)

    def _lessons(self) -> Iterator[Lesson]:
        while True:
            yield from self.lessons.epoch(*divmod(self.progress.step, len(self.lessons)))

    def _check(self) -> None:
        progress, current = self.progress, [w.detach().clone() for w in self._weights]
        if not all(weight.isfinite().all() for weight in current):
            raise self._diverged()
        self._assign(self._average)
        try:
            auc = self.data.validate(Scorer(self.network))
        except FloatingPointError:
            raise self._diverged() from None
        self._assign(current)
        if math.isnan(auc):
            progress.best_step = progress.step
            return
        if all(auc > earlier for _, earlier in progress.checks):
            progress.best_step = progress.step
            self._best = [weight.clone() for weight in self._average] or current
        progress.checks.append((progress.step, auc))
        stale = sum(step > progress.best_step for step, _ in progress.checks)
        progress.finished |= stale >= self.config.patience

    def _assign(self, values: list[Tensor]) -> None:
        for weight, value in zip(self._weights, values, strict=bool(values)):
            weight.data.copy_(value)

    def _diverged(self) -> BroadsheetError:
        return BroadsheetError(
            f"Training diverged at step {self.progress.step}. Lower the learning rate, as in "
            f"--set learning_rate={min(self.config.learning_rate / 10, 1e-3):g}."
        )

    def _save(self) -> None:
        if self._checkpoint is None:
            return
        groups = {"weight": self._weights, "average": self._average, "best": self._best}
        tensors = {
            f"{name}/{at}": t for name, group in groups.items() for at, t in enumerate(group)
        }
        for at, state in self._optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{at}/{key}": value for key, value in state.items()}
        with replacing(self._checkpoint) as draft:
            safetensors.torch.save_file(
                {name: tensor.detach().contiguous() for name, tensor in tensors.items()},
                draft,
                {"progress": json.dumps(asdict(self.progress))},
            )

    def _resume(self) -> None:
        if self._checkpoint is None or not self._checkpoint.exists():
            return
        device = str(self._weights[0].device)
        with safetensors.safe_open(self._checkpoint, "pt", device) as file:
            self.progress = Progress(**json.loads(file.metadata()["progress"]))
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118

        def group(name: str) -> list[Tensor]:
            keys = (f"{name}/{at}" for at in range(len(self._weights)))
            return [tensors[key] for key in keys if key in tensors]

        self._assign(group("weight"))
        self._average, self._best = group("average"), group("best")
        saved = self._optimiser.state_dict()
        for name, tensor in tensors.items():
            if name.startswith("optimiser/"):
                _, at, key = name.split("/")
                saved["state"].setdefault(int(at), {})[key] = tensor
        self._optimiser.load_state_dict(saved)
        note(f"Resuming from step {self.progress.step:,}.")


def device_of(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        cause = str(error).partition("\n")[0]
        raise BroadsheetError(f"device={name!r} cannot be used: {cause}. Try cpu.") from None
