"""Measure a detector against labelled images."""
