import numpy as np
import pytest

from broadsheet.conformance import planted
from broadsheet.data.clock import MINUTE
from broadsheet.executor import Team
from broadsheet.models.examples import Protocol
from broadsheet.models.neural import lessons, teamwork
from broadsheet.models.neural.config import NeuralConfig
from broadsheet.models.neural.lessons import Lessons
from broadsheet.models.training_data import TrainingData


@pytest.fixture(scope="module")
def data():
    log = planted("impressions", size=400)[0]
    return TrainingData.of(log.catalog, log.impressions, Protocol(MINUTE), log.knowledge, None)


def contests_of(lesson):
    batch, contests = lesson
    items = np.where(contests >= 0, batch.items[contests], -1)
    return np.column_stack([batch.time[batch.owner[contests[:, 0]]], items]).tolist()


@pytest.mark.parametrize("size", [2, 3, 20])
def test_the_shares_of_a_lesson_hold_each_contest_once(data, size):
    lesson, shared = next(Lessons(data, NeuralConfig(batch_size=16, negatives=30)).epoch(0)), []
    for rank in range(size):
        team = Team()
        team.rank, team.size = rank, size
        shared += contests_of(teamwork.share_of(lesson, team))
    assert sorted(shared) == sorted(contests_of(lesson))
    assert (lesson.contests < 0).any()


@pytest.mark.parametrize(
    ("fewest_steps", "settings", "size", "growth"),
    [
        (1, {}, 128, 2),
        (250, {}, 64, 1),
        (1, {"batch_size": 32}, 32, 1),
        (1, {"max_steps": 9}, 64, 1),
    ],
)
def test_only_an_open_batch_on_a_long_log_grows_with_the_workers(
    data, monkeypatch, fewest_steps, settings, size, growth
):
    monkeypatch.setattr(lessons, "_FEWEST_STEPS_PER_EPOCH", fewest_steps)
    grown = Lessons(data, NeuralConfig(**settings), workers=2)
    assert (grown.size, grown.growth) == (size, growth)
