"""The thesis's density formulas and hand-derived gradients (Eqs. 5.4 to 5.7), as a reference.

They sample a density, so they hold only where it is smooth, and do not conserve mass.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxdist.distributions.grids import ArrayLike, validate_histograms
from jaxdist.errors import JaxdistError

Densities = Float[Array, "... bins"]
_Terms = tuple[Array, Array]
"""For each z and each value of the kernel: the bin of `x` to read, and its weight."""


def sum_density(x: ArrayLike, kernel: ArrayLike, grid: ArrayLike) -> Densities:
    """The density of X + B (thesis, Eq. 5.6): `f(z) = sum over b of kernel(b) x(z - b) db`.

    `x` is read at the nearest bin, and is 0 beyond the grid.

    Args:
        x: the density of X, `(..., bins)`: its masses divided by the width of a bin.
        kernel: the density of B, likewise.
        grid: evenly spaced bin centres.

    >>> sum_density([1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 1.0, 2.0]).tolist()
    [0.0, 1.0, 0.0]
    """
    grid, x, kernel = validate_histograms(grid, x=x, kernel=kernel)
    return _contract(x, kernel, *_get_sum_terms(grid))


def product_density(x: ArrayLike, kernel: ArrayLike, grid: ArrayLike) -> Densities:
    """The density of X * W (Eq. 5.4): `f(z) = sum over w of kernel(w) x(z / w) / |w| dw`.

    The term at w = 0 is left out. The arguments are those of `sum_density`.

    >>> product_density([0.0, 1.0, 0.0], [0.0, 1.0, 0.0], [0.0, 1.0, 2.0]).tolist()
    [0.0, 1.0, 0.0]
    """
    grid, x, kernel = validate_histograms(grid, x=x, kernel=kernel)
    return _contract(x, kernel, *_get_product_terms(grid))


def sum_density_gradient(x: ArrayLike, upstream: ArrayLike, grid: ArrayLike) -> Densities:
    """A loss's gradient for the kernel (Eq. 5.7): `sum over z of upstream(z) x(z - b) db`.

    `upstream` is its gradient for the result of `sum_density`.
    """
    grid, x, upstream = validate_histograms(grid, x=x, upstream=upstream)
    return _contract(x, upstream, *(table.T for table in _get_sum_terms(grid)))


def product_density_gradient(x: ArrayLike, upstream: ArrayLike, grid: ArrayLike) -> Densities:
    """The same for `product_density` (Eq. 5.5): `sum over z of upstream(z) x(z / w) / |w| dw`."""
    grid, x, upstream = validate_histograms(grid, x=x, upstream=upstream)
    return _contract(x, upstream, *(table.T for table in _get_product_terms(grid)))


def _get_sum_terms(grid: Any) -> _Terms:
    return _find_nearest_bins(grid[:, None] - grid, grid)


def _get_product_terms(grid: Any) -> _Terms:
    zero = jnp.abs(grid) < (grid[1] - grid[0]) / 4
    factors = jnp.where(zero, 1, grid)
    bins, weights = _find_nearest_bins(grid[:, None] / factors, grid)
    return bins, weights * ~zero / jnp.abs(factors)


def _find_nearest_bins(values: Any, grid: Any) -> _Terms:
    width = (grid[-1] - grid[0]) / (len(grid) - 1)
    if isinstance(grid, np.ndarray) and not np.allclose(np.diff(grid), width, rtol=0.01, atol=0):
        raise JaxdistError("the density formulas need an evenly spaced grid")
    # The offset breaks ties the same way however the division rounds.
    bins = jnp.floor((values - grid[0]) / width + 0.501).astype(int)
    return bins.clip(0, len(grid) - 1), ((bins >= 0) & (bins < len(grid))) * width


@jax.jit
def _contract(x: Any, factors: Any, bins: Array, weights: Array) -> Array:
    """For each row, the sum over columns of `factors[column] * weights * x[bins]`."""
    terms = factors[..., None, :] * weights
    matrix = jnp.zeros_like(terms).at[..., jnp.arange(len(bins))[:, None], bins].add(terms)
    return jnp.einsum("...i,...ki->...k", x, matrix, precision="highest")
