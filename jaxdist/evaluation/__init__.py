"""Metrics, and scoring of saved results against ground truth."""
