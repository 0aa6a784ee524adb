"""Losses and running scores for masks."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Scalar, UInt8

from jaxdist.evaluation.masks import is_scored
from jaxdist.io.labels import FOREGROUND
from jaxdist.training.loop import Metrics


def compute_mask_loss(
    logits: Float[Array, "batch height width"], labels: UInt8[Array, "batch height width"]
) -> Metrics:
    """Cross-entropy, plus a Dice loss for each crop so that small objects count."""
    expected, scored = labels == FOREGROUND, is_scored(labels)
    # Optax's version costs a sixth of a training step on a CPU, where `log1p` is not vectorised.
    likelihood = jax.nn.sigmoid(jnp.where(expected, logits, -logits))
    cross_entropy = -(jnp.log(likelihood + 1e-12) * scored).mean()
    probability = jax.nn.sigmoid(logits) * scored
    # In a crop with little or no foreground, errors are weighed against this many pixels.
    smoothing_pixels = 0.02 * labels[0].size
    totals = (probability + expected).sum((1, 2)) + smoothing_pixels
    dice = jnp.abs(probability - expected).sum((1, 2)) / totals
    return {
        "loss": cross_entropy + dice.mean(),
        "cross_entropy": cross_entropy,
        "f_measure": compute_f_measure((logits > 0) & scored, expected),
    }


def compute_f_measure(predicted: Array, expected: ArrayLike) -> Scalar:
    return 2 * jnp.sum(predicted & expected) / jnp.maximum(predicted.sum() + jnp.sum(expected), 1)
