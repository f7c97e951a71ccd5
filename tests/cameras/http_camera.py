"""A camera with a web server, which also takes webhooks."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count


class HttpCamera:
    """Serves streams and snapshots, good and bad. Clear `running` to stall it."""

    def __init__(self, jpeg):
        self.jpeg, self.running = jpeg, threading.Event()
        self.running.set()
        self.polls = count()
        # The bodies that were POSTed, and the statuses to answer the next ones with.
        self.posted, self.statuses = [], []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.camera = self
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}"
        threading.Thread(target=self._server.serve_forever, args=[0.05]).start()

    def close(self):
        self.running.set()
        self._server.shutdown()
        self._server.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        camera, route = self.server.camera, self.path.split("?")[0].split("/")[1]
        with suppress(OSError):
            camera.running.wait()
            if route == "mjpeg":
                self._stream(camera)
            elif route == "digest" and "Digest" not in self.headers.get("Authorization", ""):
                self._reply(401, {"WWW-Authenticate": 'Digest realm="a", nonce="b", qop="auth"'})
            elif route == "flaky" and next(camera.polls) % 3 == 2:
                self._reply(503, {})
            elif route in ("snapshot", "digest", "flaky"):
                self._reply(200, {"Content-Type": "application/octet-stream"}, camera.jpeg)
            elif route == "broken":
                self._reply(200, {"Content-Type": "image/jpeg"}, camera.jpeg[:5000])
            else:
                self._reply(404, {})

    def do_POST(self):
        camera = self.server.camera
        camera.posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        camera.running.wait()
        with suppress(OSError):
            self._reply(camera.statuses.pop(0) if camera.statuses else 204, {})

    def _stream(self, camera):
        self._reply(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
        while camera.running.wait():
            head = (
                f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(camera.jpeg)}\r\n\r\n"
            )
            self.wfile.write(head.encode() + camera.jpeg + b"\r\n")
            time.sleep(1 / 15)

    def _reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
