import json
import os
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image
from websockets.sync.client import connect

from lookonce import Detector
from lookonce_loadtest import servers
from lookonce_loadtest.benchmarks import gpu, peers
from lookonce_loadtest.benchmarks.common import SMALL
from lookonce_loadtest.benchmarks.peers import peers_for
from lookonce_loadtest.peers import openvino_forms
from lookonce_loadtest.peers.handler import Handler
from lookonce_loadtest.plan import Plan
from lookonce_loadtest.run import run_load
from lookonce_models.backends import openvino
from lookonce_models.errors import OptionError, UnavailableError
from lookonce_models.loading.identify import identify
from tests.graphs import tiny_yolo
from tests.support import cli, eventually, input_of, lacking, metric

BRIEF = {"seconds": 0.5, "warm_up": 0, "timeout": 60}


@pytest.mark.parametrize(
    "form", [{}, {"body": "multipart"}, {"body": "base64"}, {"stream": True}, {"rate": 20}], ids=str
)
def test_it_counts_what_the_server_counts(rig, jpeg, form):
    server = rig()
    summary = run_load(Plan(server.url, (jpeg,), clients=2, **BRIEF | form))
    assert summary.errors == {}
    assert 0 < summary.answered == metric(server.http, "frames_total")
    assert sum(summary.batch_sizes.values()) == summary.answered
    assert summary.stages_ms["total"] <= summary.latency_ms["max"]


def test_an_open_inference_body_finds_its_own_path(rig, jpeg):
    server = rig()
    summary = run_load(Plan(server.url, (jpeg,), clients=1, body="v2", **BRIEF))
    assert summary.errors == {}
    assert 0 < summary.answered == metric(server.http, "frames_total")


@pytest.mark.parametrize("stream", [False, True])
def test_a_fixed_rate_goes_on_while_the_server_stalls(rig, jpeg, stream):
    server = rig(max_queue=2)
    server.gate.clear()

    def release():
        turned_away = (
            ("dropped_frames_total", {}) if stream else ("requests_total", {"status": "503"})
        )
        eventually(lambda: metric(server.http, turned_away[0], **turned_away[1]) >= 3)
        server.gate.set()

    threading.Thread(target=release).start()
    summary = run_load(
        Plan(server.url, (jpeg,), clients=1, rate=20, stream=stream, **BRIEF | {"seconds": 1})
    )
    assert (summary.dropped if stream else summary.refused) >= 3
    assert summary.latency_ms["max"] >= 4 * 50  # The first was due four arrivals earlier.


def test_failures_are_named(rig):
    summary = run_load(Plan(rig().url, (b"nonsense",), clients=1, **BRIEF))
    [cause] = summary.errors
    assert "not a readable image" in cause
    with pytest.raises(UnavailableError, match="cannot reach"):
        run_load(Plan(f"http://127.0.0.1:{servers.free_port()}", (b"",)))
    with pytest.raises(OptionError, match="always raw"):
        run_load(Plan(rig().url, (b"",), stream=True, body="base64"))


def test_the_command_prints_a_table_or_json_and_plots_a_sweep(rig, tmp_path):
    url, flags = rig().url, ["--seconds", 0.2, "--clients", 2]
    assert "latency p99" in cli("loadtest", url, *flags).stdout
    lines = cli(
        "loadtest", url, *flags, "--json", "--sweep", tmp_path / "a.png"
    ).stdout.splitlines()
    assert [json.loads(line)["clients"] for line in lines] == [1, 2]
    assert Image.open(tmp_path / "a.png").format == "PNG"


def test_the_comparison_gives_every_server_a_figure_and_leaves_none_running(
    free_model, jpeg, monkeypatch
):
    # One setup each for throughput: starting a server takes longer than the rest of the test.
    few = [replace(each, for_throughput=each.for_throughput[-1:]) for each in peers_for(2)]
    monkeypatch.setattr(peers, "peers_for", lambda _: few)
    children = Path(f"/proc/self/task/{os.getpid()}/children")
    before = children.read_text()
    rates, latencies = peers.Comparison({SMALL: (jpeg,)}, seconds=0.4, rounds=1).run(
        free_model, free_model
    )
    assert set(rates) == set(latencies) == {"lookonce", "FastAPI", "LitServe", "mosec"}
    assert min(*rates.values(), *latencies.values()).mean > 0
    assert children.read_text() == before


def test_a_peer_on_openvino_gives_the_answer_of_one_on_onnx_runtime(tmp_path, jpeg, monkeypatch):
    if not openvino.is_installed():
        lacking("the openvino extra")
    model = tiny_yolo(tmp_path / "x.onnx")
    form = openvino_forms.write(model, identify(model), tmp_path / "form/model.xml")
    best = []
    for flags in ([], ["--openvino", str(form)]):
        monkeypatch.setattr("sys.argv", ["peer", "--model", str(model), *flags])
        handler = Handler()
        [reply] = handler.detect([handler.decode(jpeg)])
        best.append(reply["detections"][0]["confidence"])
    assert best[0] == pytest.approx(best[1], abs=0.02)


def test_the_gpu_check_notices_results_in_the_wrong_rows(photos):
    detector = Detector(size=128, device="cpu")
    backend, tensors = (
        detector.backend,
        [input_of(detector, path) for path in photos.iterdir()],
    )

    class Shuffling:
        max_batch = 4

        def run(self, batch):
            return backend.run(batch)[::-1]

    assert gpu.exercise(backend, backend, tensors, 10)[0] < gpu.MAX_DIFFERENCE
    assert gpu.exercise(Shuffling(), backend, tensors, 10)[0] > gpu.MAX_DIFFERENCE


def test_a_refused_stream_is_a_refusal_and_a_bad_query_a_failure(rig, jpeg):
    url = rig(max_streams=1).url
    with connect(f"{url.replace('http', 'ws')}/stream", proxy=None) as occupant:
        occupant.send(jpeg)
        occupant.recv()
        summary = run_load(Plan(url, (jpeg,), clients=1, stream=True, **BRIEF))
    assert (summary.refused, summary.errors) == (1, {})
    [cause] = run_load(Plan(f"{rig().url}?iou=7", (jpeg,), clients=1, stream=True, **BRIEF)).errors
    assert cause.startswith("iou: ")
