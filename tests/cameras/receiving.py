"""The other ends of the receivers: a web server, a subscriber, and a link that can break."""

import asyncio
import json
import socket
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from functools import wraps
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from paho.mqtt import client as paho

from lookonce_client.results import Event
from lookonce_loadtest.benchmarks import receivers
from lookonce_server.events.settings import NotifySettings
from tests.support import eventually, program


def in_a_loop(test):
    @wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run


async def until(condition):
    return await asyncio.to_thread(eventually, condition, 30)


def notify(**settings):
    return NotifySettings.model_validate(settings)


def publish(log, numbers, camera="door", kind="crossed", picture=None):
    """Each event's `track_id` is its number."""
    for number in numbers:
        log.publish(camera, Event(time=time.time(), type=kind, track_id=number), picture)


def numbers_of(events):
    return [each.get("track_id") for each in events]


class Hook(ThreadingHTTPServer):
    """`answer` takes a request, and gives a status, perhaps with headers and a body's chunks."""

    def __init__(self, answer=lambda request: 204, port=0, certificate=None):
        super().__init__(("127.0.0.1", port), HookRequest)
        self.answer, self.requests, self.accepted = answer, [], []
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate)
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.02]).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Our clients hang up on purpose."""


class HookRequest(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.number, hook = event.get("track_id"), self.server
        hook.requests.append((self.path, self.headers["Authorization"], self.client_address))
        answer = hook.answer(self)
        status, headers, *chunks = (answer, {}) if isinstance(answer, int) else answer
        if status < 300:
            hook.accepted.append(event)
        self.send_response(status)
        for name, value in ({"Content-Length": "0"} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.writelines(*chunks or [[]])

    def log_message(self, *_):
        pass


def broker(port, *settings):
    program("mosquitto")
    return receivers.mosquitto(port, "max_queued_messages 0", *settings)


class Heard(list):
    """Topics and payloads, in order."""

    def on(self, topic):
        return [payload for each, payload in list(self) if each == topic]

    def events(self, topic="lookonce/door/events"):
        return [json.loads(each) for each in self.on(topic)]

    @property
    def last(self):
        """By topic, without those that were deleted."""
        return {topic: payload for topic, payload in dict(list(self)).items() if payload}


@contextmanager
def subscriber(port):
    """It begins with all that the broker retains."""
    client, heard, is_ready = paho.Client(paho.CallbackAPIVersion.VERSION2), Heard(), []
    client.on_message = lambda _, __, message: heard.append((message.topic, message.payload))
    client.on_unsubscribe = lambda *_: is_ready.append(True)
    client.connect("127.0.0.1", port)
    client.subscribe("#")
    client.unsubscribe("nothing")
    client.loop_start()
    try:
        eventually(lambda: is_ready)
        yield heard
    finally:
        client.disconnect()
        client.loop_stop()


def retained(port):
    with subscriber(port) as heard:
        return heard.last


class Link:
    """Passes connections on to the port `target`. With none, it hangs up on them."""

    def __init__(self, target=None):
        self.target, self.near, self.far = target, [], []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, *sides):
        """The other side is not told, as when a router forgets a connection."""
        for side in sides:
            while side:
                with suppress(OSError), side.pop() as end:
                    end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut([self._listener], self.near, self.far)

    def _accept(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                if not (target := self.target):
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", target))
                self.near.append(near)
                self.far.append(far)
                for ends in (near, far), (far, near):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with suppress(OSError):
            if source in self.near + self.far:
                sink.shutdown(socket.SHUT_WR)
