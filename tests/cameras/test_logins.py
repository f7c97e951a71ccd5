"""A camera's password goes only to that camera, and only in the form that it asks for."""

import re
import socket
import ssl
import subprocess
import threading
from contextlib import closing
from hashlib import md5
from itertools import islice
from urllib.parse import urlsplit
from urllib.request import parse_http_list, parse_keqv_list

import numpy as np
import pytest

from lookonce_loadtest import servers
from lookonce_loadtest.cameras.rtsp import Feed, rtsp_server
from lookonce_models.errors import ImageError
from lookonce_models.video.reading import Video
from lookonce_models.video.tunnel import tunnel_to
from lookonce_models.video.web import WebCamera, fetch_picture
from tests.cameras.http_camera import HttpCamera
from tests.support import eventually, program
from tests.videos import write_video


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """Two files, each with a key and a certificate that it signed, as cameras make them."""
    paths = [tmp_path_factory.mktemp("certificates") / "camera.pem" for _ in range(2)]
    for path in paths:
        command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=IPC"
        command += " -addext subjectAltName=DNS:localhost -keyout - -out -"
        path.write_bytes(subprocess.check_output([program("openssl"), *command.split()]))
    return paths


@pytest.fixture
def https_camera(jpeg, certificates):
    with closing(HttpCamera(jpeg, certificates[0])) as camera:
        yield camera


def fingerprint(path):
    command = [program("openssl"), "x509", "-in", path, "-noout", "-fingerprint", "-sha256"]
    return subprocess.check_output(command, text=True).strip().partition("=")[2]


def first_frame(url):
    with Video(url) as video:
        return next(video.frames()).pixels()


def forms_sent(camera):
    return [login and login.split()[0] for _, login in camera.requests]


@pytest.mark.parametrize("form", [None, "Basic", "Digest"])
@pytest.mark.parametrize(("read", "route"), [(fetch_picture, "snapshot"), (first_frame, "mjpeg")])
def test_a_login_is_sent_only_once_and_as_it_is_asked_for(http_camera, form, read, route):
    http_camera.login = form
    assert len(read(f"{http_camera.url_with_login}/to?/{route}"))
    first, *others = forms_sent(http_camera)
    assert (first, set(others) - {None}) == (None, {form} - {None})


@pytest.mark.parametrize("form", ["Basic", "Digest"])
def test_a_wrong_password_is_tried_once(http_camera, form):
    http_camera.login = form
    with pytest.raises(ImageError, match="the password was refused"):
        fetch_picture(f"http://me:wrong@{http_camera.address}/snapshot")
    assert [each for each in forms_sent(http_camera) if each] == [form]


def test_a_redirect_to_another_server_takes_no_login_along(http_camera, jpeg):
    with closing(HttpCamera(jpeg)) as other:
        http_camera.login = other.login = "Basic"
        with pytest.raises(ImageError, match="asks for a password"):
            fetch_picture(f"{http_camera.url_with_login}/to?{other.url}/snapshot")
    assert forms_sent(other) == [None]


@pytest.mark.parametrize(("read", "route"), [(fetch_picture, "snapshot"), (first_frame, "mjpeg")])
def test_https_asks_nothing_of_an_untrusted_certificate(https_camera, certificates, read, route):
    url, (own, other) = f"{https_camera.url_with_login}/{route}", certificates
    digits = fingerprint(own).replace(":", "").lower()
    for ending in ("", f"#trust={other}"):
        with pytest.raises(ImageError, match=f"not trusted.*`trust: {digits}`"):
            read(url + ending)
    assert https_camera.requests == []
    for trust in (digits, fingerprint(own), own):
        assert len(read(f"{url}#trust={trust}"))


def test_a_later_connection_is_checked_too(https_camera, certificates, jpeg):
    with closing(WebCamera(f"{https_camera.url}/snapshot#trust={certificates[0]}")) as camera:
        assert camera.picture() == jpeg
        https_camera.tls.load_cert_chain(certificates[1])
        with pytest.raises(ImageError, match="`trust` names another"):
            camera.picture()


def test_a_playlists_segments_are_checked_too(https_camera, certificates, jpeg):
    with closing(HttpCamera(jpeg, certificates[1])) as other:
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{other.url}/files/a.ts\n"
        https_camera.files["a.m3u8"] = playlist.encode()
        with pytest.raises(ImageError, match="not trusted"):
            first_frame(f"{https_camera.url}/files/a.m3u8#trust={certificates[0]}")
    assert other.requests == []


def test_a_file_with_its_index_at_the_end_is_read_over_https(https_camera, certificates, tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (12, 240, 320, 3), np.uint8)
    https_camera.files["a.mp4"] = write_video(tmp_path / "a.mp4", noise).read_bytes()
    with Video(f"{https_camera.url}/files/a.mp4#trust={certificates[0]}") as video:
        assert (video.is_live, len(list(video.frames()))) == (False, 12)


def test_rtsps_sends_nothing_to_an_untrusted_certificate(certificates):
    context, heard = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.load_cert_chain(certificates[0])

    def listen():
        with context.wrap_socket(listener.accept()[0], server_side=True) as connection:
            try:
                heard.append(connection.recv(1000))
            except OSError:
                heard.append(b"")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=listen, daemon=True).start()
        with pytest.raises(ImageError, match="`trust` names another"):
            Video(f"rtsps://a:b@127.0.0.1:{listener.getsockname()[1]}/#trust={certificates[1]}")
        assert eventually(lambda: heard) == [b""]


@pytest.mark.parametrize("more", ["", ', qop="auth"', ', qop="auth", algorithm=MD5-sess'])
@pytest.mark.parametrize("password", ["hunter2%2F", "wrong"])
def test_an_rtsps_camera_is_asked_for_its_own_url(certificates, more, password):
    context, asked = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.load_cert_chain(certificates[0])

    def hashed(text):
        return md5(text.encode()).hexdigest()

    def is_logged_in(method, request):
        if not (login := re.search("Authorization: Digest (.*)\r", request)):
            return False
        given, secret = parse_keqv_list(parse_http_list(login[1])), hashed("me:a:hunter2/")
        secret = hashed(f"{secret}:b:{given['cnonce']}") if "sess" in more else secret
        nonces = f"b:{given['nc']}:{given['cnonce']}:auth" if more else "b"
        right = hashed(f"{secret}:{nonces}:{hashed(f'{method}:{url}')}")
        return (given["uri"], given["response"]) == (url, right)

    def serve():
        with context.wrap_socket(listener.accept()[0], server_side=True) as connection:
            while request := connection.recv(10_000).decode():
                method, target, *_ = request.split()
                asked.append(target)
                reply = f'401 No\r\nWWW-Authenticate: Digest realm="a", nonce="b"{more}'
                if is_logged_in(method, request):
                    reply = "200 OK" if method == "OPTIONS" else "404 Not Found"
                order = re.search(r"CSeq: \d+", request)[0]
                connection.sendall(f"RTSP/1.0 {reply}\r\n{order}\r\n\r\n".encode())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"rtsps://127.0.0.1:{listener.getsockname()[1]}/a?b=c,d"
        threading.Thread(target=serve, daemon=True).start()
        cause = "the password was refused" if password == "wrong" else "nothing at that path"
        with pytest.raises(ImageError, match=cause):
            Video(url.replace("//", f"//me:{password}@") + f"#trust={certificates[0]}")
    assert set(asked) == {url}


def test_a_tunnel_keeps_its_port_after_another_program_has_used_it(https_camera, certificates):
    with tunnel_to(f"rtsps://a:b@{https_camera.address}/#trust={certificates[0]}") as url:
        address = "127.0.0.1", urlsplit(url).port
        with socket.create_connection(address, 5) as first:
            first.sendall(b"GET /none HTTP/1.0\r\n\r\n")
            assert first.recv(1000)
        with pytest.raises(OSError, match="in use"):
            socket.create_server(address).close()
    socket.create_server(address).close()


def test_an_rtsp_redirect_takes_no_login_along():
    def serve(listener, heard, redirect):
        with listener.accept()[0] as connection:
            while request := connection.recv(10_000).decode():
                heard.append("Authorization" in request)
                reply = '401 Unauthorized\r\nWWW-Authenticate: Basic realm="a"'
                reply = f"302 Found\r\nLocation: {redirect}" if heard[-1] else reply
                reply = "200 OK" if heard[-1] and request.startswith("OPTIONS") else reply
                order = re.search(r"CSeq: \d+", request)[0]
                connection.sendall(f"RTSP/1.0 {reply}\r\n{order}\r\n\r\n".encode())

    at_own, at_other, anywhere = [], [], ("127.0.0.1", 0)
    with socket.create_server(anywhere) as own, socket.create_server(anywhere) as other:
        redirect = f"rtsp://127.0.0.1:{other.getsockname()[1]}/a"
        for each in ((own, at_own, redirect), (other, at_other, redirect)):
            threading.Thread(target=serve, args=each, daemon=True).start()
        with pytest.raises(ImageError, match="password"):
            Video(f"rtsp://me:hunter2@127.0.0.1:{own.getsockname()[1]}/a")
    assert (at_own[:2], set(at_other)) == ([False, True], {False})


def test_the_line_in_the_error_brings_an_rtsps_camera_up(rig, certificates, there_and_back):
    program("mediamtx")
    address, pem = f"127.0.0.1:{servers.free_port()}", str(certificates[0])
    users = [
        {"user": "any", "permissions": [{"action": "publish"}]},
        {"user": "me", "pass": "hunter2", "permissions": [{"action": "read"}]},
    ]
    secure = {"rtspEncryption": "optional", "rtspServerKey": pem, "rtspServerCert": pem}
    secure |= {"rtspsAddress": address, "authInternalUsers": users, "rtspAuthMethods": ["digest"]}
    with rtsp_server(**secure) as plain, closing(Feed(f"{plain}/a", there_and_back)):
        url = f"rtsps://me:hunter2@{address}/a"
        [watcher] = rig(cameras={"a": url}).service.cameras.watchers
        trust = re.search(r"`trust: (\w+)`", eventually(lambda: watcher.fault))[1]
        [watcher] = rig(cameras={"a": {"url": url, "trust": trust}}).service.cameras.watchers
        eventually(lambda: watcher.is_up, 20)
        with Video(f"{url}#trust={pem}") as video:
            assert len(list(islice(video.packets(), 3))) == 3
