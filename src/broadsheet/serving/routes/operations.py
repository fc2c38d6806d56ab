"""Models, A/B tests, health and figures."""

from typing import Any

from fastapi import FastAPI
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.concurrency import run_in_threadpool
from starlette.responses import PlainTextResponse, Response

from broadsheet.data.clock import to_datetime
from broadsheet.serving.experiment import compare
from broadsheet.serving.live import LiveModel
from broadsheet.serving.problems import Refused
from broadsheet.serving.schemas import ExperimentRequest, SwapRequest
from broadsheet.serving.service import Service
from broadsheet.serving.telemetry import metrics_text
from broadsheet.serving.traffic import STEP_SECONDS


def add(app: FastAPI, service: Service) -> None:
    @app.get("/v1/model", tags=["models"])
    async def serving() -> dict[str, Any]:
        """The model in arm `a`, and the challenger in arm `b` while an A/B test runs."""
        _, a, b = service.lineup
        return {"a": a.describe(), "b": b and b.describe()}

    @app.post("/v1/model", tags=["models"])
    async def swap(body: SwapRequest) -> dict[str, Any]:
        """Swap a model in. If it is broken or clearly worse, the old one goes on."""
        await run_in_threadpool(service.deployer.swap, body.path, body.arm, body.force)
        return await serving()

    @app.post("/v1/experiment", tags=["models"])
    async def start_experiment(body: ExperimentRequest) -> dict[str, Any]:
        """Start an A/B test: give a share of readers a challenger."""
        start = service.deployer.start_experiment
        await run_in_threadpool(start, body.path, body.share, body.force)
        return await serving()

    @app.get("/v1/experiment", tags=["models"])
    async def experiment() -> dict[str, Any]:
        """The latest test: each arm's share of feeds that got a click, with 95% intervals."""
        plan = service.lineup.plan
        if (test := plan.experiment) is None:
            raise Refused(404, "No A/B test has been started.")
        result = await run_in_threadpool(
            lambda: compare(service.store.outcomes(test.id, test.after))
        )
        return test.model_dump(exclude={"after"}) | {"running": plan.b is not None} | result

    @app.delete("/v1/experiment", tags=["models"])
    async def stop_experiment() -> dict[str, Any]:
        """Stop the test, and serve arm `a` to all. Its result stays until the next one starts."""
        await run_in_threadpool(service.deployer.stop_experiment)
        return await serving()

    @app.get("/v1/topics", tags=["models"])
    async def topics() -> dict[str, Any]:
        """The model's topics, largest first. Empty for a model that has none."""
        return await run_in_threadpool(_topics, service.lineup.a)

    @app.get("/v1/status", tags=["operations"])
    async def status() -> dict[str, Any]:
        """Sizes, failures, and the last hour's traffic."""

        def sizes(model: LiveModel, _: object) -> dict[str, Any]:
            catalog = model.rec.catalog
            return {
                "articles": int(catalog.listed.sum()),
                "readers": len(model.rec.readers),
                "now": to_datetime(service.now(model)),
            }

        return {
            **await service.read(None, sizes),
            "models": await serving(),
            "tested": service.lineup.plan.experiment is not None,
            "problems": service.health.problems,
            "step_seconds": STEP_SECONDS,
            "traffic": service.traffic.series(),
        }

    @app.get("/healthz", tags=["operations"], openapi_extra={"security": []})
    async def health() -> dict[str, Any]:
        """200 as long as feeds can be served. `failing` names what does not work meanwhile."""
        failing = list(service.health.problems)
        return {"status": "degraded" if failing else "ok", "failing": failing}

    @app.get("/metrics", tags=["operations"], response_class=PlainTextResponse)
    def metrics() -> Response:
        """For Prometheus."""
        return Response(metrics_text(), media_type=CONTENT_TYPE_LATEST)


def _topics(model: LiveModel) -> dict[str, Any]:
    from broadsheet.evaluation.topic_report import model_topics

    return {"topics": model_topics(model.rec)["topics"]}
