"""ADNN's input: for each pixel and channel, a fine histogram of history minus present."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8, UInt16

LEVEL_COUNT = 101
GRID = np.linspace(-1, 1, 2 * LEVEL_COUNT - 1)

_TAPS = np.array([0.0591, 0.4931, 1, 0.4931, 0.0591], np.float32)


def blur_and_quantize(frame: UInt8[Array, "height width 3"]) -> UInt8[Array, "height width 3"]:
    """A 5x5 Gaussian blur, then each value as a level from 0 to 100."""
    height, width = frame.shape[:2]
    padded = jnp.pad(frame, [(2, 2), (2, 2), (0, 0)], "edge").reshape(height + 4, -1)
    rows = sum(tap * padded[k : k + height] for k, tap in enumerate(_TAPS))
    blurred = sum(
        tap * jnp.asarray(rows)[:, 3 * k : 3 * (k + width)] for k, tap in enumerate(_TAPS)
    )
    levels = jnp.rint(blurred * ((LEVEL_COUNT - 1) / 255 / _TAPS.sum() ** 2))
    return levels.astype(jnp.uint8).reshape(frame.shape)


def increment_counts(
    counts: UInt16[Array, "*pixels levels"], levels: UInt8[Array, "*pixels"]
) -> UInt16[Array, "*pixels levels"]:
    cells = jnp.arange(levels.size) * LEVEL_COUNT + levels.ravel()
    added = counts.ravel().at[cells].add(1, unique_indices=True, indices_are_sorted=True)
    return added.reshape(counts.shape)


def compute_difference_masses(
    counts: UInt16[Array, "*pixels levels"], levels: UInt8[Array, "*pixels"]
) -> Float[Array, "*pixels bins"]:
    """Masses on `GRID`: the counts of each level, shifted so that the present level is at zero."""
    rows = counts.reshape(-1, LEVEL_COUNT).astype(jnp.float32)
    rows = jnp.pad(
        rows / rows.sum(axis=1, keepdims=True), [(0, 0), (LEVEL_COUNT - 1, LEVEL_COUNT - 1)]
    )
    shift = jax.vmap(lambda row, level: jax.lax.dynamic_slice(row, [level], [len(GRID)]))
    return shift(rows, levels.ravel().astype(jnp.int32)).reshape(*levels.shape, len(GRID))
