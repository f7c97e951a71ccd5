import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from websockets import ConnectionClosed
from websockets.sync.client import connect

from lookonce_loadtest import servers
from lookonce_models import embedded
from lookonce_server.process import workers
from lookonce_server.process.workers import Trial
from lookonce_server.settings import Settings
from tests.support import cli_process, eventually, lacking, program


def test_sigterm_finishes_accepted_requests_and_closes_streams(free_model, jpeg):
    with (
        servers.lookonce("--model", free_model) as server,
        connect(server.url.replace("http", "ws") + "/stream") as stream,
        socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)) as request,
    ):
        head = b"POST /detect HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
        request.sendall(head % len(jpeg))
        assert request.recv(99).startswith(b"HTTP/1.1 100")
        server.process.terminate()
        with pytest.raises(ConnectionClosed, match="1012"):
            stream.recv(60)
        request.sendall(jpeg)
        assert b'"label":"dog"' in request.makefile("rb").read()
        server.process.wait(60)
        assert "Traceback" not in server.log.read_text()


# Every Python process runs this first. It stops for ever where it would import one module.
STUCK = """
import os, sys, threading

def stop_at(event, arguments):
    if event == "import" and arguments[0] == os.environ["STUCK_AT"]:
        if (os.getpid() == 1) == (os.environ["STUCK_IN"] == "parent"):
            print("stuck", flush=True)
            threading.Event().wait()

sys.addaudithook(stop_at)
"""


@pytest.mark.parametrize(
    ("process", "module", "flags"),
    [
        ("parent", "typer", []),
        ("parent", "pooch", ["--model", "yolox-nano"]),
        ("child", "onnxruntime", ["--model", embedded.INT8, "--workers", "2"]),
        ("child", "onnxruntime", []),
    ],
    ids=["importing", "downloading", "trying a model", "loading a worker"],
)
def test_process_1_obeys_sigterm_while_it_starts(tmp_path, process, module, flags):
    as_process_1 = [program("unshare"), "--map-root-user", "--pid", "--kill-child"]
    if subprocess.run([*as_process_1, "true"]).returncode:
        lacking("user namespaces")
    (tmp_path / "sitecustomize.py").write_text(STUCK)
    env = os.environ | {"STUCK_IN": process, "STUCK_AT": module, "CUDA_VISIBLE_DEVICES": ""}
    env["PYTHONPATH"] = os.pathsep.join([str(tmp_path), *sys.path])
    command = [*as_process_1, sys.executable, "-m", "lookonce", "serve", "--port", "0", *flags]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as outer:
        try:
            assert outer.stdout.readline() == b"stuck\n"
            server = Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text()
            os.kill(int(server), signal.SIGTERM)
            assert outer.wait(20) in (0, 128 + signal.SIGTERM)
        finally:
            outer.kill()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--device", "cuda"], "CUDA is unavailable"),
        (["--api-key", ""], "the API key is empty"),
        (["--model", __file__], "cannot load"),
        (["--model", __file__, "--workers", 2], "cannot load"),
    ],
)
def test_a_server_that_cannot_work_exits_with_the_cause(flags, cause):
    run = cli_process("serve", "--port", 0, *flags, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert run.returncode == 1
    assert cause in run.stderr
    assert "Traceback" not in run.stderr


def test_a_replaced_model_is_picked_up_and_a_bad_one_is_not(
    rig, free_model, jpeg, tmp_path, caplog
):
    path = Path(shutil.copy(free_model, tmp_path / "live.onnx"))
    server = rig(models=(str(path),))

    def best():
        return server.post(jpeg, model="free").result().json()["detections"][0]["label"]

    path.write_bytes(free_model.read_bytes().replace(b"aeroplane", b"aer\xffplane"))
    eventually(lambda: best() == "car" and "Keeping the old model" in caplog.text)
    under_way = server.occupy(jpeg)
    shutil.copy(embedded.INT8, path)
    eventually(lambda: server.http.get("/models").json()["models"][0]["trained"])
    assert best() == "motorbike"
    server.gate.set()
    assert under_way.result().status_code == 200


def test_models_whose_cards_share_a_name_go_by_their_files(rig, free_model, tmp_path, jpeg):
    server = rig(models=tuple(shutil.copy(free_model, f"{tmp_path}/{name}.onnx") for name in "ab"))
    names = [server.post(jpeg, model=name).result().json()["model"] for name in ("", "a", "b")]
    assert names == ["a", "a", "b"]


@pytest.mark.parametrize(
    ("given", "rooms", "shares"),
    [
        ({"cores": 2}, [], [(2, 0)]),
        ({"cores": 20}, [], [(7, 0), (7, 0), (6, 0)]),
        ({"cores": 18}, [50], [(3, 0)] * 6),
        ({"cores": 18}, [2], [(9, 0)] * 2),
        ({"cores": 9}, [5, 1], [(3, 0), (3, 0), (3, 1)]),
        ({"cores": 3, "workers": 3}, [1, 1], [(1, 0), (1, 1), (1, 0)]),
    ],
)
def test_workers_fill_the_machine(given, rooms, shares):
    trials = [Trial(gpu, (), room) for gpu, room in enumerate(rooms)]
    assert [(each.cores, each.gpu) for each in workers.divide(Settings(**given), trials)] == shares
