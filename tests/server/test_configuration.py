import httpx
import pytest
from fastapi import Depends, HTTPException
from fastapi.testclient import TestClient

from lookonce_loadtest import servers
from lookonce_models.errors import OptionError
from lookonce_server.app import create_app
from lookonce_server.process.configuration import read_settings
from lookonce_server.routes import detect
from lookonce_server.settings import Settings
from tests.graphs import constant_model


@pytest.fixture
def read(tmp_path):
    def read(text, **flags):
        (tmp_path / "a.yaml").write_text(text)
        return read_settings(flags, tmp_path / "a.yaml")

    return read


def test_a_flag_outranks_a_variable_and_a_variable_the_file(read, monkeypatch):
    monkeypatch.setenv("LOOKONCE_MAX_QUEUE", "2")
    monkeypatch.setenv("LOOKONCE_MAX_BATCH", "2")
    monkeypatch.setenv("LOOKONCE_PORT", "")
    monkeypatch.setenv("LOOKONCE_LABELS", "my names.txt")
    monkeypatch.setenv("LOOKONCE_ALLOW_ORIGIN", "https://a.example/ https://b.example")
    text = "port: 1\nmax-queue: 1\nmax_batch: 1\nallow-origin: x\nmodel: my file.onnx\nsize:\n"
    settings = read(text, max_batch="3")
    assert (settings.port, settings.max_queue, settings.max_batch, settings.size) == (1, 2, 3, None)
    assert settings.labels == "my names.txt"
    assert settings.allowed_origins == ("https://a.example", "https://b.example")
    assert [each.source for each in settings.models] == ["my file.onnx"]


def test_a_variable_in_the_file_is_only_ever_text(read, monkeypatch):
    monkeypatch.setenv("SECRET", "0: [#")
    assert read("api_key: 0${SECRET}$${SECRET}").api_key == "00: [#${SECRET}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("port: 1\nmax_que: 1", "a.yaml:2: max_que: no such key; did you mean max_queue"),
        ("models:\n- default\n- source: x\n  sise: 1", "a.yaml:4: sise: no such key"),
        ("models:\n- default\n- name: x", "a.yaml:3: models: it needs a source"),
        ("\nport: high", "a.yaml:2: port: Input should be a valid integer"),
        ("model: a\nmodels: [b]", "a.yaml:2: models: the key is given twice"),
        ("api_key: ${UNSET_ANYWHERE}", "a.yaml:1: api_key: the variable UNSET_ANYWHERE is not set"),
        ("api_key: ${HOME:-x}", "a.yaml:1: api_key: expected .*NAME"),
        ("api_key: $API_KEY", "a.yaml:1: api_key: a variable is written .*with braces"),
        ("api_key: $(API_KEY)", "a.yaml:1: api_key: the API key is a variable's name"),
        ("api_key: !secret key", "a.yaml:1: api_key: tags are not read"),
        ("gpu: 1", "a.yaml:1: gpu: no such key"),
        ("api_key:", "a.yaml:1: api_key: the API key is empty"),
        ("port: 1\napi_key: s3cret: x", "a.yaml:2: mapping values are not allowed here$"),
        ("- a", "expected keys and values"),
    ],
)
def test_an_error_names_its_line(read, text, cause):
    with pytest.raises(OptionError, match=cause):
        read(text)


def test_an_error_names_its_flag_or_variable(monkeypatch):
    with pytest.raises(OptionError, match=r"^--max-queue: Input should be greater than 0"):
        read_settings({"max_queue": "0"})
    monkeypatch.setenv("LOOKONCE_API_KEY", "")
    with pytest.raises(OptionError, match=r"^LOOKONCE_API_KEY: the API key is empty"):
        read_settings({})


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("LOOKONCE_APIKEY", "API_KEY"),
        ("LOOKONCE_KEY", "API_KEY"),
        ("LOOKONCE_API_TOKEN", "API_KEY"),
        ("LOOKONCE_API_KEY_FILE", "API_KEY"),
        ("LOOKONCE_API_KYE", "API_KEY"),
        ("LOOK_ONCE_API_KEY", "API_KEY"),
        ("LOOKONE_API_KEY", "API_KEY"),
        ("LOOKONCE_MAX_QUE", "MAX_QUEUE"),
    ],
)
def test_a_misspelt_variable_stops_start_up_unless_the_file_reads_it(
    read, monkeypatch, name, meant
):
    monkeypatch.setenv(name, "k")
    with pytest.raises(OptionError, match=f"^{name}: no such .* did you mean LOOKONCE_{meant}"):
        read_settings({})
    assert read(f"api_key: ${{{name}}}").api_key == "k"


def test_other_variables_with_our_prefix_are_left_alone(monkeypatch):
    for name in ("SERVICE_HOST", "SERVICE_PORT", "PORT_8000_TCP", "GPU_PORT", "FONT", "DOOR_KEY"):
        monkeypatch.setenv(f"LOOKONCE_{name}", "x")
    assert read_settings({}) == Settings()


def test_a_blank_list_in_a_variable_leaves_the_files(read, monkeypatch):
    monkeypatch.setenv("LOOKONCE_ALLOW_HOST", " ")
    assert read("allow_host: a.example").allowed_hosts == ("a.example",)


def test_each_model_has_its_own_settings(tmp_path):
    nameless = constant_model(tmp_path / "x.onnx", (1, 6, 84), metadata={})
    (tmp_path / "a.yaml").write_text(f"""
models:
  - {{source: default, name: tiny, size: 128}}
  - default
  - {{source: {nameless}, name: cups, labels: [cup, jug]}}
  - {{source: {nameless}, name: pets, labels: [cat, dog]}}
""")
    with servers.lookonce("--config", tmp_path / "a.yaml", "--size", 256) as server:
        cards = httpx.get(f"{server.url}/models").json()["models"]
        assert httpx.get(f"{server.url}/v2/models/default").json()["name"] == "yolov1-mobilenetv4"
    assert [(each["name"], each["width"], each["labels"][0]) for each in cards] == [
        ("tiny", 128, "aeroplane"),
        ("yolov1-mobilenetv4", 256, "aeroplane"),
        ("cups", 64, "cup"),
        ("pets", 64, "cat"),
    ]


def test_a_setting_for_one_model_must_fit_it(free_model, tmp_path):
    digits = constant_model(tmp_path / "x.onnx", (1, 6, 84), metadata={"names": "['0', '1']"})
    for settings, cause in [
        ({"models": ["default", {"source": str(free_model), "size": 256}]}, "only runs at"),
        ({"models": [str(free_model)], "size": 256}, "only runs at"),
        ({"models": [str(digits)], "labels": "coco"}, "has 2 classes; got 80 labels"),
    ]:
        with pytest.raises(OptionError, match=cause):
            create_app(Settings(**settings))


def test_a_post_obeys_fastapis_dependencies(free_model, jpeg, monkeypatch):
    def deny():
        raise HTTPException(403)

    monkeypatch.setattr(detect, "router", router := type(detect.router)())
    router.post("/detect", dependencies=[Depends(deny)])(detect.detect)
    app = create_app(Settings(models=[str(free_model)], allowed_hosts=["testserver"]))
    assert TestClient(app).post("/detect", content=jpeg).status_code == 403
