"""PyTorch networks, their checkpoints, and their export to ONNX."""
