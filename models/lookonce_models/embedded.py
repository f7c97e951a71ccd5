"""The model that ships in the wheel."""

from pathlib import Path

NAME = "default"
FOLDER = Path(__file__).parent / "weights"
INT8 = FOLDER / "default-int8.onnx"
# The fp16 graph reads its weights out of the checkpoint, so they are stored once.
FP16 = FOLDER / "default-fp16.onnx"
CHECKPOINT = FOLDER / "default.safetensors"
