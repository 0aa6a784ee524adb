"""The vessel and crack models."""
