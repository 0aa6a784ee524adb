"""Image features: how each 2x2 block differs from its neighbourhood.

They hold no absolute colour, since differences generalise across cameras far better.
"""

from collections.abc import Sequence
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxdist.distributions.histograms import count_true
from jaxdist.models.ops.blocks import split_frame
from jaxdist.models.ops.planes import Image, apply_softsign, get_neighbours, pad_edges, to_uint8
from jaxdist.models.ops.scaling import upscale_bilinear

EXTRA_FEATURE_COUNT = 11
EDGES = (-1.5, -0.5, 0.0, 0.5, 1.5)
"""Between the histograms' bins, in units of the local contrast."""
GRID = np.array([-2.0, -1.0, -0.25, 0.25, 1.0, 2.0])
RECEPTIVE_RADIUS_PIXELS = 48
"""How far `extract_features` looks for the local contrast, in pixels."""

_DIRECTION_COUNT = 12
_MAX_BLACK_LEVEL = 22
_LEVELS_PER_CONTRAST_UNIT = 24


def compute_local_mean(
    plane: Float[Array, "rows columns"], cell: int
) -> Float[Array, "rows columns"]:
    """A smooth mean over about three cells a side."""
    padded = jnp.pad(plane, [(cell, cell + -side % cell) for side in plane.shape], "symmetric")
    sums = jax.lax.reduce_window(padded, 0.0, jax.lax.add, (cell, cell), (cell, cell), "VALID")
    sums = sums[:-2] + 2 * sums[1:-1] + sums[2:]
    means = (sums[:, :-2] + 2 * sums[:, 1:-1] + sums[:, 2:]) / (16 * cell**2)
    return upscale_bilinear(means, cell)[: plane.shape[0], : plane.shape[1]]


def _compute_contrast(
    grey: Float[Array, "pixels rows columns"], cell: int
) -> tuple[Float[Array, "pixels rows columns"], Float[Array, "rows columns"]]:
    """Each pixel's brightness relative to the local mean, and the local magnitude of that."""
    local_mean = compute_local_mean(reduce(jnp.add, grey) / len(grey), cell)
    relative = (grey - local_mean) / (local_mean + 8)
    # Averaging square roots keeps one strong edge from hiding the faint lines beside it.
    roots = reduce(jnp.add, jnp.sqrt(jnp.abs(relative))) / len(grey)
    return relative, 1.5 * compute_local_mean(roots, cell) ** 2 + 0.01


def normalize_brightness(
    grey: Float[Array, "rows columns"], cell: int, *, surround: bool
) -> Float[Array, "rows columns"]:
    """Brightness relative to the local mean. With `surround`, a black border is excluded."""
    eroded = reduce(jnp.minimum, get_neighbours(pad_edges(grey, 2), 2).values())
    inside = jnp.float32(eroded > _MAX_BLACK_LEVEL * surround - 1)
    local_mean = compute_local_mean(grey * inside, cell) / (compute_local_mean(inside, cell) + 1e-3)
    return (grey - local_mean) / (local_mean + 8) * inside


def apply_line_filters(plane: Float[Array, "rows columns"], length: int) -> list[Array]:
    """Of the means along short lines through each pixel: the minimum, and that minus their mean."""
    steps = np.arange(length) - length // 2
    angles = np.pi * np.arange(_DIRECTION_COUNT) / _DIRECTION_COUNT
    neighbours = get_neighbours(pad_edges(plane, length // 2), length // 2)
    lines = (np.rint(np.outer(steps, [np.sin(x), np.cos(x)])).astype(int) for x in angles)
    means = [reduce(jnp.add, (neighbours[y, x] for y, x in line)) / length for line in lines]
    lowest = reduce(jnp.minimum, means)
    return [lowest, lowest - reduce(jnp.add, means) / _DIRECTION_COUNT]


def extract_features(
    image: Image, mix: Sequence[float], radii: Sequence[int]
) -> Float[Array, "features rows columns"]:
    """For each 2x2 block, a cumulative histogram for a ring at each radius, then other features.

    `mix` makes grey from red, green and blue. The radii are in blocks.
    """
    red, green, blue = jnp.unstack(jnp.float32(split_frame(image)), axis=1)
    grey = mix[0] * red + mix[1] * green + mix[2] * blue
    relative, contrast = _compute_contrast(grey, 4)
    levels = to_uint8(reduce(jnp.add, relative) / (4 * contrast) * _LEVELS_PER_CONTRAST_UNIT + 128)
    (rows, columns), margin = levels.shape, max(radii)
    padded = jnp.pad(levels, margin, "symmetric")
    edges = levels + _LEVELS_PER_CONTRAST_UNIT * jnp.float32(EDGES)[:, None, None]
    limits = jnp.clip(edges, 0, 255).astype(jnp.uint8)

    def compute_ring_histogram(radius: int) -> Array:
        angles = 2 * np.pi * np.arange(_DIRECTION_COUNT) / _DIRECTION_COUNT
        offsets = margin + np.rint(radius * np.array([np.sin(angles), np.cos(angles)])).astype(int)
        ring = (padded[y : y + rows, x : x + columns] for y, x in offsets.T)
        return count_true(neighbour <= limits for neighbour in ring) / _DIRECTION_COUNT

    brightness = reduce(jnp.add, grey) + 32
    chromas = (reduce(jnp.add, channel - grey) / brightness for channel in (red, blue))
    return jnp.concatenate(
        [
            *map(compute_ring_histogram, radii),
            2 * apply_softsign(relative, 3 * contrast),
            2 * apply_softsign(relative, 0.5),
            jnp.stack([apply_softsign(x - compute_local_mean(x, 4), 0.1) for x in chromas]),
            2 * apply_softsign(contrast[None], 0.08) - 1,
        ]
    )
