"""Update rules for a network without an update mask, and the timeout of `rule_version = 1`."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Scalar, UInt8

from jaxdist.models.ops.planes import dilate_mask

Mask = Bool[Array, "rows columns"]
Distances = UInt8[Array, "rows columns"]

_MAX_FLICKER_RATE, _FLICKER_FRAMES = 0.15, 30
_FLICKER_DISTANCE, _MOTION_DISTANCE, _OBJECT_DISTANCE = 16, 18, 80


def compute_rule_exclusion(
    foreground: Mask,
    excluded: Mask,
    flicker: Float[Array, "rows columns"],
    distances: tuple[Distances, Distances],
    motion: Distances,
    static: Mask,
) -> tuple[Mask, Float[Array, "rows columns"]]:
    """The blocks to keep out of the samples, and the next `flicker`.

    `distances` are those of the previous and the current frame from the median.
    """
    crossed = (distances[0] > _FLICKER_DISTANCE) != (distances[1] > _FLICKER_DISTANCE)
    flicker += ((crossed & ~static) - flicker) / _FLICKER_FRAMES
    # Foreground that appears with low contrast and without motion is an illumination change.
    tracked = dilate_mask(
        excluded | (motion > _MOTION_DISTANCE) | (distances[1] > _OBJECT_DISTANCE)
    )
    return foreground & tracked & (flicker <= _MAX_FLICKER_RATE), flicker


def select_forced_samples(
    phases: Float[Array, " samples"], period: Scalar
) -> Bool[Array, " samples"]:
    """The samples that timed-out blocks replace in this frame: most of them within 1 s."""
    return jnp.less(phases, 3 * period)
