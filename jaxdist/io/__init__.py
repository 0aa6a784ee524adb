"""Files, directories, images and tables on disk. No JAX."""
