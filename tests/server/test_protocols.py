import base64

import httpx
import numpy as np
import pytest
import tritonclient.http as triton
from deepstack.core import DeepstackException, DeepstackObject
from tritonclient.utils import InferenceServerException

from tests.graphs import constant_model
from tests.support import encoded


def deepstack(url, **options):
    return DeepstackObject("127.0.0.1", httpx.URL(url).port, timeout=60, **options)


def test_deepstack_python(server, jpeg, expected):
    best, truth = deepstack(server.url).detect(jpeg)[0], expected.detections[0]
    edges = dict(zip(("x_min", "y_min", "x_max", "y_max"), map(round, truth.box.xyxy), strict=True))
    assert best == {"label": "motorcycle", "confidence": truth.confidence, **edges}
    assert len(deepstack(server.url, custom_model="free").detect(jpeg)) == 3
    assert deepstack(server.url, custom_model="free", min_confidence=0.95).detect(jpeg) == []


def test_deepstack_takes_the_key_in_its_form(rig, jpeg):
    server = rig(api_key="key")
    assert len(deepstack(server.url, api_key="key").detect(jpeg)) == 3
    with pytest.raises(DeepstackException, match="401"):
        deepstack(server.url).detect(jpeg)
    listing = server.http.post("/v1/vision/custom/list", data={"api_key": "key"})
    assert listing.json() == {"success": True, "models": ["free"]}


def test_what_frigate_and_blue_iris_rely_on(http, jpeg):
    def post(image, **fields):
        return http.post(
            "/v1/vision/detection", data={"api_key": ""} | fields, files={"image": image}
        )

    response = post(jpeg, min_confidence="0")
    scores = [each["confidence"] for each in response.json()["predictions"]]
    assert len(scores) > 20
    assert scores == sorted(scores, reverse=True)
    assert int(response.headers["content-length"]) == len(response.content)
    assert min(each["confidence"] for each in post(jpeg).json()["predictions"]) >= 0.4
    assert post(b"").json() == {"success": False, "error": "the image is empty"}


def test_a_crowd_is_whole_for_home_assistant_and_cut_to_20_for_frigate(rig, jpeg, tmp_path):
    crowd = np.zeros((1, 400, 6))
    crowd[0] = [(x, y, x + 2, y + 2, 0.9, 0) for x in range(0, 60, 3) for y in range(0, 60, 3)]
    metadata = {"names": "['person']", "end2end": "True"}
    server = rig(models=(str(constant_model(tmp_path / "crowd.onnx", crowd, metadata=metadata)),))
    square = encoded(np.zeros((64, 64), np.uint8))
    assert len(deepstack(server.url).detect(square)) == 400
    for fields, count in (({"api_key": ""}, 20), ({}, 400), ({"max_detections": "3"}, 3)):
        reply = server.http.post("/v1/vision/detection", data=fields, files={"image": square})
        assert len(reply.json()["predictions"]) == count


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.url.removeprefix("http://")) as opened:
        yield opened


def images(*files):
    return [
        triton.InferInput("image", [len(files)], "BYTES").set_data_from_numpy(
            np.array(files, object)
        )
    ]


def test_triton_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready()  # noqa: PT018
    assert (client.is_model_ready("default"), client.is_model_ready("none")) == (True, False)
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert client.get_model_metadata("free")["inputs"][0]["datatype"] == "BYTES"


@pytest.mark.parametrize("binary", [None, True, False])
def test_triton_infers_a_batch(client, jpeg, expected, binary):
    names = [] if binary is None else ["boxes", "scores", "labels", "counts"]
    outputs = [triton.InferRequestedOutput(name, binary_data=binary) for name in names]
    blank = base64.b64decode("R0lGODdhAQABAIAAAP///wAAACwAAAAAAQABAAACAkQBADs=")
    reply = client.infer("default", images(blank, jpeg), outputs=outputs or None, request_id="7")
    truth = expected.detections[0]
    assert reply.get_response()["id"] == "7"
    assert reply.as_numpy("counts").tolist() == [0, len(expected.detections)]
    assert reply.as_numpy("boxes")[1, 0].tolist() == pytest.approx(truth.box.xyxy)
    assert reply.as_numpy("scores")[:, 0].tolist() == pytest.approx([0, truth.confidence])
    assert reply.as_numpy("labels")[1, 0] in ("motorbike", b"motorbike")


def test_triton_parameters_empty_results_and_errors(client, jpeg):
    reply = client.infer("free", images(jpeg), parameters={"confidence": 0.95})
    assert reply.as_numpy("boxes").size == reply.as_numpy("labels").size == 0
    with pytest.raises(InferenceServerException, match="not a readable image"):
        client.infer("free", images(jpeg, b"nonsense"))
    with pytest.raises(InferenceServerException, match="no model 'none'"):
        client.infer("none", images(jpeg))


@pytest.mark.parametrize(
    ("shape", "status"), [([1], 200), ([2], 400), ([-1], 422), ([10**3000] * 2, 400)]
)
def test_open_inference_in_plain_json(http, jpeg, shape, status):
    tensor = {"name": "image", "datatype": "BYTES", "shape": shape}
    body = {"inputs": [tensor | {"data": [base64.b64encode(jpeg).decode()]}]}
    response = http.post("/v2/models/free/infer", json=body)
    assert response.status_code == status
    assert ("outputs" if status == 200 else "error") in response.json()
