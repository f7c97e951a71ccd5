"""Measure a detector against labelled pictures."""
