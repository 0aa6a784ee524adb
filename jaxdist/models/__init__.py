"""The models, their file format and the shipped weights."""
