"""Select, for each position, the samples of a clip that show the background there."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, UInt8

from jaxdist.distributions.histograms import (
    compute_colour_distance,
    compute_masked_median,
    compute_median,
)
from jaxdist.models.default.ghosts import find_revealing_samples
from jaxdist.models.ops.blocks import compute_block_means, split_blocks
from jaxdist.models.ops.planes import apply_box_filter, compute_brightness, dilate_mask

Cells = UInt8[Array, "samples 3 rows columns"]
SampleMask = Bool[Array, "samples rows columns"]

_SEED_FRACTION = 0.025
_MOTION_RADIUS = 1 / 6
_REFINEMENT_RADII = (1 / 2, 1 / 3, 1 / 5)
"""Radii of windows, as fractions of the frame's shorter side."""
_MIN_GHOST_SAMPLES = 16
"""With fewer, two samples that agree are too little evidence of a ghost."""
_MAX_DISTANCE = 30
_TOLERANCE = 18
"""In grey levels: the cap on a sample's distance, and the distance that still matches."""


def select_background_samples(cells: Cells, *, remove_ghosts: bool = True) -> SampleMask:
    """Where each sample shows the background. Every position has at least one.

    The first estimate is the median of the seeds: the samples with the least local motion. Seeds
    are then reselected by their distance from it over wide windows, which removes patches that are
    inconsistent with their surroundings. Every sample close to the final estimate is selected.

    Args:
        cells: a clip's samples in order of time, downscaled to about a quarter of their size.
        remove_ghosts: also test the estimate's edges, as `find_revealing_samples` does.
    """
    count = max(round(len(cells) * _SEED_FRACTION), min(3, (len(cells) + 1) // 2))
    side = min(cells.shape[2:])
    motion = _compute_motion(cells, int(side * _MOTION_RADIUS))

    def compute_distance(seeds: SampleMask) -> Float[Array, "samples rows columns"]:
        return compute_colour_distance(cells, compute_masked_median(cells, seeds[:, None])).astype(
            jnp.float32
        )

    def refine_seeds(seeds: SampleMask, radius: Array) -> tuple[SampleMask, None]:
        disagreement = apply_box_filter(jnp.minimum(compute_distance(seeds), _MAX_DISTANCE), radius)
        return _select_lowest(disagreement + motion, count), None

    radii = jnp.array([int(side * fraction) for fraction in _REFINEMENT_RADII])
    seeds, _ = jax.lax.scan(refine_seeds, _select_lowest(motion, count), radii)
    if remove_ghosts and len(cells) >= _MIN_GHOST_SAMPLES:
        estimate = compute_masked_median(cells, seeds[:, None])
        revealing = jax.vmap(dilate_mask)(find_revealing_samples(cells, estimate, _TOLERANCE))
        seeds = jnp.where(revealing.any(axis=0), revealing, seeds)
    return seeds | (apply_box_filter(jnp.maximum(compute_distance(seeds) - _TOLERANCE, 0), 1) < 1)


def select_background_blocks(
    samples: UInt8[Array, "samples 3 rows columns"], *, remove_ghosts: bool
) -> SampleMask:
    """`select_background_samples` for blocks, but all samples where most agree with it.

    That preserves the variance of a background that is usually visible.
    """
    rows, columns = samples.shape[2:]
    selected = select_background_samples(
        jax.lax.map(lambda blocks: compute_block_means(split_blocks(blocks)), samples),
        remove_ghosts=remove_ghosts,
    )
    selected = selected.repeat(2, axis=1).repeat(2, axis=2)[:, :rows, :columns]
    estimate = compute_masked_median(samples, selected[:, None])
    return selected | ~dilate_mask(
        compute_colour_distance(compute_median(samples), estimate) > _TOLERANCE
    )


def _compute_motion(cells: Cells, radius: int) -> Float[Array, "samples rows columns"]:
    """Difference from the adjacent samples, averaged over a window of `radius`."""
    if len(cells) == 1:
        return jnp.zeros((1, *cells.shape[2:]))
    brightness = compute_brightness(cells)
    # Relative to the brightness, or dark objects would show less motion than a bright background.
    change = compute_colour_distance(cells[1:], cells[:-1]) * (
        256 / (brightness[1:] + brightness[:-1] + 32)
    )
    change = apply_box_filter(change, radius)
    before, after = jnp.concatenate([change[:1], change]), jnp.concatenate([change, change[-1:]])
    return jnp.minimum(before, after) + 0.2 * jnp.maximum(before, after)


def _select_lowest(scores: Float[Array, "samples rows columns"], count: int) -> SampleMask:
    """The `count` lowest scores at each position, and any that tie with them."""

    def insert(lowest: list[Array], score: Array) -> tuple[list[Array], None]:
        ordered = []
        for value in lowest:
            ordered.append(jnp.minimum(value, score))
            score = jnp.maximum(value, score)
        return ordered, None

    lowest, _ = jax.lax.scan(insert, [jnp.full_like(scores[0], jnp.inf)] * count, scores)
    return scores <= lowest[-1]


def resample_selected(
    samples: UInt8[Array, "samples *planes rows columns"], selected: SampleMask, count: int
) -> UInt8[Array, "count *planes rows columns"]:
    """At each position, `count` of the selected samples, evenly spaced and repeated if need be."""
    ranks = (jnp.arange(count)[:, None, None] + 0.5) / count * selected.sum(axis=0)

    def advance(carry: tuple[Array, Array], is_selected: Array) -> tuple[tuple[Array, Array], None]:
        rank = carry[0] + is_selected
        return (rank, carry[1] + (rank < ranks)), None

    start = jnp.zeros(selected.shape[1:], jnp.float32), jnp.zeros(ranks.shape, jnp.int32)
    (_, index), _ = jax.lax.scan(advance, start, selected)
    return jnp.take_along_axis(
        samples, jnp.expand_dims(index, range(1, samples.ndim - 2)), axis=0, mode="clip"
    )
