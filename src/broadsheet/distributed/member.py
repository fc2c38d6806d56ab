"""One worker of a team: it finds the others, works, and posts what it has done."""

import time
import uuid
from contextlib import suppress
from typing import Any

import ray
import ray.train
import torch.distributed as distributed
from ray.exceptions import RayActorError
from ray.train.collective import broadcast_from_rank_zero

from broadsheet.distributed.outcomes import Outcome
from broadsheet.distributed.parcels import Parcel
from broadsheet.executor import Team


class _PeerLost(BaseException):
    """No fault of the work, so it passes `Outcome` by, and Ray Train starts the team again."""


class _GlooTeam(Team):
    def __init__(self) -> None:
        context = ray.train.get_context()
        self.rank, self.size = context.get_world_rank(), context.get_world_size()

    def add_up(self, tensor: Any) -> None:
        try:
            distributed.all_reduce(tensor)
        except RuntimeError as error:
            raise _PeerLost from error


class _Meeting(distributed.Store):  # type: ignore[name-defined,misc]
    """Where PyTorch's workers leave their addresses for each other."""

    def __init__(self, mailbox: Any, name: str) -> None:
        super().__init__()
        self._mailbox, self._name = mailbox, name

    def set(self, key: str, value: Any) -> None:
        ray.get(self._mailbox.set.remote(self._name + key, value))

    def get(self, key: str) -> bytes:
        while (value := ray.get(self._mailbox.get.remote(self._name + key))) is None:
            time.sleep(0.01)
        return bytes(value)

    def wait(self, keys: list[str], timeout: Any = None) -> None:
        for key in keys:
            self.get(key)


def work(parcel: Parcel, mailbox: Any) -> None:
    # The mailbox is gone if the caller has given up.
    with suppress(RayActorError):
        state = ray.get(mailbox.state.remote())
        function, shared = parcel.open()
        team = _GlooTeam()
        # A new name each time, as an earlier team's addresses are still there.
        meeting = _Meeting(mailbox, broadcast_from_rank_zero(uuid.uuid4().hex))
        distributed.init_process_group("gloo", store=meeting, rank=team.rank, world_size=team.size)
        reports = function(shared, team, state)
        try:
            while True:
                outcome = Outcome.of(next, reports, None)
                if team.rank == 0 or outcome.error is not None:
                    ray.get(mailbox.post.remote(outcome))
                if outcome.result is None:
                    break
        except _PeerLost as error:
            raise RuntimeError("Another worker has stopped.") from error
        finally:
            distributed.destroy_process_group()
