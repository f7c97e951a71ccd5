"""PyTorch networks, their checkpoints, their export to ONNX, and making ONNX files faster."""
