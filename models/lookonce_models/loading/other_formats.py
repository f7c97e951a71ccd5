"""What to do with a model's file that is in a format which lookonce does not run."""

from pathlib import Path

FROM_PYTORCH = (
    "It looks like a PyTorch file: export it to ONNX with the tool that made it, "
    "such as `yolo export model={path} format=onnx`"
)
FROM_OURS = "Turn it into ONNX with `lookonce export {path} --out model.onnx`"
FROM_OTHER = "It looks like another runtime's file: export the model to ONNX instead"
BY_SUFFIX = {
    **dict.fromkeys((".pt", ".pth", ".ckpt", ".torchscript"), FROM_PYTORCH),
    **dict.fromkeys((".weights", ".safetensors"), FROM_OURS),
    **dict.fromkeys((".engine", ".tflite", ".pb", ".h5", ".keras", ".xml", ".mlmodel"), FROM_OTHER),
}


def advice_for(path: Path) -> str:
    """By its name or, since people rename such files to `.onnx`, its first bytes. May be empty."""
    with path.open("rb") as file:
        start = file.read(128)
    if start.startswith(b"version https://git-lfs"):
        return "It is only a pointer of Git LFS: fetch the model itself with `git lfs pull`"
    if start.startswith(b"PK") and b"/data.pkl" in start:
        return FROM_PYTORCH.format(path=path)
    return BY_SUFFIX.get(path.suffix.lower(), "").format(path=path)
