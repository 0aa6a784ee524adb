"""Per-pixel histograms of the differences between a frame and its history.

Images are planar uint8 here. Sums over samples are unrolled, because XLA on a CPU fuses those
into one vectorised pass and runs a reduction over the same axis twenty times slower.
"""

import math
from collections.abc import Iterable, Sequence
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, UInt8

from jaxdist.errors import JaxdistError


def compute_colour_distance(
    first: UInt8[Array, "... channels height width"],
    second: UInt8[Array, "... channels height width"],
) -> UInt8[Array, "... height width"]:
    """The largest absolute difference over the channels."""
    differences = jnp.maximum(first, second) - jnp.minimum(first, second)
    return reduce(jnp.maximum, (differences[..., c, :, :] for c in range(differences.shape[-3])))


def count_true(conditions: Iterable[Array]) -> UInt8[Array, "..."]:
    """The number of true conditions, up to 255."""
    return reduce(jnp.add, (condition.astype(jnp.uint8) for condition in conditions))


def compute_cumulative_histogram(
    history: UInt8[Array, "samples channels height width"],
    frame: UInt8[Array, "channels height width"],
    thresholds: Sequence[int],
) -> Float[Array, "thresholds height width"]:
    """For each pixel, the fraction of its history within each colour distance of the frame."""
    if len(history) > 255:
        raise JaxdistError(f"a history holds at most 255 samples, not {len(history)}")
    edges = jnp.array(thresholds, jnp.uint8)[:, None, None]
    # The barrier keeps XLA from finding the distances again for each threshold.
    distances = jax.lax.optimization_barrier(compute_colour_distance(history, frame))
    within = count_true(distance <= edges for distance in distances)
    return within.astype(jnp.float32) / len(history)


def convert_to_masses(cumulative: Float[Array, "..."], axis: int) -> Float[Array, "..."]:
    """Difference cumulative fractions into masses. The last bin holds the remainder."""
    return jnp.diff(cumulative, axis=axis, prepend=0.0, append=1.0)


def difference_histogram(
    history: ArrayLike,
    frame: ArrayLike,
    thresholds: Sequence[int],
) -> Float[Array, "bins height width"]:
    """For each pixel, the fraction of its history at each colour distance from the frame.

    Bin `i` holds the distances above `thresholds[i - 1]` and up to `thresholds[i]`, and a last
    bin holds the rest.

    Args:
        history: uint8 `(samples, channels, height, width)`, with up to 255 samples.
        frame: uint8 `(channels, height, width)`.
        thresholds: increasing distances, in grey levels.
    """
    history, frame = jnp.asarray(history), jnp.asarray(frame)
    shapes_match = history.shape[1:] == frame.shape and frame.ndim == 3
    if not shapes_match or {history.dtype, frame.dtype} != {np.dtype(np.uint8)}:
        raise JaxdistError(
            "expected a uint8 history (samples, channels, height, width) and one such sample, "
            f"not {history.dtype} {history.shape} and {frame.dtype} {frame.shape}"
        )
    return convert_to_masses(compute_cumulative_histogram(history, frame, thresholds), axis=0)


def compute_bin_centres(thresholds: Sequence[int]) -> Float[np.ndarray, " bins"]:
    """The middle of each bin of `difference_histogram`, in grey levels."""
    edges = np.array([-1, *thresholds, 255])
    return (edges[:-1] + 1 + edges[1:]) / 2


def compute_median(samples: UInt8[Array, " samples *shape"]) -> UInt8[Array, "*shape"]:
    """The upper median of up to 255 samples."""
    return _select_by_rank(samples, (len(samples) + 1) // 2)


def compute_masked_median(
    samples: UInt8[Array, " samples *shape"], mask: Bool[Array, "samples *#shape"]
) -> UInt8[Array, "*shape"]:
    """The upper median of the samples where `mask` is true, of up to 255."""
    total = jnp.sum(mask, axis=0, dtype=jnp.uint8)
    # Set to zero, the others fall below every rank that is asked for.
    return _select_by_rank(jnp.where(mask, samples, 0), total - (total >> 1))


@jax.jit
def _select_by_rank(
    samples: UInt8[Array, " samples *shape"], rank: int | Array
) -> UInt8[Array, "*shape"]:
    """The `rank`th highest sample, found bit by bit, which is faster than sorting."""

    # Counting in two stages takes as long to run, and a fraction of the time to trace.
    side = math.isqrt(len(samples))
    split = len(samples) // side * side
    groups = samples[:split].reshape(-1, side, *samples.shape[1:])

    def resolve_bit(index: Array, result: Array) -> Array:
        candidate = result | (128 >> index).astype(jnp.uint8)
        counts = [
            *count_true(group >= candidate for group in groups),
            *(samples[split:] >= candidate),
        ]
        return jnp.where(count_true(counts) >= rank, candidate, result)

    return jax.lax.fori_loop(0, 8, resolve_bit, jnp.zeros_like(samples[0]))
