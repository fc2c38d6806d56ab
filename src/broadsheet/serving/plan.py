"""Which models serve whom. Plans are kept in the store, so all servers follow the same one."""

import hashlib
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from broadsheet.serving.live import LiveModel
from broadsheet.serving.problems import Refused

Arm = Literal["a", "b"]
Side = Arm | None  # None outside an A/B test


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Saved(_Frozen):
    folder: Path
    fingerprint: str

    @classmethod
    def of(cls, model: LiveModel) -> "Saved":
        return cls(folder=model.folder, fingerprint=model.fingerprint)


class Experiment(_Frozen):
    id: str
    share: float
    after: int  # the store's position when it began
    models: dict[Arm, str]

    def arm(self, user: str) -> Arm:
        """The same on every server, and drawn anew for each experiment."""
        digest = hashlib.blake2b(f"{self.id}/{user}".encode(), digest_size=8).digest()
        return "b" if int.from_bytes(digest) < self.share * 2**64 else "a"


class Plan(_Frozen):
    a: Saved
    b: Saved | None = None
    experiment: Experiment | None = None  # the latest, which runs while there is a `b`
    # The fingerprint of the command line's MODEL. If that changes, a restart serves it instead.
    overrides: str | None = None


class Lineup(NamedTuple):
    """A plan with its models loaded. It is replaced whole, so a request sees one or the next."""

    plan: Plan
    a: LiveModel
    b: LiveModel | None = None

    @property
    def models(self) -> list[LiveModel]:
        return [self.a] if self.b is None or self.b is self.a else [self.a, self.b]

    def wake_encoders(self) -> None:
        for model in self.models:
            model.wake_encoder()

    def serving(self, user: str | None) -> tuple[LiveModel, Side]:
        """Without an id a reader could land in both arms, so they stay out of the test."""
        if self.b is None or self.plan.experiment is None or user is None:
            return self.a, None
        arm = self.plan.experiment.arm(user)
        return self.b if arm == "b" else self.a, arm


def refuse_worse(new: LiveModel, old: LiveModel) -> None:
    """Clearly worse: the 95% intervals of their validation AUCs do not even touch."""
    ours, theirs = (model.rec.facts.validation or {} for model in (new, old))
    intervals = [result.get("intervals", {}).get("auc") for result in (ours, theirs)]
    if all(intervals) and intervals[0][1] < intervals[1][0]:
        raise Refused(
            409,
            f"{new.folder} validates at AUC {ours['auc']:.3f} ({ours['protocol']}), clearly below "
            f"the serving model's {theirs['auc']:.3f} ({theirs['protocol']}), which goes on. "
            "To swap anyway, force it.",
        )
