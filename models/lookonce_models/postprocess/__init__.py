"""Boxes, NMS and tracking."""
