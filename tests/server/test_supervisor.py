import os
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from lookonce_loadtest import servers
from lookonce_models import embedded
from lookonce_server.inference.registry import PROBE
from tests.support import eventually, metric, patched_command

# Runs the server with a backend that hangs on a white image, and with short waits.
HANGING = """
import threading
from lookonce.cli import main
from lookonce_models.backends.cpu import CpuBackend
from lookonce_server import service

def run(self, tensors, run=CpuBackend.run, **options):
    if tensors[0]["images"].min() == 255:
        threading.Event().wait()
    return run(self, tensors, **options)

CpuBackend.run, service.SECONDS_BEFORE_REPLACING = run, 0
if __name__ == "__main__":
    main()
"""
# `auto` might choose OpenVINO, which does not hang.
ON_PATCHED = ["serve", "--device", "cpu", "--model"]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def workers_of(server):
    pid = server.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [
        int(each) for each in children if "spawn_main" in Path(f"/proc/{each}/cmdline").read_text()
    ]


def wait_for_lines(server, text, count):
    eventually(lambda: server.log.read_text().count(text) >= count)


def test_a_worker_is_replaced_with_back_off_and_keeps_the_names(free_model, jpeg, tmp_path):
    path = Path(shutil.copy(free_model, tmp_path / "live.onnx"))
    with (
        servers.lookonce("--model", path, "--workers", 2) as server,
        httpx.Client(base_url=server.url, headers={"Connection": "close"}, timeout=60) as http,
    ):
        wait_for_lines(server, "Serving on", 2)
        for _ in range(30):
            http.post("/detect", content=jpeg)
        eventually(lambda: metric(http, "frames_total") == 30)

        path.unlink()
        os.kill(workers_of(server)[-1], signal.SIGKILL)
        wait_for_lines(server, "ended with status 1", 1)
        shutil.copy(embedded.INT8, path)
        wait_for_lines(server, "Serving on", 3)
        assert re.findall(r"status (-?\d+), in (\d+) s", server.log.read_text())[:2] == [
            ("-9", "1"),
            ("1", "2"),
        ]
        assert {metric(http, "frames_total") for _ in range(10)} == {30}
        assert {http.get("/v2/models/free").status_code for _ in range(30)} == {200}


@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGKILL], ids=lambda each: each.name)
def test_workers_end_with_their_supervisor(free_model, ending):
    def is_running(pid):
        try:
            return bool(Path(f"/proc/{pid}/cmdline").read_text())
        except OSError:
            return False

    with servers.lookonce("--model", free_model, "--workers", 2) as server:
        wait_for_lines(server, "Serving on", 2)
        first, second = workers_of(server)
        server.process.send_signal(ending)
        eventually(lambda: not is_running(first) and not is_running(second))
        with pytest.raises(httpx.ConnectError):
            httpx.get(server.url)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_worker_that_hangs_is_replaced(free_model, jpeg, tmp_path, workers):
    env = patched_command(tmp_path, HANGING)
    flags = [*ON_PATCHED, free_model, "--workers", workers, "--inference-timeout", 1]
    with servers.running("patched", *flags, ready="/readyz", env=env) as server:
        with pytest.raises(httpx.RemoteProtocolError):
            httpx.post(f"{server.url}/detect", content=PROBE, timeout=60)
        wait_for_lines(server, "Serving on", workers + 1)
        assert "because a batch has run for over 1 s" in server.log.read_text()
        assert httpx.post(f"{server.url}/detect", content=jpeg, timeout=60).is_success


@pytest.mark.parametrize(
    ("ending", "seconds_waited", "timeout"), [(signal.SIGINT, 0.5, 60), (signal.SIGTERM, None, 2)]
)
def test_a_hung_server_that_is_told_to_stop_ends_for_good(
    free_model, tmp_path, ending, seconds_waited, timeout
):
    env = patched_command(tmp_path, HANGING)
    flags = [*ON_PATCHED, free_model, "--inference-timeout", timeout]
    with (
        servers.running("patched", *flags, ready="/readyz", env=env) as server,
        httpx.Client(base_url=server.url) as http,
        ThreadPoolExecutor() as pool,
    ):
        request = pool.submit(
            httpx.post, f"{server.url}/detect", content=PROBE, timeout=seconds_waited
        )
        eventually(lambda: request.done() if seconds_waited else metric(http, "queue_depth"))
        server.process.send_signal(ending)
        server.process.wait(20)
        assert "Traceback" not in server.log.read_text()


KILLED_WHILE_LOADING = """
import os
from lookonce.cli import main
from lookonce_server.process import serve

serve.create_app = lambda *_: os.kill(os.getpid(), 9)
if __name__ == "__main__":
    main()
"""


def test_a_lone_worker_that_is_killed_while_it_loads_stops_the_server(tmp_path):
    (script := tmp_path / "killed.py").write_text(KILLED_WHILE_LOADING)
    command = [sys.executable, script, "serve", "--workers", "1", "--port", "0"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert ended.returncode == 1
    assert "ended by signal 9" in ended.stderr
