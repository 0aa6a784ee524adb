"""Run and resume `segment` on one input."""
