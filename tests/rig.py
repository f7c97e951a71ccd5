"""A real server on a thread, whose backend stalls or fails on demand."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import uvicorn
from websockets.sync.client import connect

from lookonce_server.app import create_app
from lookonce_server.process.serve import configure
from lookonce_server.settings import Settings
from tests.support import eventually, metric


class Rig:
    def __init__(self, **options):
        settings = Settings(**{"cores": 1, "port": 0} | options)
        app = create_app(settings)
        self.service = app.state.service
        self.gate, self.failing, self.batches = threading.Event(), False, []
        self.gate.set()
        self.batcher = app.state.service.registry.batchers[0]
        self._run = self.batcher.pipeline.backend.run
        self.batcher.pipeline.backend.run = self._gated_run

        listener = socket.create_server(("127.0.0.1", settings.port))
        self.address = listener.getsockname()
        self.url = f"http://127.0.0.1:{self.address[1]}"
        self.http = httpx.Client(base_url=self.url, timeout=60)
        self.server = uvicorn.Server(configure(app, settings))
        self._thread = threading.Thread(target=self.server.run, args=([listener],))
        self._thread.start()
        self._posters = ThreadPoolExecutor(16)
        eventually(lambda: self.server.started)

    def _gated_run(self, tensors, **options):
        self.batches.append(len(tensors))
        self.gate.wait(60)
        if self.failing:
            raise RuntimeError("broken on purpose")
        return self._run(tensors, **options)

    def post(self, content, **params):
        """Returns a future."""
        return self._posters.submit(self.http.post, "/detect", content=content, params=params)

    def occupy(self, image):
        """Shut the gate, and leave one request inside the backend."""
        self.gate.clear()
        before, pending = len(self.batches), self.post(image)
        eventually(lambda: len(self.batches) > before)
        return pending

    def wait_for_depth(self, depth):
        eventually(lambda: metric(self.http, "queue_depth") == depth)

    def stream(self, query="", **options):
        return connect(f"{self.url.replace('http', 'ws')}/stream{query}", **options)

    def stop(self):
        self.gate.set()
        self.server.should_exit = True
        self._thread.join()
        self.http.close()
