"""Run a server in a child process, for as long as a measurement takes."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from lookonce_models.errors import UnavailableError

# TensorRT takes minutes to build its engines.
SECONDS_TO_START = 900


@dataclass(frozen=True)
class Server:
    url: str
    process: subprocess.Popen[bytes]
    log: Path

    def signal_all(self, number: signal.Signals) -> None:
        """Signal the server and its workers, if any are left."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)


@contextmanager
def lookonce(*flags: object, env: Mapping[str, str] = {}) -> Iterator[Server]:
    """Its events stay out of the user's own store."""
    with tempfile.TemporaryDirectory() as folder:
        env = {"LOOKONCE_DATA_DIR": folder, **env}
        with running("lookonce", "serve", *flags, ready="/readyz", env=env) as server:
            yield server


@contextmanager
def running(
    module: str, *arguments: object, ready: str, env: Mapping[str, str] = {}
) -> Iterator[Server]:
    """Start `python -m module --port N` on loopback, and wait until `ready` answers 200."""
    port = free_port()
    command = [sys.executable, "-m", module, *map(str, arguments), "--port", str(port)]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            command, stdout=log, stderr=log, env={**os.environ, **env}, start_new_session=True
        )
        server = Server(f"http://127.0.0.1:{port}", process, Path(log.name))
        try:
            _wait_for(server, ready)
            yield server
        finally:
            server.signal_all(signal.SIGCONT)
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            server.signal_all(signal.SIGKILL)  # Some servers leave their workers behind.
            process.wait()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _wait_for(server: Server, path: str) -> None:
    deadline = time.monotonic() + SECONDS_TO_START
    with httpx.Client(trust_env=False) as client:
        while server.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if client.get(server.url + path).is_success:
                    return
            time.sleep(0.05)
    raise UnavailableError(f"the server did not start:\n{server.log.read_text()[-2000:]}")
