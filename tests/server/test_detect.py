import base64
import json

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from lookonce import Result
from tests.support import assert_same_object, encoded, exif, metric, stored_as


def detections(response):
    assert response.status_code == 200, response.text
    return Result.model_validate_json(response.content).detections


def test_the_reply_has_the_documented_shape(http, jpeg):
    reply = http.post("/detect", content=jpeg).json()
    assert list(reply) == ["model", "image", "detections", "batch_size", "timing_ms"]
    assert (reply["model"], reply["batch_size"]) == ("yolov1-mobilenetv4", 1)
    assert reply["image"] == {"width": 741, "height": 500}
    assert list(reply["detections"][0]) == ["label", "class_id", "confidence", "box"]
    assert list(reply["detections"][0]["box"]) == ["x1", "y1", "x2", "y2"]
    *stages, total = reply["timing_ms"].values()
    assert list(reply["timing_ms"]) == ["decode", "queue", "inference", "postprocess", "total"]
    assert sum(stages) == pytest.approx(total, abs=0.05)


@pytest.mark.parametrize(
    "kind",
    ["image/png", "application/json", "application/x-www-form-urlencoded", "multipart/form-data"],
)
def test_a_raw_body_whatever_its_content_type(http, jpeg, expected, kind):
    response = http.post("/detect", content=jpeg, headers={"Content-Type": kind})
    assert detections(response) == expected.detections


@pytest.mark.parametrize(("field", "name"), [("image", "a.jpg"), ("x", "é.jpg"), ("image", None)])
def test_a_multipart_file(http, jpeg, expected, field, name):
    response = http.post("/detect", files={field: (name, jpeg)}, data={"note": "hello"})
    assert detections(response) == expected.detections


@pytest.mark.parametrize(
    "encode",
    [
        base64.b64encode,
        base64.encodebytes,
        lambda data: base64.urlsafe_b64encode(data).rstrip(b"="),
        lambda data: b"data:image/jpeg;base64," + base64.b64encode(data),
    ],
)
def test_base64_in_json(http, jpeg, expected, encode):
    assert (
        detections(http.post("/detect", json={"image": encode(jpeg).decode()}))
        == expected.detections
    )


def test_a_chunked_body(http, jpeg, expected):
    assert (
        detections(http.post("/detect", content=iter([jpeg[:9], jpeg[9:]]))) == expected.detections
    )


def test_boxes_are_in_the_upright_image(http, motorcycle, expected):
    response = http.post("/detect", content=encoded(stored_as(motorcycle, 6), exif=exif(6)))
    result = Result.model_validate_json(response.content)
    assert result.image == expected.image
    assert_same_object(result, expected)


@pytest.mark.parametrize(
    ("query", "labels"),
    [
        ("", {"dog", "bicycle", "car"}),
        ("confidence=0.95", set()),
        ("classes=dog,car", {"dog", "car"}),
        ("classes=dog&classes=1", {"dog", "bicycle"}),
        ("max_detections=1", {"car"}),
    ],
)
def test_the_query(http, jpeg, query, labels):
    found = detections(http.post(f"/detect?model=free&{query}", content=jpeg))
    assert {each.label for each in found} == labels


@pytest.mark.parametrize(
    ("options", "labels"),
    [({"confidence": 0.95}, set()), ({"classes": ["dog", "car"]}, {"dog", "car"})],
)
def test_options_in_a_form_or_in_json_apply(http, jpeg, options, labels):
    options, image = options | {"model": "free"}, {"image": base64.b64encode(jpeg).decode()}
    for body in (
        {"files": {"image": jpeg, "left_blank": b""}, "data": options | {"id": "7", "iou": ""}},
        {"json": image | options | {"camera_model": "A", "mode": "High", "event_score": 1}},
        {"files": {"image": jpeg}, "data": {"options": json.dumps(options)}},
        {"json": image | options | {"iou": 0.5}, "params": {"iou": "0.50"}},
        {"json": image | {"options": options}},
    ):
        assert {each.label for each in detections(http.post("/detect", **body))} == labels


@pytest.mark.parametrize(
    ("query", "body", "status", "cause"),
    [
        ("", {"content": b""}, 400, "empty"),
        ("", {"content": b"hello"}, 400, "not a readable image"),
        ("", {"content": b"{"}, 400, "Invalid JSON"),
        ("", {"json": {"picture": ""}}, 400, "image: Field required"),
        ("", {"json": {"image": "http://127.0.0.1/a.jpg"}}, 400, "not base64"),
        ("", {"json": {"image": "***"}}, 400, "not base64"),
        ("", {"files": {"note": (None, "x")}}, 400, "no file"),
        ("", {"files": {"a": b"1", "b": b"2"}}, 400, "2 files"),
        (
            "",
            {"content": b"--x", "headers": {"Content-Type": "multipart/form-data"}},
            400,
            "boundary",
        ),
        ("", {"files": [("image", (None, b"1")), ("image", (None, b"2"))]}, 400, "2 files"),
        ("", {"files": {"a": b"1", "file": (None, b"2")}}, 400, "2 files"),
        ("", {"files": {"a": b"1", "b": (None, b"\xff\xd8")}}, 400, "2 files"),
        ("conf=0.9", {}, 422, "did you mean confidence?"),
        ("iou_threshold=0.9", {}, 422, "did you mean iou?"),
        ("", {"json": {"image": "", "scoreThreshold": 1}}, 422, "did you mean confidence?"),
        ("", {"json": {"image": "", "top_k": 1}}, 422, "did you mean max_detections?"),
        ("max_det=1", {}, 422, "did you mean max_detections?"),
        ("Clases=dog", {}, 422, "did you mean classes?"),
        ("track=true", {}, 422, "no option 'track'; there is confidence, iou"),
        ("", {"json": {"image": "", "min_confidence": 1}}, 422, "did you mean confidence?"),
        ("", {"files": {"a": b"1"}, "data": {"conf": "1"}}, 422, "did you mean confidence?"),
        ("iou=0.1", {"json": {"image": "", "iou": 0.2}}, 422, "iou is given twice"),
        ("confidence=2", {}, 422, "confidence"),
        ("iou=nan", {}, 422, "iou"),
        ("max_detections=0", {}, 422, "max_detections"),
        ("classes=yeti", {}, 422, "no class 'yeti'"),
        pytest.param("classes=" + "0," * 1001, {}, 422, "2000 characters", id="many classes"),
        ("model=/etc/passwd", {}, 404, "there is yolov1-mobilenetv4, free"),
    ],
)
def test_bad_requests_name_their_cause(http, query, body, status, cause):
    response = http.post(f"/detect?{query}", **body)
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_models_and_health(http):
    first, second = http.get("/models").json()["models"]
    assert (first["precision"], first["grid"], first["trained"]) == ("int8", 7, True)
    assert (second["name"], second["provider"]) == ("free", "CPUExecutionProvider")
    for path in ("/healthz", "/readyz", "/docs", "/"):
        assert http.get(path).status_code == 200


def test_metrics(rig, jpeg):
    http = rig().http
    for body in (jpeg, jpeg, b""):
        http.post("/detect", content=body)
    http.get("/some/path/of/a/client")
    assert metric(http, "requests_total", route="/detect", status="200") == 2
    assert metric(http, "requests_total", route="/detect", status="400") == 1
    assert metric(http, "requests_total", route="other", status="404") == 1
    assert metric(http, "frames_total", model="free") == 2
    assert metric(http, "detections_total", label="dog") == 2
    assert metric(http, "stage_seconds_count", stage="inference") == 2
    assert metric(http, "batch_size_sum") == 2
    assert metric(http, "model_info", model="free", provider="CPUExecutionProvider") == 1
    lines = http.get("/metrics").text.splitlines()
    assert all(line.startswith(("#", "lookonce_")) for line in lines)


def test_generated_requests_get_only_documented_replies(rig):
    schema = schemathesis.openapi.from_url(f"{rig().url}/openapi.json")
    conformance = [
        not_a_server_error,
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
    ]
    statuses = set()
    for mode in schemathesis.GenerationMode:

        @given(schema["/detect"]["POST"].as_strategy(generation_mode=mode))
        @settings(max_examples=40, suppress_health_check=list(HealthCheck))
        def send(case):
            statuses.add(case.call_and_validate(checks=conformance).status_code)

        send()
    assert {400, 422} <= statuses
