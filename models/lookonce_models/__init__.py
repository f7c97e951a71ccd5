"""Image in, detections out. No HTTP and no PyTorch."""
