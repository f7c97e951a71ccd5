"""POST /detect."""

from typing import Any

from fastapi import APIRouter, Request, Response

from lookonce_models.api.queries import Query
from lookonce_models.api.results import Result
from lookonce_server.http.auth import check_key
from lookonce_server.http.bodies import unpack
from lookonce_server.http.query import parse_query
from lookonce_server.http.schemas import EncodedImage, Problem
from lookonce_server.service import Service

FILE = {"type": "string", "format": "binary"}
FORM = {"type": "object", "properties": {"image": FILE}, "required": ["image"]}
# The route reads its own query and body, which FastAPI could neither bound nor keep off the loop.
REQUEST = {
    "parameters": [
        {"name": name, "in": "query", "description": schema.pop("description"), "schema": schema}
        for name, schema in Query.model_json_schema()["properties"].items()
    ],
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {"schema": FORM},
            "application/octet-stream": {"schema": FILE},
            "application/json": {"schema": EncodedImage.model_json_schema()},
        },
    },
    "security": [{}, {"apiKey": []}],
}
PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": description}
    for status, description in {
        400: "The body holds no readable image.",
        401: "The API key is missing or wrong.",
        403: "The request came from another site's page, or to an unknown host name.",
        404: "No model has that name.",
        408: "The body took too long to arrive.",
        413: "The image has too many bytes or pixels.",
        422: "An option is unknown or out of range.",
        500: "The model returned something that is no answer.",
        503: "The queue is full, or the backend failed. Retry-After says when to try again.",
    }.items()
}

router = APIRouter()


@router.post("/detect", response_model=Result, responses=PROBLEMS, openapi_extra=REQUEST)
async def detect(request: Request) -> Response:
    """Find the objects in one image, sent as the raw body, a multipart file or base64 JSON."""
    service = Service.of(request)
    check_key(request, service.settings)
    async with service.body_of(request) as body:
        upload = await unpack(body, request.headers.get("content-type", ""))
        query = parse_query(Query, request.scope["query_string"], upload.fields)
        [result] = await service.detect(request, [upload.read], query)
    return Response(result.model_dump_json(), media_type="application/json")
