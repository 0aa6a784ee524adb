"""Labelled clips for closed-loop training, rendered in JAX so that an accelerator can make them."""
