"""What operators and their tools ask: models, health and metrics."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from lookonce_server.http.access import check_key, has_key
from lookonce_server.http.schemas import KEYED, Health, ModelList, ServedModel, problems
from lookonce_server.service import Service

PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"

router = APIRouter()


@router.get("/models", responses=problems(401, 404), openapi_extra=KEYED)
async def list_models(request: Request, model: str | None = None) -> ModelList:
    """The card of each model being served, or only of the one that `model` would choose."""
    service = Service.of(request)
    check_key(request, service.settings)
    registry = service.registry
    batchers = registry.batchers if model is None else [registry.find(model)]
    pipelines = (batcher.pipeline for batcher in batchers)
    return ModelList(
        models=[
            ServedModel(
                **dict(each.card),
                provider=each.backend.provider,
                cuda_graphs=each.backend.cuda_graphs,
                max_batch=each.backend.max_batch,
            )
            for each in pipelines
        ]
    )


@router.get("/healthz", name="get_health", responses=problems(503))
@router.get("/readyz", name="get_readiness", responses=problems(503))
async def health(request: Request, response: Response) -> Health:
    """Whether the server can answer.

    Nothing is answered until every model is warm, so both fail only if work fails or hangs.
    """
    service = Service.of(request)
    service.check_health()
    response.headers["X-Models-Revision"] = service.registry.revision
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(request: Request) -> Response:
    """Prometheus metrics. On a server with cameras and a key, most need the key."""
    service = Service.of(request)
    only_public = service.cameras.events.is_open and not has_key(request, service.settings)
    return Response(service.metrics.exposition(only_public=only_public), media_type=PROMETHEUS_TEXT)
