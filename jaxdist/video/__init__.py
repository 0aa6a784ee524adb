"""Video input and output: files, image sequences and live streams. No JAX."""
