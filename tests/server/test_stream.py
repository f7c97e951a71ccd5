import json
import shutil
import threading
from contextlib import ExitStack

import pytest
from websockets import ConnectionClosed

from lookonce_models.watching.tracking import Tracker
from tests.support import eventually, metric


def ask(stream, message):
    stream.send(message)
    return json.loads(stream.recv(60))


def labels(reply):
    return {each["label"] for each in reply["detections"]}


def test_a_reply_is_that_of_detect_with_two_counters(rig, jpeg, expected):
    with rig(models=("default",)).stream() as stream:
        replies = [ask(stream, jpeg) for _ in range(2)]
    assert [(reply["frame"], reply["dropped"]) for reply in replies] == [(0, 0), (1, 0)]
    assert replies[1]["detections"] == expected.model_dump()["detections"]


def test_the_newest_frame_wins_and_the_last_is_answered(rig, jpeg):
    server = rig()
    server.gate.clear()
    with server.stream() as stream:
        stream.send(jpeg)
        eventually(lambda: server.batches)
        for _ in range(20):
            stream.send(jpeg)
        eventually(lambda: metric(server.http, "dropped_frames_total") == 19)
        assert metric(server.http, "open_streams") == 1
        server.gate.set()
        replies = [json.loads(stream.recv(60)) for _ in range(2)]
    assert [(reply["frame"], reply["dropped"]) for reply in replies] == [(0, 19), (20, 19)]
    eventually(lambda: metric(server.http, "open_streams") == 0)


def test_a_bad_frame_leaves_the_socket_open(rig, jpeg):
    with rig(max_frame_bytes=len(jpeg)).stream() as stream:
        assert ask(stream, b"") == {"frame": 0, "detail": "the image is empty", "status": 400}
        assert "too large" in ask(stream, jpeg + b"0")["detail"]
        assert ask(stream, jpeg)["frame"] == 2


def test_text_changes_the_settings_and_bad_text_changes_nothing(rig, jpeg):
    with rig().stream("?classes=dog") as stream:
        assert labels(ask(stream, jpeg)) == {"dog"}
        stream.send('{"classes": ["car", 1]}')
        for bad in ("hello", "[1]", '{"confidence": 2}', '{"classes": "yeti"}', '{"colour": 1}'):
            assert list(ask(stream, bad)) == ["detail", "status"]
        assert labels(ask(stream, jpeg)) == {"car", "bicycle"}


@pytest.mark.parametrize(("query", "cause"), [("?iou=7", "iou"), ("?model=x", "no model 'x'")])
def test_a_bad_query_is_explained_before_the_socket_closes(rig, query, cause):
    with rig().stream(query) as stream:
        assert cause in json.loads(stream.recv(60))["detail"]
        with pytest.raises(ConnectionClosed, match="1008"):
            stream.recv(60)


def test_open_streams_are_bounded(rig, jpeg):
    server = rig(max_streams=1)
    with server.stream() as first:
        ask(first, jpeg)
        with server.stream() as second:
            assert "1 open streams" in json.loads(second.recv(60))["detail"]
        assert ask(first, jpeg)["frame"] == 1
        eventually(lambda: metric(server.http, "requests_total", route="/stream", status="503"))


def test_a_full_request_queue_does_not_refuse_a_frame(rig, jpeg):
    server = rig(max_queue=1)
    server.occupy(jpeg)
    with server.stream() as stream:
        stream.send(jpeg)
        server.wait_for_depth(2)
        server.gate.set()
        assert "dog" in labels(json.loads(stream.recv(60)))


def test_each_stream_has_its_own_tracker(rig, jpeg):
    server = rig()
    with server.stream("?track=true") as first, server.stream("?track=true&classes=dog") as second:
        for _ in range(3):
            replies = ask(first, jpeg), ask(second, jpeg)
    ids = [sorted(each["track_id"] for each in reply["detections"]) for reply in replies]
    assert ids == [[1, 2, 3], [1]]


def test_another_model_ends_every_track_and_no_id_comes_again(rig, free_model, tmp_path, jpeg):
    twin = shutil.copy(free_model, tmp_path / "twin.onnx")
    with rig(models=(str(free_model), str(twin))).stream("?track=true&classes=dog") as stream:
        ids = []
        for model in ("free", "twin"):
            stream.send(json.dumps({"model": model}))
            ids += [[ask(stream, jpeg) for _ in range(3)][-1]["detections"][0]["track_id"]]
    assert ids == [1, 2]


def test_a_busy_tracker_holds_up_no_request(rig, jpeg, monkeypatch):
    entered, release = threading.Event(), threading.Event()

    def update(_, detections, time):
        entered.set()
        release.wait(60)
        return detections

    monkeypatch.setattr(Tracker, "update", update)
    server = rig()
    with server.stream("?track=true") as stream:
        stream.send(jpeg)
        assert entered.wait(60)
        try:
            assert server.http.post("/detect", content=jpeg, timeout=20).is_success
        finally:
            release.set()


def test_a_frame_does_not_wait_behind_requests(rig, jpeg):
    server, order = rig(max_batch=2), []
    run = server.batcher._run
    server.batcher._run = lambda batch: order.append(batch[0].is_frame) or run(batch)
    requests = [server.occupy(jpeg), *(server.post(jpeg) for _ in range(8))]
    with server.stream() as stream:
        server.wait_for_depth(9)
        stream.send(jpeg)
        eventually(lambda: server.batcher._scheduler._frames.decoded)
        server.gate.set()
        assert json.loads(stream.recv(60))["frame"] == 0
    assert all(each.result().is_success for each in requests)
    assert order[:3] == [False, True, False]


def test_a_stream_holds_bytes_only_until_its_frame_is_answered(rig, jpeg):
    server = rig(max_frame_bytes=len(jpeg), max_queued_bytes=1)
    limiter = server.service.stream_bytes
    with ExitStack() as stack:
        streams = [stack.enter_context(server.stream()) for _ in range(8)]
        assert all("dog" in labels(ask(stream, jpeg)) for stream in streams)
        assert limiter.used == 0

        server.gate.clear()
        for count, stream in enumerate(streams[:3], start=1):
            stream.send(jpeg)
            server.wait_for_depth(count)
        assert ask(streams[3], b"small")["status"] == 503
        server.gate.set()
        eventually(lambda: limiter.used == 0)
