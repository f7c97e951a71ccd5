import json
import subprocess
import sys

import httpx
import pytest

from lookonce_loadtest import servers
from tests.support import eventually, metric

FEW_LINES = """
from lookonce.cli import main
from lookonce_server.process import logs

logs.MAX_WAITING_LINES = 50
if __name__ == "__main__":
    main()
"""


def test_a_log_that_nobody_reads_stops_neither_requests_nor_sigterm(free_model, tmp_path):
    port = str(servers.free_port())
    (script := tmp_path / "few_lines.py").write_text(FEW_LINES)
    command = [sys.executable, script, "serve", "--model", free_model, "--port", port]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=30) as http,
    ):
        try:
            assert any(b"Serving on" in line for line in process.stderr)
            for _ in range(600):
                assert http.get("/models", headers={"X-Request-ID": "a" * 128}).is_success
            eventually(lambda: metric(http, "dropped_log_lines_total") > 100)
            process.terminate()
            assert process.wait(30) == 0
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("flags", "messages"),
    [
        ([], {"Workers", "Loaded", "Serving", "request"}),
        (["--no-access-log"], {"Workers", "Loaded", "Serving"}),
        (["--log-level", "warning"], set()),
    ],
)
def test_lines_can_be_silenced_and_none_is_lost_at_the_end(free_model, flags, messages):
    with servers.lookonce("--model", free_model, "--device", "cpu", *flags) as server:
        httpx.get(f"{server.url}/models")
        server.process.terminate()
        server.process.wait(60)
        lines = server.log.read_text().splitlines()
    assert {json.loads(line)["message"].split()[0] for line in lines} == messages
