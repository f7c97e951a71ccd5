"""Detectors of the transformers library, from the Hugging Face hub."""
