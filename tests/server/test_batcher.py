import asyncio
import socket
import sys

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lookonce import Detector
from lookonce_client.options import Options
from lookonce_models.errors import ImageError
from lookonce_server.inference.batcher import Batcher
from lookonce_server.inference.watchdog import Watchdog
from lookonce_server.metrics import Metrics
from tests.graphs import brightness_model
from tests.support import encoded, eventually, metric


def test_a_free_backend_takes_what_has_queued_and_bad_images_harm_no_other(rig, jpeg):
    server = rig(max_batch=4, max_pixels=1_000_000)
    first = server.occupy(jpeg)
    good = [server.post(jpeg) for _ in range(3)]
    huge = encoded(np.zeros((1001, 1000), np.uint8))
    bad = [server.post(body).result().status_code for body in (b"", jpeg[:5000], huge)]
    eventually(lambda: len(server.batcher._scheduler._requests.decoded) == 3)
    server.gate.set()
    assert bad == [400, 400, 413]
    assert [each.result().json()["batch_size"] for each in (first, *good)] == [1, 3, 3, 3]


def test_a_full_queue_refuses_and_the_rest_still_answers(rig, jpeg):
    server = rig(max_queue=2)
    accepted = [server.occupy(jpeg), server.post(jpeg)]
    server.wait_for_depth(2)
    refused = server.post(jpeg).result()
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert "2 queued images" in refused.json()["detail"]
    assert server.http.get("/healthz").status_code == 200
    server.gate.set()
    assert [each.result().status_code for each in accepted] == [200, 200]
    assert server.post(jpeg).result().status_code == 200


def test_work_for_a_client_that_left_is_dropped(rig, jpeg):
    server = rig()
    first = server.occupy(jpeg)
    with socket.create_connection(server.address) as leaver:
        leaver.sendall(b"POST /detect HTTP/1.1\r\nContent-Length: %d\r\n\r\n%b" % (len(jpeg), jpeg))
        server.wait_for_depth(2)
    server.wait_for_depth(1)
    server.gate.set()
    assert [first.result().status_code, server.post(jpeg).result().status_code] == [200, 200]
    assert server.batches == [1, 1]
    assert metric(server.http, "requests_total", status="499") == 1


def test_a_backend_error_fails_only_its_batch(rig, jpeg):
    server = rig()
    server.failing = True
    failed = server.post(jpeg).result()
    server.failing = False
    assert (failed.status_code, server.http.get("/healthz").status_code) == (503, 200)
    assert "backend failed" in failed.json()["detail"]
    assert server.post(jpeg).result().status_code == 200


def test_a_backend_that_stays_broken_fails_the_health_checks_until_it_mends(rig, jpeg):
    server = rig()
    server.failing = True
    server.post(jpeg).result()
    eventually(lambda: server.http.get("/healthz").status_code == 503)
    assert server.http.get("/readyz").status_code == 503
    server.failing = False
    eventually(lambda: server.http.get("/readyz").status_code == 200)


def test_every_image_gets_its_own_answer_in_any_mix(tmp_path):
    detector, sizes = Detector(brightness_model(tmp_path / "x.onnx"), device="cpu", cores=2), set()

    async def mix(fates):
        batcher = Batcher(detector.pipeline, Metrics(), 2, Watchdog(30))
        futures = []
        for number, fate in enumerate(fates, start=1):
            grey = np.full((number, number), 10 * number, np.uint8)
            data = b"bad" if fate == "bad" else encoded(grey, "PNG")
            futures.append(batcher.submit(lambda data=data: data, Options(confidence=0.01)))
            if fate == "cancelled":
                futures[-1].cancel()
            elif fate == "pause":
                await asyncio.sleep(0.001)
        return await asyncio.gather(*futures, return_exceptions=True)

    @given(st.lists(st.sampled_from(["good", "bad", "cancelled", "pause"]), max_size=20))
    @example(["good"] * 20)
    @settings(max_examples=30)
    def check(fates):
        outcomes = zip(fates, asyncio.run(mix(fates)), strict=True)
        for number, (fate, outcome) in enumerate(outcomes, start=1):
            if fate in ("bad", "cancelled"):
                assert isinstance(outcome, ImageError if fate == "bad" else asyncio.CancelledError)
                continue
            outcome = outcome.result()
            brightness = round(255 * outcome.detections[0].confidence)
            assert (outcome.image.width, brightness) == (number, 10 * number)
            sizes.add(outcome.batch_size)

    check()
    assert 1 < max(sizes) <= 4


@pytest.mark.parametrize("part", ["_decode", "_run", "_finish"])
def test_an_unexpected_error_costs_no_thread(rig, jpeg, monkeypatch, caplog, part):
    server = rig()
    with monkeypatch.context() as patch:
        patch.setattr(server.batcher, part, lambda *_: sys.exit("a panic"))
        assert [server.post(jpeg).result().status_code for _ in range(4)] == [503] * 4
    assert "a panic" in caplog.text
    assert server.post(jpeg).result().status_code == 200


def test_a_background_task_outlives_an_unexpected_error(rig, monkeypatch, caplog):
    monkeypatch.setattr("lookonce_server.service.SECONDS_BETWEEN_TICKS", 0.01)
    monkeypatch.setattr(Metrics, "tick", lambda _: 1 / 0)
    rig()
    eventually(lambda: caplog.text.count("ZeroDivisionError") >= 3)


def test_work_that_hangs_fails_the_health_checks(rig, jpeg, monkeypatch):
    monkeypatch.setattr("lookonce_server.service.SECONDS_BETWEEN_TICKS", 0.01)
    server = rig(inference_timeout=0.2)
    server.occupy(jpeg)
    eventually(lambda: "a batch has run for over 0.2 s" in server.http.get("/healthz").text)
    assert server.http.get("/v2/health/ready").status_code == 503
    server.gate.set()
    eventually(lambda: server.http.get("/healthz").is_success)
