"""Bytes to upright RGB pixels, and drawing."""
