"""Detections and their boxes: NMS, and the merging of tiles."""
