"""Loading models and changing which ones serve."""

import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from broadsheet.data.store.store import Store
from broadsheet.errors import BroadsheetError
from broadsheet.serving import memory
from broadsheet.serving.follower import Follower
from broadsheet.serving.live import LiveModel, fingerprint
from broadsheet.serving.plan import Arm, Experiment, Lineup, Plan, Saved, refuse_worse
from broadsheet.serving.problems import Refused
from broadsheet.serving.settings import Settings
from broadsheet.serving.telemetry import SWAPS, log
from broadsheet.serving.writer import Writer

_WRITE_SECONDS = 30


def first_lineup(settings: Settings, store: Store, now: Callable[[LiveModel], int]) -> Lineup:
    """The stored plan if it can be had, and otherwise the command line's MODEL."""
    position, stored = store.head(), store.plan(str(settings.model))
    plan = Plan.model_validate_json(stored) if stored else None
    a = b = None
    if plan and plan.overrides == _fingerprint_or_none(settings.model):
        a = _planned(plan.a, settings, store)
    a = a or LiveModel(settings.model, settings, store)
    if plan and plan.b:
        b = _planned(plan.b, settings, store)
    plan = Plan(a=Saved.of(a), b=b and Saved.of(b), experiment=plan and plan.experiment)
    lineup = Lineup(plan, a, b)
    for model in lineup.models:
        model.replay(position, now(model))
    return lineup


def _planned(saved: Saved, settings: Settings, store: Store) -> LiveModel | None:
    try:
        return _exactly(saved, settings, store)
    except (BroadsheetError, OSError) as error:
        log("warning", "The model that was swapped in is left out", cause=str(error))
        return None


def _exactly(saved: Saved, settings: Settings, store: Store) -> LiveModel:
    if fingerprint(saved.folder) == saved.fingerprint:
        model = LiveModel(saved.folder, settings, store)
        if model.fingerprint == saved.fingerprint:
            return model
    raise BroadsheetError(f"{saved.folder} now holds another model. Swap that one in.")


def _fingerprint_or_none(folder: Path) -> str | None:
    with suppress(BroadsheetError, OSError):
        return fingerprint(folder)
    return None


class Deployer:
    """Its methods take seconds, so call them off the event loop. The old models serve meanwhile."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        follower: Follower,
        writer: Writer,
        now: Callable[[LiveModel], int],
    ) -> None:
        self._settings, self._store, self._now = settings, store, now
        self._follower, self._writer = follower, writer
        self._lock = threading.Lock()

    def swap(self, path: str, arm: Arm, force: bool) -> None:
        with self._lock:
            plan, a, b = self._current()
            if arm == "b" and b is None:
                raise Refused(409, "No A/B test is running, so there is no arm b. Start one.")
            new = self._candidate(path, None if force else b if arm == "b" else a)
            # Making the challenger the main model ends the test.
            a, b = (a, new) if arm == "b" else (new, None if new is b else b)
            self._publish(a, b, plan.experiment)

    def start_experiment(self, path: str, share: float, force: bool) -> None:
        with self._lock:
            a = self._current().a
            b = self._candidate(path, None if force else a)
            names: dict[Arm, str] = {"a": a.rec.model.name, "b": b.rec.model.name}
            position = self._follower.position
            test = Experiment(id=secrets.token_hex(4), share=share, after=position, models=names)
            self._publish(a, b, test)

    def stop_experiment(self) -> None:
        with self._lock:
            plan, a, _ = self._current()
            self._publish(a, None, plan.experiment)

    def maintain(self) -> None:
        """Follow other servers' swaps, and reload models that have outgrown their window."""
        with self._lock:
            lineup = self._follower.lineup
            if self._follower.wanted not in (None, lineup.plan) or any(
                m.outgrown for m in lineup.models
            ):
                kept = [model for model in lineup.models if not model.outgrown]
                plan = self._follower.wanted or lineup.plan
                del lineup
                self._install(self._loaded(plan, kept))

    def _current(self) -> Lineup:
        """Level with other servers, so that a change builds on theirs."""
        self._follower.catch_up()
        lineup = self._follower.lineup
        if self._follower.wanted is not None and self._follower.wanted != lineup.plan:
            with suppress(BroadsheetError):
                self._install(self._loaded(self._follower.wanted, lineup.models))
        return self._follower.lineup

    def _loaded(self, plan: Plan, models: list[LiveModel]) -> Lineup:
        loaded = {Saved.of(model): model for model in models}
        for saved in filter(None, (plan.a, plan.b)):
            if saved not in loaded:
                loaded[saved] = self._ready(_exactly(saved, self._settings, self._store))
        return Lineup(plan, loaded[plan.a], loaded[plan.b] if plan.b else None)

    def _candidate(self, path: str, rival: LiveModel | None) -> LiveModel:
        try:
            folder = Path(path).resolve()
            wanted = folder, fingerprint(folder)
            serving = self._follower.lineup.models
            known = [m for m in serving if (m.folder.resolve(), m.fingerprint) == wanted]
            model = known[0] if known else LiveModel(folder, self._settings, self._store)
            # A challenger has been through this already.
            if rival is not None and not known:
                refuse_worse(model, rival)
        except (BroadsheetError, OSError) as error:
            SWAPS.labels("refused").inc()
            log("warning", "A model was refused", cause=str(error))
            raise Refused(getattr(error, "status", 422), str(error)) from None
        return model if known else self._ready(model)

    def _ready(self, model: LiveModel) -> LiveModel:
        model.replay(self._follower.position, self._now(model))
        model.wake_encoder()
        return model

    def _publish(self, a: LiveModel, b: LiveModel | None, experiment: Experiment | None) -> None:
        base = self._settings.model
        plan = Plan(
            a=Saved.of(a),
            b=b and Saved.of(b),
            experiment=experiment,
            overrides=_fingerprint_or_none(base),
        )
        stored = self._writer.submit(
            lambda write: write.set_plan(str(base), plan.model_dump_json())
        )
        try:
            stored.result(_WRITE_SECONDS)
        except TimeoutError:
            raise Refused(503, "The store did not answer. See what is served, and retry.") from None
        self._install(Lineup(plan, a, b))
        SWAPS.labels("done").inc()

    def _install(self, lineup: Lineup) -> None:
        self._follower.install(lineup)
        log("info", "Serving", models=[model.describe() for model in lineup.models])
        memory.settle()
