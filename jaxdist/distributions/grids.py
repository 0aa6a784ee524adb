"""A grid is the increasing centres of a histogram's bins. They need not be evenly spaced."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxdist.errors import JaxdistError

ArrayLike = Array | np.ndarray | Sequence
Masses = Float[Array | np.ndarray, "*batch bins"]


def validate_histograms(grid: ArrayLike, **histograms: ArrayLike) -> list[Array | np.ndarray]:
    """The grid and then the histograms, as arrays. Raises if a shape does not match."""
    centres, *arrays = (
        x if isinstance(x, jax.Array) else np.asarray(x) for x in (grid, *histograms.values())
    )
    if centres.ndim != 1 or centres.size < 2:
        raise JaxdistError(f"grid must be 1-D with two or more bin centres, not {centres.shape}")
    if not isinstance(centres, jax.core.Tracer):
        values = np.asarray(centres, float)
        if not (np.isfinite(values).all() and (np.diff(values) > 0).all()):
            raise JaxdistError("grid must increase from each bin centre to the next, and be finite")
    shapes = {name: array.shape for name, array in zip(histograms, arrays, strict=True)}
    for name, shape in shapes.items():
        if shape[-1:] != centres.shape:
            raise JaxdistError(f"{name} has shape {shape}, but grid has {centres.size} bins")
    try:
        np.broadcast_shapes(*shapes.values())
    except ValueError:
        description = " and ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise JaxdistError(f"the leading axes of {description} do not broadcast") from None
    return [centres, *arrays]


def get_dtypes(*arrays: Array | np.ndarray) -> tuple[np.dtype, np.dtype]:
    """The result dtype for `arrays`, and the accumulator dtype: float32 at least."""
    result = jnp.result_type(*arrays, 1.0)
    return result, jnp.promote_types(result, jnp.float32)


def split_between_bins(
    values: Float[Array, "*shape"], grid: Float[Array, " bins"]
) -> tuple[Int[Array, "*shape"], Float[Array, "*shape"]]:
    """For each value, the bin below it and the fraction of its mass that goes to the next one."""
    # A bisection. `jnp.searchsorted` also orders NaNs, and takes four times as long on a CPU.
    lower, last = jnp.zeros(values.shape, jnp.int32), grid.size - 2
    for bit in reversed(range(last.bit_length())):
        candidate = jnp.minimum(lower + 2**bit, last)
        lower = jnp.where(values >= grid.take(candidate, mode="clip"), candidate, lower)
    return lower, jnp.clip((values - grid[lower]) / (grid[lower + 1] - grid[lower]), 0, 1)


def accumulate_masses(
    masses: Float[Array, "*#shape samples"],
    lower: Int[Array, "*#shape samples"],
    upper_fraction: Float[Array, "*#shape samples"],
    bins: int,
) -> Float[Array, "... bins"]:
    """Add up masses along the last axis, in the bins that `split_between_bins` chose."""
    shape = jnp.broadcast_shapes(masses.shape, lower.shape)
    rows = [index[..., None] for index in jnp.indices(lower.shape[:-1], sparse=True)]
    totals = jnp.zeros((*shape[:-1], bins), masses.dtype)
    totals = totals.at[..., *rows, lower].add(masses * (1 - upper_fraction))
    return totals.at[..., *rows, lower + 1].add(masses * upper_fraction)


def soft_histogram(samples: ArrayLike, grid: ArrayLike) -> Float[Array, "*batch bins"]:
    """A histogram whose gradient reaches its samples.

    Each sample is split linearly between the two nearest bins, so the histogram has the samples'
    own mean. One beyond the grid is clamped to its end, and gets no gradient.

    Args:
        samples: `(..., samples)`.
        grid: the increasing bin centres, `(bins,)`.

    Returns:
        Masses that sum to 1, `(..., bins)`, in the precision of `samples`.

    >>> soft_histogram([0.5, 2.0], [0.0, 1.0, 2.0]).tolist()
    [0.25, 0.25, 0.5]
    """
    values = jnp.asarray(samples)
    if values.shape[-1:] in ((), (0,)):
        raise JaxdistError(f"samples must lie along the last axis, but have shape {values.shape}")
    return _soft_histogram(values, *validate_histograms(grid))


@jax.jit
def _soft_histogram(samples: Array, grid: Array) -> Array:
    dtype, accumulator = get_dtypes(samples)
    splits = split_between_bins(samples.astype(accumulator), grid.astype(accumulator))
    counts = accumulate_masses(jnp.ones(samples.shape, accumulator), *splits, grid.size)
    return (counts / samples.shape[-1]).astype(dtype)
