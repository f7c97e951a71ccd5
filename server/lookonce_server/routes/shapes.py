"""Change a camera's zones and lines."""

from fastapi import APIRouter, Request
from pydantic import ValidationError

from lookonce_models.errors import ForbiddenError, OptionError, explain
from lookonce_server.http.access import check_key, may_configure
from lookonce_server.http.limiter import check_size
from lookonce_server.http.schemas import KEYED, Shapes, problems
from lookonce_server.service import Service

MAX_BYTES = 2**20
BODY = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Shapes"}}}}

router = APIRouter()


@router.put(
    "/cameras/{name}/shapes",
    responses=problems(401, 403, 404, 409, 413, 422),
    openapi_extra=KEYED | {"requestBody": BODY | {"required": True}},
)
async def put_shapes(request: Request, name: str) -> Shapes:
    """Replace a camera's zones and lines, in the configuration file and in the running server."""
    service = Service.of(request)
    check_key(request, service.settings)
    if not may_configure(request, service.settings):
        raise ForbiddenError(
            "without an API key, shapes can be changed only on loopback, with no proxy"
        )
    service.cameras.find(name)
    # FastAPI would read a body of any size, and before the key is checked.
    async with service.body_of(request) as body:
        check_size(len(body), MAX_BYTES)
        try:
            shapes = Shapes.model_validate_json(body)
        except ValidationError as error:
            raise OptionError(explain(error)) from None
    await service.configuration.save_shapes(name, shapes)
    return shapes
