"""Samplers of training examples."""
