"""The background samples, and the statistics that change only with them."""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, UInt8

from jaxdist.distributions.histograms import compute_colour_distance, compute_median
from jaxdist.models.ops.blocks import Blocks, Subpixels, compute_block_means, replace_block_means
from jaxdist.models.ops.planes import get_neighbours, pad_edges

DETAIL_SAMPLE_COUNT = 4


class BackgroundStats(NamedTuple):
    samples: UInt8[Array, "samples 3 rows columns"]
    median: Blocks
    low: Blocks
    high: Blocks
    """The minimum and maximum of `median` over the 3x3 neighbourhood."""
    spread: UInt8[Array, "rows columns"]
    """The median distance of the samples from `median`."""
    image: Subpixels
    """`median` at full resolution, with the subpixel detail of recent frames that matched it."""


@jax.jit
def compute_background_stats(
    samples: UInt8[Array, "samples 3 rows columns"],
    frames: UInt8[Array, "frames 4 3 rows columns"],
) -> BackgroundStats:
    """Summarise `samples`, with subpixel detail from `frames`, oldest first."""
    median = compute_median(samples)
    neighbours = get_neighbours(pad_edges(median, 1), 1).values()
    low, high = reduce(jnp.minimum, neighbours), reduce(jnp.maximum, neighbours)
    spread = compute_median(compute_colour_distance(samples, median))

    def blend_detail(image: Subpixels, frame: Subpixels) -> Subpixels:
        matches = compute_colour_distance(compute_block_means(frame), median) // 2 <= spread + 3
        return jnp.where(matches, (image | frame) - ((image ^ frame) >> 1), image)

    return BackgroundStats(
        samples,
        median,
        low,
        high,
        spread,
        replace_block_means(reduce(blend_detail, frames), median),
    )
