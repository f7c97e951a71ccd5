"""A camera with a web server."""

import base64
import hashlib
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.request import parse_http_list, parse_keqv_list

USER, PASSWORD = "me", "hunter2/"


class HttpCamera:
    """Serves streams and snapshots, good and bad. Clear `running` to stall it."""

    def __init__(self, jpeg, certificate=None):
        self.jpeg, self.running = jpeg, threading.Event()
        self.running.set()
        self.polls = count()
        # The form of login that every route asks for, and each request's path and login.
        self.login, self.requests = None, []
        # What `/files/NAME` gives: bytes, or a function that returns a content type and chunks.
        self.files = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.camera = self
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"{'https' if certificate else 'http'}://{self.address}"
        self.url_with_login = self.url.replace("//", "//me:hunter2%2F@")
        if certificate:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(certificate)
            self._server.socket = self.tls.wrap_socket(self._server.socket, server_side=True)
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
            camera.requests.append((self.path, self.headers.get("Authorization")))
            if camera.login and not self._has_logged_in(camera.login):
                self._reply(401, {"WWW-Authenticate": f'{camera.login} realm="a", nonce="b"'})
            elif route == "to":
                self._reply(302, {"Location": self.path.partition("?")[2]})
            elif route == "files":
                self._send_file(camera.files[self.path.split("/")[2]])
            elif route == "mjpeg":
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

    def _has_logged_in(self, form):
        given, _, proof = self.headers.get("Authorization", "").partition(" ")
        if given != form or form == "Basic":
            return given == form and base64.b64decode(proof).decode() == f"{USER}:{PASSWORD}"

        def md5(text):
            return hashlib.md5(text.encode()).hexdigest()

        right = md5(f"{md5(f'{USER}:a:{PASSWORD}')}:b:{md5(f'GET:{self.path}')}")
        return parse_keqv_list(parse_http_list(proof))["response"] == right

    def _send_file(self, file):
        if isinstance(file, bytes):
            start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
            span = f"bytes {start}-{len(file) - 1}/{len(file)}"
            self._reply(206, {"Content-Range": span}, file[start:])
            return
        kind, chunks = file()
        self._reply(200, {"Content-Type": kind})
        for chunk in chunks:
            self.wfile.write(chunk)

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
