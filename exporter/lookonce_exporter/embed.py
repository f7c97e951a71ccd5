"""Make a checkpoint the embedded model: `python -m lookonce_exporter.embed --help`."""

import json
from pathlib import Path

import numpy as np
import onnx
import typer
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from lookonce_exporter.checkpoints import Checkpoint
from lookonce_exporter.export import Exporter
from lookonce_exporter.files import with_checksum
from lookonce_exporter.networks import building
from lookonce_models import embedded
from lookonce_models.datasets import photos_in

# Smaller tensors stay in fp32: halving them would save little.
LARGE = 20_000


def embed(
    checkpoint: Path, photos: Path, training_data: str, folder: Path = embedded.FOLDER
) -> None:
    """Write the checkpoint in fp16, an int8 file calibrated on PHOTOS, and an fp16 graph."""
    source = Checkpoint.load(checkpoint)
    name = building.new_card(source.card.network, source.card.labels).name.partition("_")[0]
    card = source.card.model_copy(update={"name": name, "training_data": training_data})
    halved = {
        name: tensor.half() if tensor.numel() >= LARGE else tensor
        for name, tensor in source.weights.items()
    }
    stored, int8, fp16 = (
        folder / path.name for path in (embedded.CHECKPOINT, embedded.INT8, embedded.FP16)
    )
    Checkpoint(card, halved).save(stored)

    exporter = Exporter(Checkpoint.load(stored).network(), card, photos_in(photos))
    exporter.export(int8, "int8")
    model = exporter.graph("fp16")
    exporter.write(model, fp16, "fp16")
    _share_weights(model.graph, stored)
    fp16.write_bytes(with_checksum(model))
    exporter.check(fp16, "fp16")


def _share_weights(graph: onnx.GraphProto, checkpoint: Path) -> None:
    """Point the graph's large weights at the checkpoint's bytes.

    The graph's are the checkpoint's times a factor for each filter, from the folded
    normalisation. That product becomes nodes, which ONNX Runtime folds again when it loads.
    """
    stored, spans = load_file(checkpoint), _spans(checkpoint)
    for tensor in list(graph.initializer):
        name = tensor.name
        if name not in stored or stored[name].dtype != np.float16:
            continue
        raw, folded = stored[name].astype(np.float64), numpy_helper.to_array(tensor)
        factor = (raw * folded).sum((1, 2, 3), keepdims=True)
        factor /= np.square(raw).sum((1, 2, 3), keepdims=True) + 1e-30
        graph.initializer.append(
            numpy_helper.from_array(factor.astype(np.float32), f"{name}/factor")
        )

        offset, length = spans[name]
        onnx.external_data_helper.set_external_data(tensor, checkpoint.name, offset, length)
        tensor.ClearField("raw_data")
        tensor.name = f"{name}/stored"
        for node in (
            helper.make_node("Cast", [f"{name}/folded"], [name], to=TensorProto.FLOAT16),
            helper.make_node("Mul", [f"{name}/raw", f"{name}/factor"], [f"{name}/folded"]),
            helper.make_node("Cast", [tensor.name], [f"{name}/raw"], to=TensorProto.FLOAT),
        ):
            graph.node.insert(0, node)


def _spans(path: Path) -> dict[str, tuple[int, int]]:
    """Each tensor's offset and length. The file is a header's length, the header, then data."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = file.tell()
    del header["__metadata__"]
    offsets = {name: entry["data_offsets"] for name, entry in header.items()}
    return {name: (data + start, end - start) for name, (start, end) in offsets.items()}


if __name__ == "__main__":
    typer.run(embed)
