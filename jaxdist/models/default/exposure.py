"""Compensate for changes of exposure and white balance."""

import math
from functools import reduce

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxdist.models.ops.blocks import Blocks, Subpixels
from jaxdist.models.ops.planes import to_uint8

_MAX_GAIN = 3.0
_PROBE_COUNT = 256


def estimate_gain(
    frame: Blocks, background: Blocks, previous: Float[Array, " 3"]
) -> Float[Array, " 3"]:
    """The factor for each channel that gives the frame the background's exposure.

    It is the mode of their ratio if enough probes support it, or else `previous`.
    """
    # Golden-ratio steps cover an image of any width evenly.
    indices = (np.arange(_PROBE_COUNT) * 0.618034 % 1 * frame[0].size).astype(np.int32)
    current, reference = (image.reshape(3, -1)[:, indices] + 4.0 for image in (frame, background))
    ratios = jnp.log(reference / current)
    usable = reduce(
        jnp.logical_and,
        (jnp.minimum(current, reference) > 12) & (jnp.maximum(current, reference) < 254),
    )
    candidates = math.log(_MAX_GAIN) * np.linspace(-1, 1, 45, dtype=np.float32)[:, None]
    # All channels must agree, which rejects coloured objects.
    errors = (((jnp.where(usable, ratio, 9) - candidates) / 0.12) ** 2 for ratio in ratios)
    votes = 1 - jnp.minimum(reduce(jnp.maximum, errors), 1)
    # The prior favours a gain of 1.
    weights = votes[(votes.sum(axis=1) * (1 - 0.45 * np.abs(candidates[:, 0]))).argmax()]
    support = weights.sum()
    gain = (ratios * weights).sum(axis=1) / (support + 1e-6)
    # Undercompensation (0.9) lets the samples converge to a lasting change.
    confidence = jnp.clip(support / (0.1 * usable.size) - 1, 0, 1)
    return jnp.exp(0.9 * gain * confidence + 0.95 * jnp.log(previous) * (1 - confidence))


def apply_gain(
    frame: Subpixels, gain: Float[Array, " 3"], background: Subpixels | Blocks
) -> Subpixels:
    """Apply `gain`. Saturated values (>= 250) become `max(adjusted, background)`."""
    adjusted = to_uint8((frame + 4.0) * gain[:, None, None] - 4)
    return jnp.where(frame >= 250, jnp.maximum(adjusted, background), adjusted)
