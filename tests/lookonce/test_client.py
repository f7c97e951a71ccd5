import asyncio
import io
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from PIL import Image

from lookonce import AsyncClient, Client
from lookonce_client import protocol
from lookonce_loadtest.servers import free_port
from lookonce_models import errors
from tests.models.image_files import to_decoded
from tests.support import assert_same_object, exif, stored_as


def test_it_returns_what_the_detector_does(server, jpeg, photos, motorcycle, expected):
    with Client(server.url) as client:
        for file in (jpeg, photos / "motorbike.jpg"):
            assert client.detect(file).detections == expected.detections
        for pixels in (motorcycle, np.asarray(motorcycle)):
            assert_same_object(client.detect(pixels), expected)
        assert len(client.detect(jpeg, model="free", classes=["dog", 1]).detections) == 2


def test_it_streams(server, jpeg):
    results = list(Client(server.url).stream([jpeg] * 3, model="free", classes="dog", track=True))
    assert [result.frame for result in results] == [0, 1, 2]
    assert results[-1].detections[0].track_id == 1


def test_the_async_client(server, jpeg, motorcycle, expected):
    async def frames():
        yield motorcycle

    async def ask():
        async with AsyncClient(server.url) as client:
            results = await asyncio.gather(client.detect(jpeg), client.detect(motorcycle))
            for source in ([jpeg], frames()):
                results += [result async for result in client.stream(source)]
            return results

    results = asyncio.run(ask())
    assert len(results) == 4
    for result in results:
        assert_same_object(result, expected)


@pytest.mark.parametrize("is_async", [False, True])
def test_it_waits_as_long_as_a_busy_server_asks(rig, jpeg, monkeypatch, is_async):
    server, waits = rig(max_queue=1), []
    first = server.occupy(jpeg)

    def wait(seconds):
        waits.append(seconds)
        server.gate.set()
        first.result()

    if is_async:
        stand_in = SimpleNamespace(**vars(asyncio))
        stand_in.sleep = lambda seconds: asyncio.to_thread(wait, seconds)
        monkeypatch.setattr("lookonce_client.clients.asyncio", stand_in)
        result = asyncio.run(AsyncClient(server.url).detect(jpeg))
    else:
        with pytest.raises(errors.UnavailableError, match="queued images"):
            Client(server.url, retries=0).detect(jpeg)
        monkeypatch.setattr("lookonce_client.clients.time", type("Time", (), {"sleep": wait}))
        result = Client(server.url).detect(jpeg)
    assert (len(result.detections), len(waits)) == (3, 1)
    assert 1 <= waits[0] <= 1.25


@pytest.mark.parametrize("streaming", [False, True])
def test_errors_keep_their_kind_and_cause(rig, jpeg, streaming):
    def ask(client, image, **options):
        return (
            list(client.stream([image], **options))
            if streaming
            else client.detect(image, **options)
        )

    url = rig(api_key="clé").url
    with pytest.raises(errors.UnauthorizedError, match="missing"):
        ask(Client(url), jpeg)
    with pytest.raises(errors.ImageError, match="not a readable image"):
        ask(Client(url, api_key="clé"), b"nonsense")
    with pytest.raises(errors.OptionError, match="no class 'yeti'"):
        ask(Client(url, api_key="clé"), jpeg, classes="yeti")
    with pytest.raises(errors.UnavailableError, match="no answer"):
        ask(Client(f"127.0.0.1:{free_port()}"), jpeg)


def test_a_large_gather_draws_no_refusal(rig, jpeg):
    server = rig(max_queue=8)

    async def gather():
        async with AsyncClient(server.url, retries=0) as client:
            return await asyncio.gather(*(client.detect(jpeg) for _ in range(150)))

    assert len(asyncio.run(gather())) == 150


def test_tiled_and_plain_calls_share_max_in_flight(expected, monkeypatch):
    open_now, most = [], {"all": 0, "tiled": 0}

    async def answer(_, request):
        open_now.append(is_tiled := "tiles" in request.url.params)
        most.update(all=max(most["all"], len(open_now)), tiled=max(most["tiled"], sum(open_now)))
        for _ in range(50):
            await asyncio.sleep(0)
        open_now.remove(is_tiled)
        return httpx.Response(200, text=expected.model_dump_json())

    async def gather(client):
        kinds = [{"tiles": "2x2"}, {}] * 20
        await asyncio.gather(*(client.detect(b"x", **options) for options in kinds))

    monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", answer)
    asyncio.run(gather(AsyncClient(max_in_flight=8)))
    assert most == {"all": 8, "tiled": 1}


def test_an_async_client_outlives_its_event_loop(rig, jpeg):
    client = AsyncClient(rig().url, max_in_flight=1)

    async def ask():
        results = await asyncio.gather(*(client.detect(jpeg) for _ in range(3)))
        return len(results), (await client._session()).http

    async def ask_and_close():
        async with client:
            await ask()
        with pytest.raises(errors.UnavailableError, match="closed"):
            await client.detect(jpeg)

    for _ in range(2):
        count, http = asyncio.run(ask())
        assert (count, http.is_closed, len(client._sessions)) == (3, True, 1)
        asyncio.run(ask_and_close())


def test_both_clients_give_a_models_card(server, detector):
    for card in (Client(server.url).card(), asyncio.run(AsyncClient(server.url).card())):
        own = detector.card
        assert (card.name, card.labels, card.width) == (own.name, own.labels, own.width)
    assert Client(server.url).card("free").name == "free"


def test_a_proxys_refusals_are_retried_and_its_pages_are_our_errors(monkeypatch):
    in_a_while = format_datetime(datetime.now(UTC) + timedelta(seconds=21), usegmt=True)
    replies = [httpx.Response(status, html="<h1>Busy</h1>") for status in (502, 429, 503)]
    replies += [
        httpx.Response(503, headers={"Retry-After": in_a_while}),
        httpx.Response(200, html="<h1>Log in"),
    ]
    client, waits = Client(), []
    client._http._transport = httpx.MockTransport(lambda _: replies.pop(0))
    monkeypatch.setattr("lookonce_client.clients.time", type("Time", (), {"sleep": waits.append}))
    with pytest.raises(errors.LookonceError, match="not a lookonce server's"):
        client.detect(b"x")
    assert all(
        least <= wait <= 1.4 * least for least, wait in zip([0.5, 1, 2, 19], waits, strict=True)
    )
    client.close()
    with pytest.raises(errors.UnavailableError, match="closed"):
        client.detect(b"x")


def test_a_client_loads_neither_the_server_nor_opencv(server, photos):
    code = (
        "import sys; from PIL import Image; guard = Image.MAX_IMAGE_PIXELS;"
        "from lookonce import Client; Client(sys.argv[1]).detect(sys.argv[2]);"
        "print({'starlette', 'cv2', 'onnxruntime', 'lookonce_server'} & set(sys.modules));"
        "from lookonce import Detector; print(Image.MAX_IMAGE_PIXELS == guard)"
    )
    command = [sys.executable, "-c", code, server.url, photos / "cat.jpg"]
    assert subprocess.check_output(command, text=True) == "set()\nTrue\n"


def test_pixels_arrive_as_the_detector_would_see_them(cat):
    clear, turned = cat.convert("RGBA"), stored_as(cat, 6)
    clear.paste((0, 0, 0, 0), (0, 0, 99, 99))
    turned.info["exif"] = exif(6)
    deep = Image.fromarray(np.int32(cat.convert("L")) * 16 + 1)
    images = [turned, clear, deep, cat.quantize(), *map(cat.convert, ("L", "CMYK", "YCbCr"))]
    images += [np.asarray(clear), np.asarray(cat)[..., :1], np.asarray(cat)[::2, :, ::-1]]
    for image in images:
        sent, seen = to_decoded(protocol.encode(image)).pixels, to_decoded(image).pixels
        assert np.abs(np.int16(sent) - seen).mean() < 3
    with pytest.raises(errors.ImageError, match="expected a uint8 array"):
        protocol.encode(np.zeros((4, 4, 3)))


def test_a_colour_profile_goes_along_with_the_pixels(cat):
    image = cat.copy()
    image.info["icc_profile"] = b"a profile"
    assert Image.open(io.BytesIO(protocol.encode(image))).info["icc_profile"] == b"a profile"


ALONE = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[3:]))  # Importing any of these now fails.
import numpy
from PIL import Image
from lookonce_client import AsyncClient, Client, LookonceError

client, photo = Client(sys.argv[1]), Image.open(sys.argv[2]).copy()
for image in (sys.argv[2], photo, numpy.asarray(photo)):
    result = client.detect(image, model="free")
    assert result.draw(image).size == photo.size and result._repr_jpeg_()
assert [each.frame for each in client.stream([photo] * 2)] == [0, 1]
for each in (client, AsyncClient(sys.argv[1])):
    try:
        each.stream("clip.mp4")
    except LookonceError as error:
        print(error)
"""


def test_the_client_package_needs_nothing_else_of_ours(server, photos):
    absent = ["lookonce", "lookonce_models", "lookonce_server", "cv2", "onnxruntime", "av"]
    command = [sys.executable, "-c", ALONE, server.url, photos / "cat.jpg", *absent]
    assert subprocess.check_output(command, text=True).count("reads no videos") == 2
