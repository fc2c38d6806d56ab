"""The result of `topic_report` as a web page."""

import base64
from pathlib import Path
from typing import Any

from broadsheet.errors import BroadsheetError
from broadsheet.files import replacing

_CURVES = {"rmse": "RMSE on the training votes", "log_likelihood": "log likelihood per token"}


def check_report(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise BroadsheetError(
            f"The report is a web page. Name a file such as topics.html, not {path}."
        )


def write_report(result: dict[str, Any], path: str | Path) -> None:
    """One page that opens offline."""
    import jinja2

    check_report(path := Path(path))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
    )
    likings = [value for topic in result["topics"] for value in topic["liking"].values()]
    page = environment.get_template("topics.html").render(
        **result,
        by_liking=sorted(
            (topic for topic in result["topics"] if topic["words"] and topic["liking"]),
            key=lambda topic: -topic["liking"][result["groups"][0]],
        ),
        largest=max([1e-9, *(topic["share"] for topic in result["topics"])]),
        strongest=max([1e-9, *map(abs, likings)]),
        plot=base64.b64encode(_plot(result["curve"])).decode(),
    )
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")


def _plot(curve: list[dict[str, float]]) -> bytes:
    from matplotlib.figure import Figure

    from broadsheet.evaluation.comparison.plots import rendered

    drawn = [name for name in _CURVES if any(name in point for point in curve)]
    figure = Figure((9, 3), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(drawn), squeeze=False)[0], drawn, strict=True):
        for stage, label in ("sweeps", "with the topics"), ("epochs", "after the last sweep"):
            points = [(p[stage], p[name]) for p in curve if stage in p and name in p]
            if points:
                axes.plot(*zip(*points, strict=True), label=f"{stage} {label}", marker=".")
        axes.set(xlabel="sweep or epoch" if name == "rmse" else "sweep", ylabel=_CURVES[name])
        axes.spines[["top", "right"]].set_visible(False)
        if name == "rmse":
            axes.legend(frameon=False)
    return rendered(figure)
