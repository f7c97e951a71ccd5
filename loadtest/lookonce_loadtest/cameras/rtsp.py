"""Serve clips as live RTSP cameras on loopback, through MediaMTX."""

import json
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import count
from pathlib import Path

import av

from lookonce_loadtest.cameras.clips import RATE
from lookonce_loadtest.servers import free_port
from lookonce_models.errors import OptionError, UnavailableError

# The others would listen on every interface. As variables, those that a version lacks do no harm.
ONLY_RTSP = {f"MTX_{name}": "no" for name in ("RTMP", "HLS", "WEBRTC", "SRT", "MOQ")}


@contextmanager
def rtsp_server(**changes: object) -> Iterator[str]:
    """Run MediaMTX, with any changes to its settings, and give its URL."""
    if not (program := shutil.which("mediamtx")):
        raise OptionError("this needs mediamtx on the PATH; conda-forge has it")
    port = free_port()
    settings = {"rtspAddress": f"127.0.0.1:{port}", "rtspTransports": ["tcp"], "logLevel": "error"}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "mediamtx.yml")
        file.write_text(json.dumps(settings | {"paths": {"all_others": {}}} | changes))
        with subprocess.Popen(
            [program, file], cwd=folder, env=ONLY_RTSP, stdout=subprocess.DEVNULL
        ) as process:
            try:
                while not _accepts(port):
                    if process.poll() is not None:
                        raise UnavailableError("mediamtx did not start")
                    time.sleep(0.05)
                yield f"rtsp://127.0.0.1:{port}"
            finally:
                process.terminate()


class Feed:
    """Sends the frames of these `numbers`, which wrap round the clip, until it is closed."""

    def __init__(
        self, url: str, clip: Path, numbers: Iterable[int] | None = None, transport: str = "tcp"
    ) -> None:
        self._clip, self._output = (
            av.open(str(clip)),
            av.open(url, "w", "rtsp", {"rtsp_transport": transport}),
        )
        self._stream = self._output.add_stream_from_template(self._clip.streams.video[0])
        self._packets = [
            (bytes(each), each.is_keyframe) for each in self._clip.demux() if each.size
        ]
        self._output.start_encoding()
        self._numbers = numbers or count()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._send)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _send(self) -> None:
        began = time.monotonic()
        with self._clip, self._output:
            for sent, number in enumerate(self._numbers):
                if self._closed.wait(began + sent / RATE - time.monotonic()):
                    return
                data, is_keyframe = self._packets[number % len(self._packets)]
                packet = av.Packet(data)
                packet.stream, packet.is_keyframe = self._stream, is_keyframe
                packet.time_base, packet.pts, packet.dts = Fraction(1, RATE), sent, sent
                self._output.mux(packet)


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
