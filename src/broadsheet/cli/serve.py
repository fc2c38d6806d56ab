"""`serve`, `swap` and `backup`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from broadsheet.cli.arguments import ModelFolder, OwnModel
from broadsheet.cli.output import Json, emit_json, print_line
from broadsheet.errors import BroadsheetError
from broadsheet.extras import needing


def _setting(name: str, help: str, metavar: str | None = None) -> Any:
    variable = f"BROADSHEET_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", envvar=variable, help=help, metavar=metavar)


ApiKey = Annotated[str | None, _setting("api-key", "Better set in the environment.", "KEY")]


def serve(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", envvar="BROADSHEET_MODEL", help="A model's folder.")
    ],
    port: Annotated[int, _setting("port", "0 picks a free one.")] = 8000,
    host: Annotated[str, _setting("host", "Any but loopback needs an API key.")] = "127.0.0.1",
    store: Annotated[
        str | None, _setting("store", "postgresql://..., or a file: MODEL.db by default.", "URL")
    ] = None,
    workers: Annotated[int, _setting("workers", "Processes, each with the whole model.")] = 1,
    api_key: ApiKey = None,
    allow_origin: Annotated[
        list[str] | None, _setting("allow-origin", "A site that may show the snippet.", "ORIGIN")
    ] = None,
    public_rate: Annotated[int, _setting("public-rate", "Per minute, client and worker.")] = 120,
    clock: Annotated[str, _setting("clock", "`log` takes the newest event for now.")] = "wall",
    max_age: Annotated[
        str | None, _setting("max-age", "Such as 48h, or `none`. By default, learned from the log.")
    ] = None,
    feed: Annotated[
        list[str] | None, _setting("feed", "An RSS or Atom feed to take articles from.", "URL")
    ] = None,
    feed_interval: Annotated[float, _setting("feed-interval", "Seconds between polls.")] = 600,
    window: Annotated[int, _setting("window", "How many events a start replays.")] = 250_000,
    access_log: Annotated[bool, _setting("access-log", "Log every request.")] = False,
    own: OwnModel = None,
) -> None:
    """Serve live feeds over HTTP, with a console."""
    given = dict(locals())
    from broadsheet.serving.settings import Settings

    settings = Settings.of(**given)
    with needing("serve"):
        from broadsheet.serving import run

        run.serve(settings)


def swap(
    model: ModelFolder,
    url: Annotated[str, _setting("url", "The running server.")] = "http://127.0.0.1:8000",
    api_key: ApiKey = None,
    share: Annotated[
        float | None, typer.Option(help="Start an A/B test, with MODEL for this share of readers.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Even if it validates worse.")] = False,
    json: Json = False,
) -> None:
    """Give a running server a new model, with no pause. A broken or worse one is refused."""
    body = {"path": str(model.resolve()), "force": force}
    if share is None:
        serving = _post(f"{url.rstrip('/')}/v1/model", body, api_key)
    else:
        serving = _post(f"{url.rstrip('/')}/v1/experiment", body | {"share": share}, api_key)
    if json:
        emit_json(serving)
        return
    for arm, one in serving.items():
        if one:
            print_line(f"Arm {arm} serves {one['model']} from {one['path']}.")


def backup(
    store: Annotated[str, typer.Argument(metavar="STORE", help="A store's file or URL.")],
    out: Annotated[str, typer.Argument(metavar="OUT", help="A new file, or an empty database.")],
    json: Json = False,
) -> None:
    """Copy a store, even one in use. The copy is a store too: serve it, or copy it back."""

    with needing("serve"):
        from broadsheet.data.store.backup import back_up

        counts = back_up(store, out)
    if json:
        emit_json(counts)
    else:
        print_line(
            "Copied {articles:,} articles, {events:,} events and {feeds:,} feeds.".format(**counts)
        )


def _post(url: str, body: dict[str, Any], key: str | None) -> dict[str, Any]:
    import http.client
    import json
    from urllib.parse import urlsplit

    # http.client follows no redirect and uses no proxy, so the key goes to this server alone.
    kinds = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
    headers = {"Content-Type": "application/json"}
    headers |= {"Authorization": f"Bearer {key.strip()}"} if key else {}
    try:
        parts = urlsplit(url)
        connection = kinds[parts.scheme](parts.netloc, timeout=3600)
        connection.request("POST", parts.path, json.dumps(body), headers)
        response = connection.getresponse()
        answer: dict[str, Any] = json.load(response)
    except (OSError, ValueError, KeyError, http.client.HTTPException) as error:
        raise BroadsheetError(
            f"No Broadsheet server answers at {url} ({error}). Give its address with --url."
        ) from None
    if response.status != 200:
        raise BroadsheetError(str(answer.get("detail", answer)))
    return answer
