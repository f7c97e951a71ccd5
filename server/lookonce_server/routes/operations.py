"""What operators and their tools ask: models, health and metrics."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from lookonce_server.http.auth import check_key
from lookonce_server.http.schemas import Health, ModelList, Problem, ServedModel
from lookonce_server.service import Service

router = APIRouter()


@router.get(
    "/models", responses={401: {"model": Problem}}, openapi_extra={"security": [{}, {"apiKey": []}]}
)
async def models(request: Request) -> ModelList:
    """The card of each model being served."""
    service = Service.of(request)
    check_key(request, service.settings)
    pipelines = (batcher.pipeline for batcher in service.registry.batchers)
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


@router.get("/healthz", responses={503: {"model": Problem}})
@router.get("/readyz", responses={503: {"model": Problem}})
async def health(request: Request) -> Health:
    """Whether the server can answer.

    Nothing is answered until every model is warm, so both fail only if work fails or hangs.
    """
    Service.of(request).check_health()
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    return Response(Service.of(request).metrics.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
