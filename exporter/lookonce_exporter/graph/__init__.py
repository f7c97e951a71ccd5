"""Trace a network into an ONNX graph, change its precision, and compare the results."""
