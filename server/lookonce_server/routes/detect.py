"""POST /detect."""

from fastapi import APIRouter, Request, Response

from lookonce_client.options import Query
from lookonce_client.results import Result
from lookonce_server.http.access import check_key
from lookonce_server.http.requests import parse_query, unpack
from lookonce_server.http.schemas import KEYED, PROBLEMS, EncodedImage, problems
from lookonce_server.service import Service

FILE = {"type": "string", "format": "binary"}
FORM = {"type": "object", "properties": {"image": FILE}, "required": ["image"]}
JSON = EncodedImage.model_json_schema()
JSON_EXAMPLE = {"image": JSON["properties"]["image"]["examples"][0]}
# The route reads its own query and body, which FastAPI could neither bound nor keep off the loop.
REQUEST = {
    "parameters": [
        {"name": name, "in": "query", "description": schema.pop("description"), "schema": schema}
        for name, schema in Query.model_json_schema()["properties"].items()
    ],
    "requestBody": {
        "required": True,
        "content": {
            # Swagger UI carries a form that differs from its example over to the next type that is
            # chosen. So the form does not come first, and its example is empty.
            "application/octet-stream": {"schema": FILE},
            "multipart/form-data": {"schema": FORM, "example": {"image": ""}},
            "application/json": {"schema": JSON, "example": JSON_EXAMPLE},
        },
    },
    **KEYED,
}

router = APIRouter()


@router.post("/detect", response_model=Result, responses=problems(*PROBLEMS), openapi_extra=REQUEST)
async def detect(request: Request) -> Response:
    """Find the objects in one image, sent as the raw body, a multipart file or base64 JSON."""
    service = Service.of(request)
    check_key(request, service.settings)
    async with service.body_of(request) as body:
        upload = await unpack(body, request.headers.get("content-type", ""))
        query = parse_query(Query, request.scope["query_string"], upload.fields)
        [result] = await service.detect(request, [upload.read], query)
    return Response(result.model_dump_json(), media_type="application/json")
