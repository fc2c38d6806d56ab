"""What a search may try for each setting: `a,b,c`, `low:high` or `low:high:log`."""

import math
import re
from collections.abc import Mapping
from typing import Any

from optuna import distributions

from broadsheet.errors import BroadsheetError
from broadsheet.models import registry
from broadsheet.models.base import Config, Model

# These change what is measured, or only add luck.
_NEVER_SEARCHED = ("seed", "validation", "refit", "feedback_delay")
_USUAL = {
    "dropout": "0:0.5",
    "weight_decay": "1e-5:0.1:log",
    "factors": "4:128:log",
    "neighbours": "5:200:log",
    "leaves": "4:128:log",
    "span": "2m,10m,1h,6h,48h,ever",
}
_AROUND_THE_PRESET = ("learning_rate", "shrinkage")


def usual_space(config: Config) -> dict[str, str]:
    """The settings that usually matter most, as far as this model has them."""
    values = config.model_dump()
    space = {key: choices for key, choices in _USUAL.items() if key in values}
    for key in _AROUND_THE_PRESET:
        if value := values.get(key):
            space[key] = f"{value / 5:g}:{value * 5:g}:log"
    return space


def distribution_of(
    kind: type[Model[Any]], preset: str, fixed: Mapping[str, Any], key: str, text: str
) -> distributions.BaseDistribution:
    """Every choice, or both ends of a range, must be a valid setting."""
    if key in _NEVER_SEARCHED:
        raise BroadsheetError(f"{key} cannot be searched: trials would not be comparable.")
    if key in fixed:
        raise BroadsheetError(f"{key} is given to both --set and --search. Keep one.")

    def checked(value: str) -> Any:
        config = registry.configure(kind, preset, {**fixed, key: registry.value_of(key, value)})
        return config.model_dump(mode="json")[key]

    if ":" not in text or "," in text:
        choices = [part.strip() for part in re.split(r",(?![^\[]*\])", text)]
        for choice in choices:
            checked(choice)
        return distributions.CategoricalDistribution(list(dict.fromkeys(choices)))
    first, second, *scale = (part.strip() for part in text.split(":"))
    low, high = checked(first), checked(second)
    numbers = all(type(end) in (int, float) for end in (low, high))
    if not (numbers and scale in ([], ["log"]) and (0 if scale else -math.inf) < low < high):
        raise BroadsheetError(
            f"--search {key}={text} is no range. Write low:high, or low:high:log above 0."
        )
    if isinstance(low, int):
        return distributions.IntDistribution(low, high, log=bool(scale))
    return distributions.FloatDistribution(low, high, log=bool(scale))
