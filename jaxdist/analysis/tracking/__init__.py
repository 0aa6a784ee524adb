"""Tracks from masks, and the test of coherent motion."""
