"""Open a model file: identify it, choose its device, and check its output."""
