import jax
import numpy as np
import pytest
from scipy.stats import norm

import jaxdist

FORMS = [
    (jaxdist.sum_density, jaxdist.sum_density_gradient, jaxdist.sum_distribution),
    (jaxdist.product_density, jaxdist.product_density_gradient, jaxdist.product_distribution),
]
each = pytest.mark.parametrize(("density", "by_hand", "layer"), FORMS, ids=["sum", "product"])


def make_smooth_density(bins):
    grid = np.linspace(-1, 1, bins)
    return grid, grid[1] - grid[0], norm.pdf(grid, -0.3, 0.12), norm.pdf(grid, 0.55, 0.09)


def test_sum_of_normals_is_normal():
    grid, _, x, kernel = make_smooth_density(201)
    expected = norm.pdf(grid, 0.25, 0.15)
    np.testing.assert_allclose(jaxdist.sum_density(x, kernel, grid), expected, atol=1e-3)


@each
def test_autodiff_reproduces_the_hand_derived_gradient(density, by_hand, layer):
    x, kernel, upstream = np.random.default_rng(0).random((3, 21), np.float32)
    grid = np.linspace(-1, 1, 21)
    automatic = jax.grad(lambda kernel: density(x, kernel, grid) @ upstream)(kernel)
    np.testing.assert_allclose(automatic, by_hand(x, upstream, grid), rtol=1e-5)


@each
@pytest.mark.slow
def test_push_forward_and_its_gradient_converge_to_the_density_form(density, by_hand, layer):
    def compute_errors(bins):
        grid, width, x, kernel = make_smooth_density(bins)
        upstream = np.sin(4 * grid) * width
        result, pull = jax.vjp(lambda k: layer(x * width, k * width, grid) / width, kernel)
        pairs = [
            (result, density(x, kernel, grid)),
            (pull(np.float32(upstream))[0] * kernel, by_hand(x, upstream, grid) * kernel),
        ]
        return [np.abs(a - b).sum() / np.abs(b).sum() for a, b in pairs]

    coarse, fine = compute_errors(41), compute_errors(641)
    assert max(fine) < 0.005
    # On an even grid the two forms of the sum are the same, but for the mass at the ends.
    assert density is jaxdist.sum_density or max(np.divide(fine, coarse)) < 0.1


def test_uneven_grid_is_refused():
    with pytest.raises(jaxdist.JaxdistError, match="evenly spaced"):
        jaxdist.sum_density(np.ones(3), np.ones(3), [0, 1, 3])
