"""Writing a result by the file's ending."""

import base64
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from broadsheet.errors import BroadsheetError
from broadsheet.evaluation.comparison import tables
from broadsheet.evaluation.comparison.summary import COSTS
from broadsheet.evaluation.comparison.tables import Table
from broadsheet.files import replacing
from broadsheet.metrics.ranking import NAMES
from broadsheet.recommender.tables import without_formulas

ENDINGS = (".html", ".json", ".csv", ".tex", ".md", ".svg", ".png", ".pdf")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # else read as options of \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "±": r"$\pm$",
    "\n": " ",
}


@dataclass(frozen=True)
class Page:
    """What is shown of a result, in any format."""

    title: str
    heading: str
    tables: list[Table]
    remarks: list[str]
    plots: dict[str, str]  # a function of `plots`, and its caption

    @classmethod
    def of(cls, result: dict[str, Any]) -> "Page":
        if "candidates" in result:
            heading, table = tables.timing_heading(result), tables.timing_table(result)
            plots = {"scoring_time": "Both axes are logarithmic."}
            return cls("Scoring time", heading, [table], result["notes"], plots)
        plots = {
            "quality": "Left: the mean, each seed (ticks) and a 95% interval. Right: the paired "
            "difference and its 95% interval before correction; a filled point is significant "
            "after it.",
            "by_history": "Means over seeds. A slice with few rankings is noisy.",
            "cost": "Quality against cost; up and to the left is better.",
        }
        shown = tables.heading(result), tables.tables_of(result), tables.remarks(result)
        return cls("Comparison of models", *shown, plots)


def check_report(path: Path) -> None:
    """Before hours of training, and not after."""
    if path.suffix.lower() not in ENDINGS:
        raise BroadsheetError(f"Cannot tell the format of {path}. End it in {', '.join(ENDINGS)}.")
    if path.is_dir():
        raise BroadsheetError(f"{path} is an existing folder. Choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)


def write_report(result: dict[str, Any], path: str | Path) -> None:
    """.html has everything, .json and .csv the figures, .tex and .md the tables, others a plot."""
    check_report(path := Path(path))
    page, ending = Page.of(result), path.suffix.lower()[1:]
    texts = {
        "html": lambda: _html(page, result),
        "json": lambda: json.dumps(result, indent=2, allow_nan=False) + "\n",
        "csv": lambda: without_formulas(_frame(result)).write_csv(),
        "tex": lambda: _latex(page),
        "md": lambda: _markdown(page),
    }
    first = next(iter(page.plots))
    content = texts[ending]().encode() if ending in texts else _plot(first, result, ending)
    with replacing(path) as draft:
        draft.write_bytes(content)


def _plot(name: str, result: dict[str, Any], ending: str) -> bytes:
    from broadsheet.evaluation.comparison import plots

    return plots.rendered(getattr(plots, name)(result), ending)


def _html(page: Page, result: dict[str, Any]) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
    )
    figures = [
        (base64.b64encode(_plot(name, result, "svg")).decode(), caption)
        for name, caption in page.plots.items()
    ]
    return environment.get_template("report.html").render(page=page, figures=figures, result=result)


def _frame(result: dict[str, Any]) -> pl.DataFrame:
    if "candidates" in result:
        return pl.DataFrame(
            {"model": one["label"], "candidates": count, "milliseconds": time}
            for one in result["models"]
            for count, time in zip(result["candidates"], one["milliseconds"], strict=True)
        )
    rows, metric = [], result["metric"]
    for one in result["models"]:
        row = {"model": one["label"], "seeds": len(one["seeds"])}
        for name in (*NAMES, "rmse"):
            row |= {name: one[name], f"{name}_std": one["std"][name]}
        row["against"] = result["reference"]
        row |= {key: one[key] for key in ("difference", "p", "p_adjusted", "significant")}
        row |= {f"{metric}_{key}": one[key]["mean"] for key in ("new_items", "new_readers")}
        row |= {f"{metric}_history_{key}": part["mean"] for key, part in one["by_history"].items()}
        rows.append(row | {key: one[key] for key in COSTS} | {"notes": " ".join(one["notes"])})
    failed = {one["model"]: one["error"] for one in result["failures"]}
    for name in failed.keys() - {one["model"] for one in result["models"]}:
        rows.append({"model": name, "seeds": 0, "notes": f"Failed: {failed[name]}"})
    return pl.DataFrame(rows, infer_schema_length=None)


def _latex(page: Page) -> str:
    def line(cells: Sequence[str], bold: Sequence[int] = ()) -> str:
        texts = [cell.translate(str.maketrans(_LATEX)) for cell in cells]
        texts = [re.sub(r"^-(?=[\d.]+$)", "$-$", text) for text in texts]
        marked = [rf"\textbf{{{text}}}" if at in bold else text for at, text in enumerate(texts)]
        return " & ".join(marked)

    comments = [r"Needs \usepackage{booktabs,graphicx}.", page.heading, *page.remarks]
    lines = [f"% {' '.join(comment.split())}" for comment in comments]
    for table in page.tables:
        others = "r" * (len(table.columns) - 1) if table.numeric else "lp{0.5\\linewidth}"
        lines += [
            *("", r"\begin{table}", r"\centering\footnotesize\setlength{\tabcolsep}{4pt}"),
            rf"\caption{{{line([f'{table.title}. {table.caption}'.strip()])}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *(rf"\begin{{tabular}}{{l{others}}}", r"\toprule"),
            *(line(table.columns) + r" \\", r"\midrule"),
            *(
                line(row, [column for where, column in table.bold if where == at]) + r" \\"
                for at, row in enumerate(table.rows)
            ),
            *(r"\bottomrule", r"\end{tabular}}", r"\end{table}"),
        ]
    return "\n".join([*lines, ""])


def _markdown(page: Page) -> str:
    def text(plain: str) -> str:
        return re.sub(r"([\\`*|<\[]|\b_)", r"\\\1", " ".join(plain.split()))

    blocks = [text(page.heading)]
    for table in page.tables:
        rows = [table.columns, ["---"] * len(table.columns), *table.rows]
        grid = "\n".join(f"| {' | '.join(map(text, row))} |" for row in rows)
        blocks += [f"### {table.title}", grid, text(table.caption)]
    blocks.append("\n".join(f"- {text(remark)}" for remark in page.remarks))
    return "\n\n".join(filter(None, blocks)) + "\n"
