"""`demo`: the main job on simulated data, with nothing to download."""

from pathlib import Path
from typing import Annotated

import typer

from broadsheet.cli.feeds import print_feed
from broadsheet.cli.output import Json, emit_json, print_line
from broadsheet.cli.scoring import print_result
from broadsheet.progress import note


def demo(
    out: Annotated[Path | None, typer.Option(metavar="MODEL", help="Keep the model here.")] = None,
    json: Json = False,
) -> None:
    """Simulate a log, train, evaluate beside `popular`, and show one reader's feed."""
    import broadsheet as bs
    from broadsheet.recommender.storage import check_target

    if out:
        check_target(out)
    note("Simulating a week of a news site, and training on all but its newest fifth.")
    earlier, later = bs.simulate(users=400, items=800, impressions=8000).log().split(0.2)
    rec = bs.train(earlier, encoder="words")
    result = bs.evaluate(rec, later)
    rec.update(later)
    user = max(rec.readers.ids.names[:50], key=lambda name: min(len(rec.history(name)), 12))
    read = [
        rec.catalog.articles[row].headline for row in rec.answers.item_rows(rec.history(user)[-5:])
    ]
    feed = rec.recommend(user=user, k=10)
    if out:
        rec.save(out)
    if json:
        emit_json({"simulated": True, "evaluation": result, "user": user, "feed": feed.to_dicts()})
        return
    print_result(result, "On the newest fifth (simulated)")
    print_line(f"\nThe simulated reader {user} last read:\n  " + "\n  ".join(read))
    print_line("\nTheir feed:")
    print_feed(feed)
