"""Run a graph on the CPU, CUDA or TensorRT."""
