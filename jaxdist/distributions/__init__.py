"""Histograms, arithmetic on random variables, and Flax layers over them."""
