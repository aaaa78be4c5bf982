"""Forests, networks, the segmenter that joins them, and model files."""
