"""The Open Inference Protocol (KServe v2) with binary tensors, which Triton's clients speak."""

import json
import math
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Request, Response
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from lookonce_client.options import Query
from lookonce_client.results import Result
from lookonce_models.errors import ImageError, OptionError, explain
from lookonce_server.http.access import check_key
from lookonce_server.http.requests import from_base64, off_loop_if_large, parse_query
from lookonce_server.service import Service

LENGTH = struct.Struct("<I")
MAX_IMAGES = 32
INPUT = {"name": "image", "datatype": "BYTES", "shape": [-1]}
# Rows are padded to the image with most detections; `counts` says how many are real.
OUTPUTS = {
    "boxes": ("FP32", [-1, -1, 4]),
    "scores": ("FP32", [-1, -1]),
    "labels": ("BYTES", [-1, -1]),
    "class_ids": ("INT32", [-1, -1]),
    "counts": ("INT32", [-1]),
}
HEADER_LENGTH = "Inference-Header-Content-Length"
PROTOCOL_PARAMETERS = {"binary_data_output", "priority", "timeout", "content_type", "headers"}

router = APIRouter(prefix="/v2", include_in_schema=False)


class InputTensor(BaseModel):
    name: str
    datatype: Literal["BYTES"]
    shape: list[Annotated[int, Field(ge=-1, lt=2**63)]] = Field(max_length=2)
    data: list[bytes] | list[list[bytes]] | None = None


class Output(BaseModel):
    name: str
    parameters: dict[str, object] = {}


class Inference(BaseModel):
    id: str | None = None
    parameters: dict[str, object] = {}
    inputs: tuple[InputTensor]
    outputs: list[Output] = Field([], max_length=len(OUTPUTS))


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
        for name, (datatype, shape) in OUTPUTS.items()
    ]
    name = _served_name(request, model)
    return {
        "name": name,
        "platform": "lookonce",
        "inputs": [INPUT],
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
        inference, reads = await off_loop_if_large(read_request, body, length)
        given = inference.parameters
        options = {name: given[name] for name in given.keys() - PROTOCOL_PARAMETERS}
        Query.parse(options)  # Unlike a form, `parameters` holds nothing of its sender's own.
        fields = [*options.items(), *request.query_params.multi_items(), ("model", model)]
        results = await service.detect(request, reads, parse_query(Query, b"", fields))
    header, binary = write_reply(inference, results)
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


def read_request(body: bytes, header_length: str) -> tuple[Inference, list[Callable[[], bytes]]]:
    """The request, and for each of its images a function that returns the file."""
    if header_length and not (header_length.isdecimal() and len(header_length) < 12):
        raise ImageError("Inference-Header-Content-Length is not a length")
    end = int(header_length or 0) or len(body)
    try:
        inference = Inference.model_validate_json(body[:end])
    except ValidationError as error:
        raise ImageError(f"not an inference request of one BYTES input: {explain(error)}") from None
    for output in inference.outputs:
        if output.name not in OUTPUTS:
            raise OptionError(f"no output {output.name[:50]!r}; there is {', '.join(OUTPUTS)}")

    [tensor] = inference.inputs
    if not 0 < (count := math.prod(tensor.shape)) <= MAX_IMAGES:
        raise OptionError(f"expected 1 to {MAX_IMAGES} images; the shape holds {count}")
    reads: list[Callable[[], bytes]]
    if tensor.data is None:
        reads = [element.tobytes for element in _elements(memoryview(body)[end:])]
    else:
        rows = ([row] if isinstance(row, bytes) else row for row in tensor.data)
        reads = [partial(from_base64, text) for row in rows for text in row]
    if len(reads) != count:
        raise ImageError(f"the shape holds {count} images, but the data has {len(reads)}")
    return inference, reads


def _elements(data: memoryview) -> list[memoryview]:
    elements: list[memoryview] = []
    while data and len(elements) <= MAX_IMAGES:
        end = LENGTH.size + int.from_bytes(data[: LENGTH.size], "little")
        if end > len(data):
            raise ImageError("the binary data ends in the middle of an image")
        elements.append(data[LENGTH.size : end])
        data = data[end:]
    return elements


def write_reply(inference: Inference, results: Sequence[Result]) -> tuple[bytes, list[bytes]]:
    """The reply's JSON, and the binary tensors that follow it."""
    arrays, outputs, binary = _arrays(results), [], []
    all_binary = inference.parameters.get("binary_data_output")
    for wanted in inference.outputs or [Output(name=name) for name in OUTPUTS]:
        array, datatype = arrays[wanted.name], OUTPUTS[wanted.name][0]
        output = {"name": wanted.name, "datatype": datatype, "shape": array.shape}
        if wanted.parameters.get("binary_data", all_binary):
            binary.append(_pack(array) if datatype == "BYTES" else array.tobytes())
            outputs.append(output | {"parameters": {"binary_data_size": len(binary[-1])}})
        else:
            outputs.append(output | {"data": array.ravel().tolist()})
    reply = {"model_name": results[0].model, "outputs": outputs}
    echoed = {} if inference.id is None else {"id": inference.id}
    return json.dumps(reply | echoed).encode(), binary


def _arrays(results: Sequence[Result]) -> dict[str, NDArray[Any]]:
    counts = np.array([len(result.detections) for result in results], "<i4")
    shape = (len(results), int(counts.max()))
    boxes, scores = np.zeros((*shape, 4), "<f4"), np.zeros(shape, "<f4")
    labels, class_ids = np.full(shape, "", object), np.full(shape, -1, "<i4")
    for row, result in enumerate(results):
        for column, each in enumerate(result.detections):
            boxes[row, column], scores[row, column] = each.box.xyxy, each.confidence
            labels[row, column], class_ids[row, column] = each.label, each.class_id
    return dict(zip(OUTPUTS, (boxes, scores, labels, class_ids, counts), strict=True))


def _pack(labels: NDArray[Any]) -> bytes:
    return b"".join(LENGTH.pack(len(text)) + text for text in map(str.encode, labels.flat))
