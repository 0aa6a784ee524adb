"""Arithmetic on independent random variables that are given as histograms."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxdist.distributions.grids import (
    ArrayLike,
    Masses,
    accumulate_masses,
    get_dtypes,
    split_between_bins,
    validate_histograms,
)
from jaxdist.errors import JaxdistError

Operation = Callable[..., Any]

_MAX_MATRIX_ENTRIES = 2**22  # Of the transition matrices in memory at once.


def push_forward(operation: Operation, x: ArrayLike, kernel: ArrayLike, grid: ArrayLike) -> Masses:
    """The masses of `operation(X, K)`, for independent X and K.

    Mass `x[i] * kernel[j]` goes to `operation(grid[i], grid[j])`. It is split linearly between the
    two nearest bins and clamped at the ends, so none is lost. An undefined outcome, such as 0 / 0,
    counts as 0. `mass_outside` measures both cases.

    Args:
        operation: any elementwise function of two arrays.
        x: masses of X, `(..., bins)`.
        kernel: masses of K, `(..., bins)`. Leading axes broadcast against those of `x`.
        grid: the increasing bin centres, `(bins,)`. They need not be evenly spaced.

    Returns:
        A JAX array in the precision of `x` and `kernel`. If all three arrays are NumPy's, the
        masses are float64 and JAX's doubles are off, it is a float64 NumPy array.

    >>> push_forward(lambda a, b: (a + b) / 2, [1.0, 0, 0], [0, 0, 1.0], [0, 1, 2]).tolist()
    [0.0, 1.0, 0.0]
    """
    return _apply_to_outcomes(_push_forward, operation, x, kernel, grid)


def sum_distribution(x: ArrayLike, kernel: ArrayLike, grid: ArrayLike) -> Masses:
    """The masses of X + K. The arguments are those of `push_forward`.

    >>> sum_distribution([0.5, 0.5, 0.0], [0.5, 0.5, 0.0], [0.0, 1.0, 2.0]).tolist()
    [0.25, 0.5, 0.25]
    """
    return push_forward(jnp.add, x, kernel, grid)


def difference_distribution(x: ArrayLike, kernel: ArrayLike, grid: ArrayLike) -> Masses:
    """The masses of X - K.

    >>> difference_distribution([0.0, 0.5, 0.5], [0.0, 0.0, 1.0], [-1.0, 0.0, 1.0]).tolist()
    [0.5, 0.5, 0.0]
    """
    return push_forward(jnp.subtract, x, kernel, grid)


def product_distribution(x: ArrayLike, kernel: ArrayLike, grid: ArrayLike) -> Masses:
    """The masses of X * K.

    >>> product_distribution([0.0, 0.5, 0.5], [0.0, 1.0, 0.0], [0.0, 0.5, 1.0]).tolist()
    [0.25, 0.75, 0.0]
    """
    return push_forward(jnp.multiply, x, kernel, grid)


def quotient_distribution(x: ArrayLike, kernel: ArrayLike, grid: ArrayLike) -> Masses:
    """The masses of X / K. Division by 0 goes to the end of the grid that has the sign of X.

    >>> quotient_distribution([0.0, 0.0, 1.0], [0.5, 0.0, 0.5], [0.0, 1.0, 2.0]).tolist()
    [0.0, 0.5, 0.5]
    """
    return push_forward(jnp.divide, x, kernel, grid)


def minimum_distribution(x: ArrayLike, kernel: ArrayLike, grid: ArrayLike) -> Masses:
    """The masses of the minimum of X and K.

    >>> minimum_distribution([0.5, 0.5], [0.5, 0.5], [0.0, 1.0]).tolist()
    [0.75, 0.25]
    """
    return push_forward(jnp.minimum, x, kernel, grid)


def maximum_distribution(x: ArrayLike, kernel: ArrayLike, grid: ArrayLike) -> Masses:
    """The masses of the maximum of X and K.

    >>> maximum_distribution([0.5, 0.5], [0.5, 0.5], [0.0, 1.0]).tolist()
    [0.25, 0.75]
    """
    return push_forward(jnp.maximum, x, kernel, grid)


class Outside(NamedTuple):
    below: Float[Array | np.ndarray, "*batch"]
    above: Float[Array | np.ndarray, "*batch"]
    undefined: Float[Array | np.ndarray, "*batch"]


def mass_outside(operation: Operation, x: ArrayLike, kernel: ArrayLike, grid: ArrayLike) -> Outside:
    """The mass that `push_forward` moved from `below` the grid, `above` it, or `undefined`.

    >>> float(mass_outside(jnp.add, [0.5, 0.5], [0.5, 0.5], [0.0, 1.0]).above)
    0.25
    """
    return _apply_to_outcomes(_mass_outside, operation, x, kernel, grid)


def _apply_to_outcomes(
    compute: Callable[..., Any], operation: Operation, *arguments: ArrayLike
) -> Any:
    grid, x, kernel = validate_histograms(arguments[2], x=arguments[0], kernel=arguments[1])

    def run() -> Any:
        # Outside `jit`, so that a new lambda compiles nothing, and may close over traced values.
        centres = jnp.asarray(grid, get_dtypes(x, kernel)[1])
        outcomes = operation(*jnp.meshgrid(centres, centres, indexing="ij"))
        if jnp.shape(outcomes) != 2 * grid.shape:
            raise JaxdistError(
                f"operation must work elementwise, but made {jnp.shape(outcomes)} "
                f"from two arrays of shape {2 * grid.shape}"
            )
        return compute(jnp.asarray(outcomes, centres.dtype), x, kernel, centres)

    all_numpy = all(isinstance(array, np.ndarray) for array in (x, kernel, grid))
    if all_numpy and np.float64 in (x.dtype, kernel.dtype) and not jax.enable_x64.value:
        # JAX would round these to float32, and while its doubles are off it cannot hold the result.
        with jax.enable_x64(), jax.ensure_compile_time_eval():
            return jax.device_get(run())
    return run()


_einsum = partial(jnp.einsum, precision="highest")


@jax.jit
def _mass_outside(outcomes: Array, x: Array, kernel: Array, grid: Array) -> Outside:
    rounding = 4 * jnp.finfo(grid.dtype).eps * jnp.abs(grid).max()
    regions = outcomes < grid[0] - rounding, outcomes > grid[-1] + rounding, jnp.isnan(outcomes)
    masses = (
        _einsum("...i,ij,...j->...", x, region.astype(grid.dtype), kernel) for region in regions
    )
    return Outside(*(mass.astype(get_dtypes(x, kernel)[0]) for mass in masses))


@jax.jit
def _push_forward(outcomes: Array, x: Array, kernel: Array, grid: Array) -> Array:
    dtype, bins = get_dtypes(x, kernel)[0], grid.size
    x, kernel = x.astype(grid.dtype), kernel.astype(grid.dtype)
    if kernel.size > x.size:  # Build matrices from whichever side has fewer histograms.
        x, kernel, outcomes = kernel, x, outcomes.T
    # Without the barrier, XLA would work through a constant grid slowly as it compiles.
    outcomes = jax.lax.optimization_barrier(jnp.nan_to_num(outcomes))
    splits = split_between_bins(outcomes, grid)

    def apply(x: Array, kernel: Array) -> Array:
        # Row `i` of a kernel's matrix is the result for an X that has all its mass in bin `i`.
        return _einsum(
            "...i,...ik->...k", x, accumulate_masses(kernel[..., None, :], *splits, bins)
        )

    if kernel.size == bins or kernel.size * bins <= _MAX_MATRIX_ENTRIES:
        return apply(x, kernel).astype(dtype)
    # A few kernels at a time, each with all the histograms that share it.
    shape = jnp.broadcast_shapes(x.shape, kernel.shape)
    kernel_axes = [axis for axis in range(-kernel.ndim, -1) if kernel.shape[axis] > 1]
    grouped = jnp.moveaxis(jnp.broadcast_to(x, shape), kernel_axes, range(len(kernel_axes)))
    result = jax.lax.map(
        jax.checkpoint(lambda pair: apply(*pair)),
        (grouped.reshape(kernel.size // bins, -1, bins), kernel.reshape(-1, bins)),
        batch_size=math.ceil(_MAX_MATRIX_ENTRIES / bins**2),
    )
    return jnp.moveaxis(result.reshape(grouped.shape), range(len(kernel_axes)), kernel_axes).astype(
        dtype
    )
