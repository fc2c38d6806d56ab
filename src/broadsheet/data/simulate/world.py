"""Simulated articles and readers."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from broadsheet.arrays import Array
from broadsheet.data.clock import DAY, SECOND
from broadsheet.data.simulate import vocabulary
from broadsheet.data.simulate.vocabulary import INTERESTS, PLACES, REGIONS

CURRENT_FOR = 2 * DAY
# So many articles are out before the first reader comes.
FIRST_EDITION = 40

_INTERESTS_EACH = 3
_DRIFT_CHANCE = 0.3


@dataclass(frozen=True)
class Articles:
    """In order of publication."""

    interest: Array
    appeal: Array
    published: Array

    @classmethod
    def draw(cls, count: int, start: int, stop: int, random: np.random.Generator) -> "Articles":
        seconds = random.integers((start - CURRENT_FOR) // SECOND, stop // SECOND, count)
        published = np.sort(seconds) * SECOND
        published[:FIRST_EDITION] = np.minimum(published[:FIRST_EDITION], start - SECOND)
        interest = random.permutation(count) % len(INTERESTS)
        return cls(interest, random.normal(size=count), published)

    def frame(self, random: np.random.Generator) -> pl.DataFrame:
        count = len(self.interest)
        subjects = random.random((count, 5)).argsort(axis=1)[:, :3].tolist()
        # Each interest has three organisations, so entities tell of interests too.
        homes = ((self.interest * 7 + random.integers(3, size=count) * 11) % len(PLACES)).tolist()
        places = random.integers(len(PLACES), size=count).tolist()
        parts = (
            vocabulary.TITLES,
            vocabulary.ABSTRACTS,
            vocabulary.OPENINGS,
            vocabulary.MIDDLES,
            vocabulary.ENDINGS,
        )
        choices = random.integers([len(part) for part in parts], size=(count, len(parts))).tolist()
        rows = []
        for at, index in enumerate(self.interest.tolist()):
            interest = INTERESTS[index]
            place, organisation = PLACES[places[at]], f"{PLACES[homes[at]]} {interest.organisation}"
            a, b, c = (interest.subjects[subject] for subject in subjects[at])
            title, abstract, *body = (
                part[choice].format(a=a, b=b, c=c, place=place, organisation=organisation)
                for part, choice in zip(parts, choices[at], strict=True)
            )
            url = f"https://news.example/{interest.category}/n{at + 1}"
            text = (title, abstract, " ".join(body), interest.category, interest.subcategory)
            rows.append((f"n{at + 1}", *text, f"{place};{organisation}", "place;organisation", url))
        names = "item title abstract body category subcategory entities entity_types url"
        return pl.DataFrame(
            rows, dict.fromkeys(names.split(), pl.String), orient="row"
        ).with_columns(
            pl.col("entities", "entity_types").str.split(";"),
            published=as_datetimes(self.published),
        )


@dataclass(frozen=True)
class People:
    """Each has several interests, and may trade any of them for another at some time."""

    before: Array
    after: Array
    change: Array
    activity: Array

    @classmethod
    def draw(cls, count: int, start: int, stop: int, random: np.random.Generator) -> "People":
        shape = (count, _INTERESTS_EACH)
        before, other = random.integers(len(INTERESTS), size=(2, *shape))
        after = np.where(random.random(shape) < _DRIFT_CHANCE, other, before)
        activity = random.lognormal(sigma=0.7, size=count)
        return cls(before, after, random.integers(start, stop, shape), activity / activity.sum())

    def interests(self, user: Array, time: Array) -> Array:
        return np.where(time[:, None] < self.change[user], self.before[user], self.after[user])

    def frame(self, random: np.random.Generator) -> pl.DataFrame:
        """Age follows the first interest, and region mostly follows the second."""
        count = len(self.activity)
        age = 70 - 2 * self.before[:, 0] + random.normal(scale=4, size=count)
        region = self.before[:, 1] * len(REGIONS) // len(INTERESTS)
        region = np.where(random.random(count) < 0.8, region, random.permutation(region))
        return pl.DataFrame(
            {
                "user": "u" + pl.Series(np.arange(1, count + 1)).cast(pl.String),
                "age": age.clip(16, 90).astype(np.int64),
                "region": pl.Series(REGIONS).gather(region),
            }
        )


def as_datetimes(times: Array) -> pl.Series:
    return pl.Series(times).cast(pl.Datetime("us", "UTC"))
