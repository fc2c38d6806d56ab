"""The result of an A/B test."""

from typing import Any

import numpy as np

from broadsheet.metrics.intervals import interval, resampled_means

# With fewer readers or clicks in an arm, a bootstrap's interval is too narrow.
_ENOUGH = 20


def compare(outcomes: list[tuple[str, int, int]]) -> dict[str, Any]:
    """From each reader's arm, feeds and clicked feeds. Readers are resampled whole."""
    arms: dict[str, dict[str, Any]] = {}
    resamples = []
    for seed, arm in enumerate("ab"):
        counts = np.array([row[1:] for row in outcomes if row[0] == arm], float).reshape(-1, 2)
        feeds, clicked = counts.sum(axis=0).astype(int).tolist()
        arms[arm] = {"readers": len(counts), "feeds": feeds, "clicked": clicked}
        arms[arm] |= {"click_rate": clicked / feeds if feeds else None, "interval": None}
        if len(counts) >= _ENOUGH and clicked >= _ENOUGH:
            means = resampled_means(counts, np.arange(len(counts)), seed)
            resamples.append(means[:, 1:] / means[:, :1])
            arms[arm]["interval"] = interval(resamples[-1])[0].tolist()
    if len(resamples) < 2:
        verdict = f"Too early: each arm needs {_ENOUGH} readers and {_ENOUGH} clicked feeds."
        return {"arms": arms, "difference": None, "interval": None, "verdict": verdict}
    low, high = interval(resamples[1] - resamples[0])[0].tolist()
    verdict = "B is ahead." if low > 0 else "A is ahead." if high < 0 else "No clear difference."
    difference = arms["b"]["click_rate"] - arms["a"]["click_rate"]
    return {"arms": arms, "difference": difference, "interval": [low, high], "verdict": verdict}
