"""The Open Inference Protocol (KServe v2) over REST, which Triton's clients speak."""

from fastapi import APIRouter, Request, Response

from lookonce_client.options import Query
from lookonce_server.http.auth import check_key
from lookonce_server.http.bodies import off_loop_if_large
from lookonce_server.http.query import parse_query
from lookonce_server.routes import kserve_tensors
from lookonce_server.service import Service

HEADER_LENGTH = "Inference-Header-Content-Length"
PROTOCOL_PARAMETERS = {"binary_data_output", "priority", "timeout", "content_type", "headers"}

router = APIRouter(prefix="/v2", include_in_schema=False)


@router.get("")
async def server(request: Request) -> dict[str, object]:
    return {
        "name": "lookonce",
        "version": request.app.version,
        "extensions": ["binary_tensor_data"],
    }


@router.get("/health/live")
@router.get("/health/ready")
async def health(request: Request) -> dict[str, bool]:
    Service.of(request).check_health()
    return {"live": True, "ready": True}


@router.get("/models/{model}")
async def model_metadata(request: Request, model: str) -> dict[str, object]:
    outputs = [
        {"name": name, "datatype": datatype, "shape": shape}
        for name, (datatype, shape) in kserve_tensors.OUTPUTS.items()
    ]
    name = _served_name(request, model)
    return {
        "name": name,
        "platform": "lookonce",
        "inputs": [kserve_tensors.INPUT],
        "outputs": outputs,
    }


@router.get("/models/{model}/ready")
async def model_ready(request: Request, model: str) -> dict[str, object]:
    name = _served_name(request, model)
    Service.of(request).check_health()
    return {"name": name, "ready": True}


@router.post("/models/{model}/infer")
async def infer(request: Request) -> Response:
    service, model = Service.of(request), request.path_params["model"]
    check_key(request, service.settings)
    async with service.body_of(request) as body:
        length = request.headers.get(HEADER_LENGTH, "")
        inference, reads = await off_loop_if_large(kserve_tensors.read_request, body, length)
        given = inference.parameters
        options = {name: given[name] for name in given.keys() - PROTOCOL_PARAMETERS}
        Query.parse(options)  # Unlike a form, `parameters` holds nothing of its sender's own.
        fields = [*options.items(), *request.query_params.multi_items(), ("model", model)]
        results = await service.detect(request, reads, parse_query(Query, b"", fields))
    header, binary = kserve_tensors.write_reply(inference, results)
    if not binary:
        return Response(header, media_type="application/json")
    headers = {HEADER_LENGTH: str(len(header))}
    return Response(
        b"".join([header, *binary]), headers=headers, media_type="application/octet-stream"
    )


def _served_name(request: Request, model: str) -> str:
    service = Service.of(request)
    check_key(request, service.settings)
    return service.registry.find(model).pipeline.card.name
