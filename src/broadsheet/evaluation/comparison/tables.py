"""A comparison as tables of text, which the terminal and every report share."""

from dataclasses import dataclass, field
from typing import Any

from broadsheet.evaluation.comparison.runs import LATENCY_CANDIDATES
from broadsheet.evaluation.comparison.significance import LEVEL

_USUAL_METRICS = ("auc", "mrr", "ndcg@5", "ndcg@10")


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]
    caption: str = ""
    bold: set[tuple[int, int]] = field(default_factory=set)  # row and column
    numeric: bool = True

    def pieces(self, width: int) -> list[list[list[str]]]:
        """The header and rows, cut into pieces that fit a terminal. Each has the first column."""
        lines = [self.columns, *self.rows]
        sizes = [max(map(len, column)) for column in zip(*lines, strict=True)]
        chosen = [[0]]
        for at in range(1, len(sizes)):
            used = sum(sizes[column] + 3 for column in chosen[-1])
            if self.numeric and at > 1 and used + sizes[at] > width:
                chosen.append([0])
            chosen[-1].append(at)
        return [[[line[at] for at in columns] for line in lines] for columns in chosen]


def heading(result: dict[str, Any]) -> str:
    seeds = f"{result['seeds']} seed" + "s" * (result["seeds"] > 1)
    refit = "Refitted on the validation slice too" if result["refit"] else "No refit"
    return (
        f"Trained on {result['train']} with {seeds}, and tested on {result['test']}: "
        f"{result['groups']:,} rankings by {result['readers']:,} readers. "
        f"Protocol: {result['protocol']}. {refit}."
    )


def tables_of(result: dict[str, Any]) -> list[Table]:
    tables = [_quality(result), _slices(result), _costs(result), _differences(result)]
    return [table for table in tables if table.rows]


def remarks(result: dict[str, Any]) -> list[str]:
    """What a reader must know beside the figures: failures, and what models did without."""
    failed: dict[tuple[str, str], list[str]] = {}
    for one in result["failures"]:
        failed.setdefault((one["model"], one["error"]), []).append(str(one["seed"]))
    noted: dict[str, list[str]] = {}
    for one in result["models"]:
        for message in one["notes"]:
            noted.setdefault(message, []).append(one["model"])
    return [
        *(f"FAILED {name} (seed {', '.join(at)}): {why}" for (name, why), at in failed.items()),
        *result["notes"],
        *(
            message if names == message.split()[:1] else f"{', '.join(names)}: {message}"
            for message, names in noted.items()
        ),
    ]


def timing_heading(result: dict[str, Any]) -> str:
    return (
        f"One reader with {result['history']} clicks, on the articles of {result['data']}. "
        "Whatever depends on one article alone is already cached."
    )


def timing_table(result: dict[str, Any]) -> Table:
    columns = ["model", *(f"{count:,}" for count in result["candidates"])]
    rows = [
        [one["label"], *(f"{time:,.2f}" for time in one["milliseconds"])]
        for one in result["models"]
    ]
    return Table("Milliseconds by number of candidates", columns, rows, "Medians of wall time.")


def _quality(result: dict[str, Any]) -> Table:
    models, metric, tests = result["models"], result["metric"], len(result["pairs"])
    names = list(dict.fromkeys([metric, *_USUAL_METRICS]))
    bold = {
        (max(range(len(models)), key=lambda row: models[row][name]), column)
        for column, name in enumerate(names, 1)
    }
    names += ["rmse"] * any(one["rmse"] is not None for one in models)
    rows = [
        [one["label"], *(_spread(one[name], one["std"][name]) for name in names), *_test(one)]
        for one in models
    ]
    best = ", the best" * (result["reference"] == result["best"])
    caption = "Mean ± standard deviation over seeds. " * (result["seeds"] > 1) + (
        f"The difference is in {metric}, from {result['reference']}{best}. Its p is from a paired "
        f"test, with Holm's correction for {tests} pair{'s' * (tests > 1)}; * marks p < {LEVEL}."
    ) * bool(tests)
    return Table("Ranking quality", ["model", *names, "difference", "p"], rows, caption, bold)


def _slices(result: dict[str, Any]) -> Table:
    def parts(model: dict[str, Any]) -> dict[str, Any]:
        every = {"new articles": model["new_items"], "new readers": model["new_readers"]}
        every |= {f"history {length}": part for length, part in model["by_history"].items()}
        return {name: part for name, part in every.items() if part["groups"]}

    first = parts(result["models"][0])
    rows = [
        [one["label"], *(_spread(part["mean"], None) for part in parts(one).values())]
        for one in result["models"]
    ]
    rows.append(["(rankings)", *(f"{part['groups']:,}" for part in first.values())])
    caption = "New means without an event in training. New articles are ranked among themselves."
    return Table(f"{result['metric']} by slice", ["model", *first], rows, caption)


def _costs(result: dict[str, Any]) -> Table:
    columns = {
        "training s": ("train_seconds", ",.1f"),
        "training CPU s": ("train_cpu_seconds", ",.1f"),
        "scoring s": ("score_seconds", ",.2f"),
        "latency ms": ("latency_ms", ",.2f"),
        "peak MB": ("peak_mb", ",.0f"),
    }
    rows = [
        [one["label"], *("-" if one[k] is None else format(one[k], f) for k, f in columns.values())]
        for one in result["models"]
    ]
    caption = (
        f"Per run. Scoring is of the whole test log; latency is of one reader and "
        f"{LATENCY_CANDIDATES} candidates. Memory includes both logs and the libraries."
    )
    return Table("Cost", ["model", *columns], rows, caption)


def _differences(result: dict[str, Any]) -> Table:
    rows = [
        [key if at == 0 else "", str(one["value"]), ", ".join(one["models"])]
        for key, values in result["differences"].items()
        for at, one in enumerate(values)
    ]
    return Table("Settings that differ", ["setting", "value", "models"], rows, numeric=False)


def _spread(mean: float | None, deviation: float | None) -> str:
    if mean is None:
        return "-"
    return f"{mean:.4f}" + ("" if deviation is None else f" ± {deviation:.4f}")


def _test(model: dict[str, Any]) -> list[str]:
    if (p := model["p_adjusted"]) is None:
        return ["-", "-"]
    shown = "<0.001" if p < 0.001 else f"{p:.3f}"
    return [f"{model['difference']:+.4f}", shown + "*" * model["significant"]]
