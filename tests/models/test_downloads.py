import hashlib
import json
import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lookonce import Detector
from lookonce_models.errors import ModelError, OptionError, UnknownModelError
from lookonce_models.loading import downloads
from tests.graphs import constant_model
from tests.support import cli_process


class Files(SimpleHTTPRequestHandler):
    """Has the two headers that the Hugging Face hub adds."""

    def end_headers(self):
        self.send_header("ETag", '"1"')
        self.send_header("X-Repo-Commit", "a" * 40)
        super().end_headers()

    def log_message(self, *_):
        self.server.paths.append(self.path)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A web server, with a stand-in for YOLOX-nano that has the pinned hash."""
    model = constant_model(tmp_path / "yolox_nano.onnx", (1, 84, 85), metadata={})
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=tmp_path)) as server:
        server.paths, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        monkeypatch.setattr(downloads, "YOLOX_RELEASE", server.url)
        monkeypatch.setitem(
            downloads.SHA256_BY_NAME, "yolox-nano", hashlib.sha256(model.read_bytes()).hexdigest()
        )
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        yield server
        server.shutdown()


def test_a_known_name_is_fetched_once_and_needs_no_other_flag(site, rig):
    card = Detector("yolox-nano").card
    assert (card.name, card.head, card.labels[7]) == ("yolox-nano", "yolox", "truck")
    server = rig(models=("yolox-nano",))
    assert server.post(b"x", model="yolox-s").result().status_code == 404
    assert site.paths == ["/yolox_nano.onnx"]


@pytest.mark.parametrize("umask", [0o022, 0o007])
def test_a_download_and_its_folders_have_the_modes_that_the_umask_gives(site, umask):
    before = os.umask(umask)
    try:
        path = downloads.download("yolox-nano").path
    finally:
        os.umask(before)
    modes = [each.stat().st_mode & 0o777 for each in (path, *path.parents[:2])]
    assert modes == [0o666 & ~umask, 0o777 & ~umask, 0o777 & ~umask]


def test_a_wrong_file_is_never_kept_or_used(site, tmp_path):
    good = (tmp_path / "yolox_nano.onnx").read_bytes()
    (tmp_path / "yolox_nano.onnx").write_bytes(good[:-1])
    with pytest.raises(ModelError, match="SHA-256 differs"):
        Detector("yolox-nano")
    assert not list((tmp_path / "cache").rglob("*.onnx"))


def test_an_offline_user_is_told_what_to_put_where(site, tmp_path):
    cached = tmp_path / "cache/lookonce/models/yolox_nano.onnx"
    (tmp_path / "yolox_nano.onnx").rename(tmp_path / "by-hand")
    with pytest.raises(
        ModelError, match=f"Fetch {site.url}/yolox_nano.onnx .* save it as {cached}"
    ):
        Detector("yolox-nano")
    (tmp_path / "by-hand").rename(cached)
    assert Detector("yolox-nano").card.name == "yolox-nano"


def test_a_file_on_the_hub_is_fetched_once(site, tmp_path, photos):
    (folder := tmp_path / "me/shelf/resolve/v2/onnx").mkdir(parents=True)
    constant_model(folder / "model.onnx", (1, 6, 84))
    env = os.environ | {"HF_ENDPOINT": site.url, "HF_HOME": str(tmp_path / "hub")}
    detect = partial(cli_process, "detect", photos / "cat.jpg", "--json", "--model", env=env)
    assert json.loads(detect("hf:me/shelf/onnx/model.onnx@v2").stdout)["model"] == "shelf"
    [fetched] = (tmp_path / "hub").rglob("model.onnx")
    assert fetched.stat().st_mode == (folder / "model.onnx").stat().st_mode
    site.paths.clear()
    assert (detect("hf:me/shelf/onnx/model.onnx@v2").returncode, site.paths) == (0, [])
    assert (
        f"cannot download {site.url}/me/shelf/resolve/main/a.onnx"
        in detect("hf:me/shelf/a.onnx").stderr
    )


def test_errors_point_to_the_right_command(detector, jpeg):
    with pytest.raises(OptionError, match="lookonce serve --model yolox-nano"):
        detector.detect(jpeg, classes="truck")
    with pytest.raises(UnknownModelError, match="use `lookonce export`"):
        Detector("hf:facebook/detr-resnet-50")
