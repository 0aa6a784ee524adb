"""Measurements of what a mask shows."""
