"""A network as a model: fitting, scoring, saving. An architecture subclasses this and names one."""

import copy
from dataclasses import asdict
from typing import Any, ClassVar, Self

import torch

from broadsheet import devices
from broadsheet.arrays import Array
from broadsheet.models.base import Model
from broadsheet.models.batch import Batch
from broadsheet.models.neural.allowance import Allowance
from broadsheet.models.neural.inputs import Inputs
from broadsheet.models.neural.network import Network, Settings
from broadsheet.models.neural.scoring import SCORING_ADVICE, Scorer
from broadsheet.models.neural.trainer import Progress, Trainer
from broadsheet.models.training_data import TrainingData

_TRAINING_ADVICE = "Lower batch_size or history, as in --set batch_size=16, or --set device=cpu."


class NeuralModel(Model[Settings]):
    network_type: ClassVar[type[Network[Any]]]
    reads: ClassVar[tuple[str, ...]] = ("title",)
    network: Network[Settings]
    progress: Progress
    _scorer: Scorer | None = None
    _epochs = 0.0

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Without the caches, which are large and easily filled again."""
        twin = memo[id(self)] = copy.copy(self)
        kept = {name: value for name, value in vars(self).items() if name != "_scorer"}
        vars(twin).update(copy.deepcopy(kept, memo), _scorer=None)
        return twin

    @property
    def scorer(self) -> Scorer:
        if self._scorer is None:
            self._scorer = Scorer(self.network)
        return self._scorer

    @property
    def notes(self) -> list[str]:
        notes = list(self.network.inputs.extras["notes"])
        if self.config.encoder == "words" and self.config.word_vectors is None:
            notes.append(f"{self.name} ran without pretrained word vectors.")
        return notes

    def fit(self, data: TrainingData) -> None:
        self._train(data, None)

    def refit(self, data: TrainingData) -> None:
        checks = self.progress.checks
        self._train(data, self._epochs)
        self.progress.checks = checks

    def score(self, batch: Batch) -> Array:
        return self.scorer(batch)

    def refresh(self, rows: Array) -> None:
        self.network.inputs.refresh(rows)
        if self._scorer is not None:
            self._scorer.clicks.refresh(rows)
            self._scorer.candidates.refresh(rows)

    def forget(self, user: int) -> None:
        numbers = self.network.inputs.user_numbers
        if user < len(numbers) and numbers[user]:
            for name in self.network.per_user:
                self.network.state_dict()[name][numbers[user]] = 0
            numbers[user] = 0

    def dump(self) -> dict[str, Any]:
        return {
            "inputs": self.network.inputs.dump(),
            "weights": {name: w.cpu().numpy() for name, w in self.network.state_dict().items()},
            "progress": asdict(self.progress),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        inputs = Inputs(self.config, self.context, None)
        inputs.restore(saved["inputs"])
        allowance = Allowance(sum(array.size for array in saved["weights"].values()))
        with torch.random.fork_rng([]), allowance:
            self.network = self.network_type(self.config, inputs)
        weights = {name: torch.from_numpy(array) for name, array in saved["weights"].items()}
        self.network.load_state_dict(weights)
        # The device that the loader chose, not the one in the saved settings.
        device = devices.device_of(self.context.text.device)
        with devices.running(device, SCORING_ADVICE):
            self.network.to(device)
        self.progress, self._scorer = Progress(**saved["progress"]), None

    def build(self, data: TrainingData) -> Network[Settings]:
        """A network with its starting weights."""
        torch.manual_seed(self.config.seed)
        inputs = Inputs(self.config, self.context, data)
        network = self.network_type(self.config, inputs)
        inputs.data, inputs.extras["notes"] = None, network.notes
        return network

    def _train(self, data: TrainingData, epochs: float | None) -> None:
        device = devices.device_of(self.config.device)
        vars(self).pop("network", None)  # an earlier fit would only hold memory
        self._scorer = None
        gpus = [] if device.type == "cpu" else [device]
        with torch.random.fork_rng(gpus), devices.running(device, _TRAINING_ADVICE):
            trainer = Trainer(self.build(data), data)
            self.progress = trainer.run(epochs)
        self.network = trainer.network
        self._epochs = self.progress.best_step / trainer.steps_per_epoch
        # Drops whatever the last step derived from the weights, with its gradients.
        with torch.no_grad():
            self.network.eval().prepare()
