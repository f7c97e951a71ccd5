"""Real servers, on the stand-in."""

import json
import os
import shutil

import httpx
import onnx
import pytest

from lookonce_loadtest import servers
from lookonce_models import embedded
from tests.support import cli_process, eventually

MIB = 2**20


def messages(server):
    """Every line of the log must be JSON."""
    return [json.loads(line)["message"] for line in server.log.read_text().splitlines()]


def count(server, beginning):
    return sum(message.startswith(beginning) for message in messages(server))


def model_of(server, index=0):
    return httpx.get(f"{server.url}/models").json()["models"][index]


def status(server, image):
    try:
        return httpx.post(f"{server.url}/detect", content=image, timeout=60).status_code
    except httpx.TransportError:
        return None


@pytest.fixture
def fp16_copy(tmp_path):
    shutil.copy(embedded.CHECKPOINT, tmp_path)
    return shutil.copy(embedded.FP16, tmp_path / "mine.onnx")


def test_workers_fit_the_card_even_while_they_reload(machine, fp16_copy, jpeg):
    card = machine(mib=2048)
    flags = "--model", fp16_copy, "--model", embedded.INT8, "--cores", 8
    with servers.lookonce(*flags, env=card.env) as server:
        [planned] = (int(each[-1]) for each in messages(server) if each.startswith("Workers to"))
        assert 1 < planned < 4  # The cores alone would have asked for four.
        eventually(lambda: count(server, "Serving on") == planned)
        before = model_of(server)
        assert (before["provider"], before["cuda_graphs"]) == ("CUDAExecutionProvider", True)
        assert model_of(server, 1)["provider"] == "CPUExecutionProvider"
        os.utime(fp16_copy)
        eventually(lambda: count(server, f"Loaded {fp16_copy}: fp16 on CUDA") == 1 + 2 * planned)
        assert (status(server, jpeg), model_of(server)) == (200, before)
        metrics = httpx.get(f"{server.url}/metrics").text
        calls = card.calls()
    assert 'lookonce_gpu_memory_total_bytes{gpu="0"} 2.147483648e+09' in metrics
    assert "out-of-memory" not in {call.name for call in calls}
    _, *workers = dict.fromkeys(call.pid for call in calls)
    for pid in workers:
        own = [call for call in calls if call.pid == pid]
        assert len({call.thread for call in own if call.name in ("allocate", "free")}) == 1
        assert own[-1].held < 0.7 * max(call.held for call in own)


def test_workers_agree_on_a_batch_size_that_was_too_large_for_all(machine):
    card = machine(mib=1200)
    with servers.lookonce("--workers", 2, "--max-batch", 64, env=card.env) as server:
        eventually(lambda: count(server, "Serving on") == 2)
        [max_batch] = {model_of(server)["max_batch"] for _ in range(12)}
    assert 1 < max_batch < 64
    assert "out-of-memory" not in {call.name for call in card.calls()}


def test_a_lone_worker_with_a_dead_context_is_replaced(machine, jpeg):
    card = machine()
    with servers.lookonce("--cores", 1, "--max-batch", 1, env=card.env) as server:
        first = card.calls()[-1].pid
        card.kill_context(first)
        assert status(server, jpeg) == 503
        eventually(lambda: status(server, jpeg) == 200)
        assert card.calls()[-1].pid != first
        assert model_of(server)["provider"] == "CUDAExecutionProvider"
        assert count(server, "Replacing this worker, because its GPU fails every batch") == 1


def test_a_gpu_that_does_not_work_leaves_the_layout_of_a_cpu(machine, free_model):
    flags = "--model", free_model, "--cores", 8
    with servers.lookonce(*flags, env=machine(driver=12040).env) as server:
        eventually(lambda: count(server, "Serving on"))
        assert count(server, "Using the CPU, because CUDA is unavailable: the NVIDIA driver") == 1
        assert count(server, "Loaded") == 1
        assert model_of(server)["max_batch"] == 4


def test_a_gpu_that_is_asked_for_stops_start_up_with_the_cause(machine):
    run = cli_process("serve", "--device", "cuda", "--port", 0, env=os.environ | machine(mib=8).env)
    assert run.returncode == 1
    assert run.stderr.startswith("error: CUDA is unavailable: GPU 0 is out of memory")


def test_the_loss_of_cuda_graphs_is_told(machine, fp16_copy):
    model = onnx.load(fp16_copy)
    pixels = next(node for node in model.graph.node if node.op_type == "Sub").output[0]
    reader = next(node for node in model.graph.node if pixels in node.input)
    # CUDA has no Asinh, which leaves this node to the CPU.
    place = list(model.graph.node).index(reader)
    reader.input[0] = "squashed"
    model.graph.node.insert(place, onnx.helper.make_node("Asinh", [pixels], ["squashed"]))
    onnx.helper.set_model_props(model, {"lookonce": model.metadata_props[0].value})
    onnx.save(model, fp16_copy)
    flags = "--model", fp16_copy, "--cores", 1, "--max-batch", 1
    with servers.lookonce(*flags, env=machine().env) as server:
        served = model_of(server)
        assert (served["provider"], served["cuda_graphs"]) == ("CUDAExecutionProvider", False)
        assert count(server, f"{fp16_copy} runs without CUDA graphs")
