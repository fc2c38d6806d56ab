"""`topics`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from broadsheet.cli.cluster import Cluster
from broadsheet.cli.output import Json, emit_json, one_line, print_line, print_table
from broadsheet.cli.reading import Reading
from broadsheet.errors import BroadsheetError
from broadsheet.progress import note


def _fitting(help: str, **options: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="Finding topics in DATA", **options)


def topics(
    source: Annotated[
        Path,
        typer.Argument(metavar="MODEL|DATA", help="A saved model, or a table or folder of texts."),
    ],
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also draw them.")
    ] = None,
    words: Annotated[int, typer.Option(min=1, help="Top words for each topic.")] = 10,
    examples: Annotated[int, typer.Option(min=0, help="Example titles for each topic.")] = 3,
    topics: Annotated[int | None, _fitting("How many; 20 by default.", min=1)] = None,
    sweeps: Annotated[int | None, _fitting("Passes over the text; 200 by default.", min=1)] = None,
    stem: Annotated[str | None, _fitting("Stem words of this language, such as english.")] = None,
    stop_words: Annotated[
        Path | None, _fitting("A UTF-8 file of more words to leave out.", metavar="FILE")
    ] = None,
    seed: Annotated[int | None, _fitting("0 by default.", min=0)] = None,
    *,
    reading: Reading,
    cluster: Cluster,
    json: Json = False,
) -> None:
    """Top words, share and examples of each topic, and for a model how much readers like it."""
    from broadsheet.evaluation import topic_page, topic_report
    from broadsheet.recommender.storage import MANIFEST, load

    if report:
        topic_page.check_report(report)
    if (source / MANIFEST).is_file():
        if any(option is not None for option in (topics, sweeps, stem, stop_words, seed)):
            raise BroadsheetError(
                f"{source} is a model, whose topics are fixed. To change them, train it again "
                "with a setting such as --set topics=100."
            )
        rec = load(source)
        result = topic_report.model_topics(rec, words, examples)
        if not result["topics"]:
            raise BroadsheetError(
                f"This {rec.model.name} model has no topics. Train one with --model svd-lda, "
                "or give a DATA folder."
            )
    else:
        from broadsheet.data.reading import read_articles
        from broadsheet.text.counts import WordCounter
        from broadsheet.text.function_words import function_words
        from broadsheet.topics import LDA

        left_out = _lines(stop_words)
        catalog = read_articles(source, **reading.options())
        left_out += function_words([article.full_text for article in catalog.articles])
        counter = WordCounter(stem=stem, stop_words=left_out)
        model = LDA(topics or 20, sweeps=sweeps or 200, seed=seed or 0)
        with cluster.running():
            result = topic_report.text_topics(catalog, model, counter, words, examples)
        note("These come from the texts alone. For liking, `train --model svd-lda` on votes.")
    if report:
        topic_page.write_report(result, report)
    if json:
        emit_json(result)
    else:
        _print(result)


def _lines(path: Path | None) -> list[str]:
    try:
        return path.read_text("utf-8-sig").splitlines() if path else []
    except UnicodeError:
        raise BroadsheetError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _print(result: dict[str, Any]) -> None:
    groups = result["groups"]
    rows = [
        [
            str(topic["topic"]),
            f"{topic['share']:.1%}",
            f"{topic['liking'][groups[0]]:+.2f}" if groups else f"{topic['coherence']:.2f}",
            ", ".join(topic["words"]) or "(empty)",
            " | ".join(example["title"] for example in topic["examples"]),
        ]
        for topic in result["topics"]
    ]
    heading = f"{len(rows)} topics in {result['articles']:,} articles"
    columns = ["topic", "share", "liking" if groups else "coherence", "top words", "examples"]
    print_table(columns, rows, heading)
    if len(groups) > 1:
        key = [f"g{number}" for number in range(1, len(groups))]
        by_group = [
            [
                ", ".join(topic["words"][:3]),
                *(f"{topic['liking'][name]:+.2f}" for name in groups[1:]),
            ]
            for topic in result["topics"]
            if topic["words"]
        ]
        print_table(["topic", *key], by_group, "\nLiking by reader group")
        print_line(
            "\n".join(
                f"{short}: {one_line(name)}" for short, name in zip(key, groups[1:], strict=True)
            )
        )
    if groups:
        print_line(
            f"Liking: a text wholly on the topic against an average one, in {result['unit']}."
        )
