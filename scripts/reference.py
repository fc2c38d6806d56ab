"""Write docs/reference.md from the commands' and the library's own definitions."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

import broadsheet as bs
from broadsheet.cli.app import app
from broadsheet.recommender.rules import FeedRules

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
SHARED_PANELS = ("Reading your tables", "Ray")
METHODS = {
    "Recommender": (
        *("recommend", "rank", "similar", "explain", "history", "add_items", "add_users"),
        *("observe", "update", "hide", "remove_items", "forget", "build_index", "save"),
    ),
    "Log": ("split", "summary"),
}
OPENING = """\
<!-- Written by scripts/reference.py. Edit the help texts and docstrings, and run it again. -->
# Reference

[Commands](#commands), [shared options](#shared-options), [variables](#variables),
[extras](#extras) and [Python](#python). [The server](server.md#the-api) has the HTTP API, and
`broadsheet models NAME` each model's settings.

## Commands

`DATA` is a folder or zip in any [layout](data.md), and `MODEL` a saved model's folder. Results go
to stdout, as JSON with `--json`, and notes to stderr. A mistake exits 2 and names its cause.
"""
SETUP = """\
## Variables

| Variable | Meaning |
| --- | --- |
| `BROADSHEET_CACHE` | Where text vectors, finished runs and trials are kept; by default in the \
user's cache folder |
| `BROADSHEET_DEVICE` | `cpu`, `cuda`, `cuda:1` and so on, where the device is left at `auto` |
| `BROADSHEET_PRECISION` | `auto`, `full` or `mixed`, for neural models |
| `BROADSHEET_ENCODER` | An encoder that [a saved model may name](limits.md#other-peoples-models) |
| `NUMBA_CACHE_DIR` | Where compiled code is kept; by default beside the package or, if that is \
read-only, in the user's cache folder |

Each option of `serve` is also a variable, as `--api-key` is `BROADSHEET_API_KEY`.

## Extras

In a clone, install them like `pip install ".[serve,tune]"`. A command that lacks one says so.

| Extra | For |
| --- | --- |
| `serve` | `serve`, `backup`, and reading a store |
| `tune` | `tune` |
| `index` | `index` |
| `ray` | The options under [Ray](#ray) |

## Python

All names are in `import broadsheet as bs`. The topic estimators have
[a page of their own](topic-models.md).
"""


def page() -> str:
    shared: dict[str, dict[str, str]] = {panel: {} for panel in SHARED_PANELS}
    commands = typer.main.get_command(app).commands
    blocks = [OPENING]
    for name, command in commands.items():
        blocks += _command(name, command, shared)
    blocks.append("## Shared options")
    for panel, rows in shared.items():
        blocks += [f"### {panel}", _table("Option", list(rows.values()))]
    blocks += [SETUP, *_python()]
    return "\n\n".join(block.strip() for block in blocks if block) + "\n"


def _command(name: str, command: Any, shared: dict[str, dict[str, str]]) -> list[str]:
    usage, rows, also = [f"broadsheet {name}"], [], {}
    for one in command.params:
        if one.param_type_name == "argument":
            label = one.metavar or one.name.upper()
            usage.append(label if one.required else f"[{label}]")
        else:
            label = ", ".join([*one.opts, *one.secondary_opts])
            label += "" if one.is_flag else f" {one.metavar or 'VALUE'}"
            usage += [label] * one.required
        default = "" if one.default is None or one.default is False else f"`{one.default}`"
        meaning = f"{one.help or ''} May be repeated." if one.multiple else one.help or ""
        row = _row(f"`{label}`", default, meaning)
        if one.rich_help_panel in shared:
            shared[one.rich_help_panel][label] = row
            also[f"[{one.rich_help_panel}](#{one.rich_help_panel.lower().replace(' ', '-')})"] = 1
        elif label == "--json":
            also["`--json`"] = 1
        else:
            rows.append(row)
    summary = " ".join(command.help.split())
    options = f"Also: {', '.join(also)}." if also else ""
    return [f"### {name}", f"`{' '.join(usage)}`", summary, _table("Argument", rows), options]


def _python() -> Iterator[str]:
    for name in bs.__all__:
        one = getattr(bs, name)
        called = inspect.isfunction(one) or name == "Log"
        yield from (f"### bs.{name}", _call(f"bs.{name}", one) if called else "", _about(one))
        for method in METHODS.get(name, ()):
            yield from (_call(f".{method}", getattr(one, method)), _about(getattr(one, method)))
    fields = FeedRules.model_fields.items()
    rows = [
        _row(f"`{key}`", f"`{one.get_default(call_default_factory=True)}`", one.description or "")
        for key, one in fields
    ]
    yield from ("### FeedRules", _about(FeedRules), _table("Keyword", rows))


def _call(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    plain = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
    return f"**`{name}{inspect.Signature([one for one in plain if one.name != 'self'])}`**"


def _about(one: Any) -> str:
    return re.sub(r"(?m)^ +", "", inspect.cleandoc(one.__doc__ or "").partition(">>>")[0])


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.strip().replace("|", r"\|") for cell in cells) + " |"


def _table(first: str, rows: list[str]) -> str:
    return "\n".join([_row(first, "Default", "Meaning"), _row(*["---"] * 3), *rows]) if rows else ""


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
