"""The DeepStack and CodeProject.AI API, which Frigate, Home Assistant and Blue Iris speak."""

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse

from lookonce_client.options import MAX_DETECTIONS, Query
from lookonce_client.results import Detection
from lookonce_models.labels import COCO_SPELLINGS
from lookonce_server.http.access import check_key
from lookonce_server.http.requests import Form, off_loop_if_large, parse_form, parse_query
from lookonce_server.service import Service

CONFIDENCE = 0.4
# Frigate raises on a 21st prediction.
MAX_FOR_FRIGATE = 20

router = APIRouter(prefix="/v1/vision", include_in_schema=False)


@router.api_route("/custom/list", methods=["GET", "POST"])
async def list_models(request: Request) -> JSONResponse:
    service = Service.of(request)
    async with service.body_of(request) as body:
        await _authorised_form(request, body)
    return JSONResponse({"success": True, "models": service.registry.names})


@router.post("/detection")
@router.post("/custom/{model}")
async def detect(request: Request) -> JSONResponse:
    service = Service.of(request)
    async with service.body_of(request) as body:
        form = await _authorised_form(request, body)
        query = _query(request, form)
        [result] = await service.detect(request, [form.image], query)
    return JSONResponse(
        {
            "success": True,
            "predictions": [_prediction(detection) for detection in result.detections],
            "count": len(result.detections),
            "inferenceMs": round(result.timing_ms.inference),
            "processMs": round(result.timing_ms.total),
        }
    )


async def _authorised_form(request: Request, body: bytes) -> Form:
    content_type = request.headers.get("content-type", "")
    form = await off_loop_if_large(parse_form, body, content_type) if body else Form()
    key = dict(form.fields).get("api_key", "")
    check_key(request, Service.of(request).settings, also=key.encode())
    return form


def _query(request: Request, form: Form) -> Query:
    fields = [
        ("confidence" if name == "min_confidence" else name, value)
        for name, value in (*form.fields, *request.query_params.multi_items())
    ]
    given = parse_query(Query, b"", [*fields, *request.path_params.items()])
    # Frigate sends its key, even an empty one, and no other field. Home Assistant sends more.
    is_frigate = [name for name, _ in form.fields] == ["api_key"]
    most = MAX_FOR_FRIGATE if is_frigate else MAX_DETECTIONS
    defaults = {"confidence": CONFIDENCE, "max_detections": most}
    return Query.parse(defaults | given.model_dump(exclude_unset=True))


def _prediction(detection: Detection) -> dict[str, object]:
    edges = zip(("x_min", "y_min", "x_max", "y_max"), detection.box.xyxy, strict=True)
    return {
        # These clients know COCO's names, and Frigate stops at the first that it does not.
        "label": COCO_SPELLINGS.get(detection.label, detection.label),
        "confidence": detection.confidence,
        **{name: round(edge) for name, edge in edges},
    }
