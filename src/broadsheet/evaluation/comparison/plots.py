"""The figures of the reports. None of this touches pyplot's global state."""

import io
from typing import Any

from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

_STRONG, _PLAIN, _FAINT = "#1f5fa8", "#6b7280", "#e5e7eb"
_MARKERS = "osD^vP"


def rendered(figure: Figure, ending: str = "svg") -> bytes:
    with io.BytesIO() as file, rc_context({"svg.hashsalt": "broadsheet"}):
        figure.savefig(file, format=ending, dpi=160)
        return file.getvalue()


def quality(result: dict[str, Any]) -> Figure:
    """Each model's mean and seeds, beside its paired difference from the reference."""
    metric = result["metric"]
    models = sorted(result["models"], key=lambda one: one[metric])
    figure = Figure((9, 1.1 + 0.32 * len(models)), layout="constrained")
    means, gaps = figure.subplots(1, 2, sharey=True)
    for at, one in enumerate(models):
        seeds = one["per_seed"][metric]
        means.plot(one["interval"] or [], [at] * len(one["interval"] or []), color=_PLAIN)
        means.plot(seeds, [at] * len(seeds), "|", color="black", markersize=11)
        means.plot(one[metric], at, "o", color=_STRONG)
        if bounds := one["difference_interval"]:
            face = _STRONG if one["significant"] else "white"
            gaps.plot(bounds, [at, at], color=_PLAIN)
            gaps.plot(one["difference"], at, "o", color=_STRONG, markerfacecolor=face)
    gaps.axvline(0, color="black", linewidth=0.8)
    means.set_yticks(range(len(models)), [_text(one["label"]) for one in models])
    means.set_ylim(-0.6, len(models) - 0.4)
    for axes in (means, gaps):
        axes.locator_params("x", nbins=5)
    _finish(means, metric)
    _finish(gaps, _text(f"difference from {result['reference']}"))
    return figure


def by_history(result: dict[str, Any]) -> Figure:
    figure = Figure((9, 4), layout="constrained")
    axes = figure.subplots()
    for at, one in enumerate(result["models"]):
        parts = {length: part for length, part in one["by_history"].items() if part["groups"]}
        names = [f"{length}\n({part['groups']:,})" for length, part in parts.items()]
        axes.plot(names, [part["mean"] for part in parts.values()], **_style(at))
    _finish(axes, "length of the history (rankings)", result["metric"])
    _legend(axes, result["models"])
    return figure


def cost(result: dict[str, Any]) -> Figure:
    figure, metric = Figure((9, 4), layout="constrained"), result["metric"]
    panels = {"train_cpu_seconds": "training, CPU seconds", "latency_ms": "latency, ms"}
    for axes, (key, name) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        for at, one in enumerate(result["models"]):
            axes.plot(one[key] or float("nan"), one[metric], linestyle="", **_style(at))
        if any(one[key] for one in result["models"]):
            _logarithmic(axes, "x")
        _finish(axes, name, metric if key != "latency_ms" else "")
    _legend(axes, result["models"])
    return figure


def scoring_time(result: dict[str, Any]) -> Figure:
    figure = Figure((9, 4.8), layout="constrained")
    axes = figure.subplots()
    for at, one in enumerate(result["models"]):
        axes.plot(result["candidates"], one["milliseconds"], **_style(at))
    _logarithmic(axes, "x")
    _logarithmic(axes, "y")
    _finish(axes, "candidates", "milliseconds per reader")
    _legend(axes, result["models"])
    return figure


def _logarithmic(axes: Axes, which: str) -> None:
    axes.set(**{f"{which}scale": "log"})
    axis, plain = getattr(axes, f"{which}axis"), FuncFormatter(lambda value, _: f"{value:,.3g}")
    low, high = axis.get_view_interval()
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_formatter(plain if high < 5 * low else NullFormatter())


def _style(at: int) -> dict[str, Any]:
    return {"color": colormaps["tab10"](at % 10), "marker": _MARKERS[at % len(_MARKERS)]}


def _legend(axes: Axes, models: list[dict[str, Any]]) -> None:
    labels = [_text(one["label"]) for one in models]
    axes.legend(axes.get_lines(), labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _finish(axes: Axes, across: str, up: str = "") -> None:
    axes.set(xlabel=across, ylabel=up, axisbelow=True)
    axes.grid(color=_FAINT)
    axes.spines[["top", "right"]].set_visible(False)


def _text(label: str) -> str:
    """Between dollar signs, Matplotlib would read a formula."""
    return label.replace("$", r"\$")
