import math
import operator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from jax.test_util import check_grads
from scipy.stats import norm

import jaxdist
from jaxdist import JaxdistError, product_distribution, sum_distribution

OPERATIONS = {
    sum_distribution: operator.add,
    product_distribution: operator.mul,
    jaxdist.difference_distribution: operator.sub,
    jaxdist.quotient_distribution: operator.truediv,
    jaxdist.minimum_distribution: min,
    jaxdist.maximum_distribution: max,
    partial(jaxdist.push_forward, lambda a, b: jnp.sqrt(a - 2 * b)): lambda a, b: np.sqrt(
        a - 2 * b
    ),
}
both = pytest.mark.parametrize("layer", [sum_distribution, product_distribution])
with_operations = pytest.mark.parametrize(("layer", "operation"), OPERATIONS.items())
masses = arrays(np.float32, 9, elements=st.floats(0, 1, width=32))
grids = arrays(np.int64, 9, elements=st.integers(-40, 40), unique=True).map(
    lambda g: np.sort(g) / 8
)


def compute_by_loop(operation, x, kernel, grid):
    result = np.zeros(len(grid))
    for i, j in np.ndindex(len(grid), len(grid)):
        with np.errstate(all="ignore"):
            outcome = np.nan_to_num(operation(grid[i], grid[j]))
        result += (
            x[i]
            * kernel[j]
            * np.array([np.interp(outcome, grid, hat) for hat in np.eye(len(grid))])
        )
    return result


@with_operations
@given(x=masses, kernel=masses, grid=grids)
def test_matches_a_plain_loop_on_uneven_grids(layer, operation, x, kernel, grid):
    np.testing.assert_allclose(
        layer(x, kernel, grid), compute_by_loop(operation, x, kernel, grid), atol=1e-4
    )


@with_operations
@given(x=masses, kernel=masses, grid=grids)
def test_conserves_mass_and_commutes_for_commutative_operations(layer, operation, x, kernel, grid):
    result = layer(x, kernel, grid)
    assert float(result.sum()) == pytest.approx(x.sum() * kernel.sum(), abs=1e-4)
    if operation in (operator.add, operator.mul, min, max):
        np.testing.assert_allclose(result, layer(kernel, x, grid), atol=1e-4)


@pytest.mark.parametrize(
    ("layer", "neutral"), [*zip(OPERATIONS, [0, 1, 0, 1, 4, -4], strict=False)]
)
@given(x=masses)
def test_identities(layer, neutral, x):
    grid = np.arange(-4.0, 5)
    np.testing.assert_allclose(layer(x, np.float32(grid == neutral), grid), x, atol=1e-6)


@given(means=st.tuples(st.floats(-1, 1), st.floats(-1, 1)), spread=st.floats(0.2, 0.5))
def test_moments_of_normal_variables_match_the_closed_forms(means, spread):
    (a, b), grid, variance = means, np.linspace(-8, 8, 401), spread**2
    x, kernel = (np.exp(-((grid - mean) ** 2) / (2 * variance)) for mean in means)
    # The expected maximum is Clark's formula.
    gap = (a - b) / math.sqrt(2 * variance)
    greatest = a * norm.cdf(gap) + b * norm.cdf(-gap) + math.sqrt(2 * variance) * norm.pdf(gap)
    for layer, mean, spread_squared in (
        (sum_distribution, a + b, 2 * variance),
        (jaxdist.difference_distribution, a - b, 2 * variance),
        (product_distribution, a * b, variance * (a**2 + b**2 + variance)),
        (jaxdist.maximum_distribution, greatest, None),
        (jaxdist.minimum_distribution, a + b - greatest, None),
    ):
        result = layer(x / x.sum(), kernel / kernel.sum(), grid)
        assert result @ grid == pytest.approx(mean, abs=1e-3)
        if spread_squared:
            assert result @ (grid - mean) ** 2 == pytest.approx(spread_squared, abs=1e-3)


@given(x=masses, kernel=masses)
def test_mass_outside_matches_counting(x, kernel):
    whole = np.arange(-4, 5)
    with np.errstate(all="ignore"):
        for operation, outcomes in (
            (jnp.add, whole[:, None] + whole),
            (jnp.divide, 10 * whole[:, None] / whole),
        ):
            fates = outcomes < -4, outcomes > 4, np.isnan(outcomes)
            actual = jaxdist.mass_outside(operation, x, kernel, whole / 10)
            np.testing.assert_allclose(actual, [x @ fate @ kernel for fate in fates], atol=1e-4)


def test_gradients_reach_what_an_operation_closes_over():
    grid, x = np.linspace(-2, 2, 9), jnp.zeros(9).at[5].set(1)

    def mean(weight):
        return jaxdist.push_forward(lambda a, b: weight * a + b, x, x, grid) @ grid

    assert jax.grad(mean)(0.3) == pytest.approx(0.5)


@pytest.mark.parametrize(("layer", "operation"), list(OPERATIONS.items())[:3])
def test_is_close_to_a_million_samples(layer, operation):
    rng, grid = np.random.default_rng(0), np.linspace(-1, 1, 201)
    edges = np.r_[-np.inf, (grid[:-1] + grid[1:]) / 2, np.inf]
    x, w = rng.normal(0.2, 0.2, 10**6).clip(-1, 1), rng.uniform(-0.7, 0.5, 10**6)
    first, second, sampled = (np.histogram(v, edges)[0] / 10**6 for v in (x, w, operation(x, w)))
    assert np.abs(layer(first, second, grid) - sampled).sum() / 2 < 0.02


@both
@pytest.mark.slow
def test_gradients_to_second_order(layer):
    rng, grid = np.random.default_rng(0), np.linspace(-1, 1, 11)
    with jax.enable_x64():
        check_grads(
            lambda x, kernel: layer(x, kernel, grid), (rng.random((3, 11)), rng.random(11)), 2
        )


@both
@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16, np.float32, np.float64])
def test_keeps_precision(layer, dtype):
    x = np.full(4, 0.25, dtype)
    with jax.enable_x64():
        assert layer(x, x, np.arange(4.0)).dtype == dtype


@with_operations
def test_numpy_float64_is_preserved_without_x64(layer, operation):
    x, kernel = np.random.default_rng(0).random((2, 5))
    grid = np.linspace(-1, 1, 5)
    np.testing.assert_allclose(
        layer(x, kernel, grid), compute_by_loop(operation, x, kernel, grid), rtol=1e-13
    )
    assert jax.jit(lambda scale: scale * layer(x, kernel, grid))(2.0).dtype == np.float32


@both
@pytest.mark.parametrize(("x_batch", "kernel_batch"), [((2, 1), (3,)), ((), (2, 3)), ((2, 3), ())])
def test_broadcasts(layer, x_batch, kernel_batch):
    rng, grid = np.random.default_rng(0), np.linspace(-1, 1, 7)
    x, kernel = rng.random((*x_batch, 7), np.float32), rng.random((*kernel_batch, 7), np.float32)
    expected = np.vectorize(lambda a, b: np.asarray(layer(a, b, grid)), signature="(n),(n)->(n)")(
        x, kernel
    )
    np.testing.assert_allclose(jax.jit(layer)(x, kernel, grid), expected, rtol=1e-5)


@both
@pytest.mark.slow
def test_kernel_for_each_histogram_needs_no_matrix_for_each(layer):
    grid = np.linspace(-1, 1, 101)
    x, kernel = np.random.default_rng(0).random((2, 5000, 101), np.float32)
    compiled = jax.jit(layer).lower(x, kernel, grid).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 5000 * 101**2 * 4 / 2
    np.testing.assert_allclose(
        compiled(x, kernel, grid)[-1], layer(x[-1], kernel[-1], grid), rtol=1e-4
    )


def test_few_large_kernels_are_each_built_once():
    grid = np.linspace(-1, 1, 1001)
    x = np.random.default_rng(0).random((50, 3, 1, 1001), np.float32)
    kernel = np.random.default_rng(1).random((3, 2, 1001), np.float32)
    result = jaxdist.difference_distribution(x, kernel, grid)
    alone = jaxdist.difference_distribution(x[:, 2, 0], kernel[2, 1], grid)
    np.testing.assert_allclose(result[:, 2, 1], alone, rtol=1e-4)


@pytest.mark.parametrize(
    ("x", "grid", "message"),
    [
        (np.ones(4), np.arange(3), r"x has shape \(4,\), but grid has 3 bins"),
        (np.ones((4, 3)), np.arange(3), r"x \(4, 3\) and kernel \(2, 3\) do not broadcast"),
        (np.ones(3), np.ones((3, 1)), "grid must be 1-D"),
        (np.ones(3), np.array([2, 1, 0]), "grid must increase"),
    ],
)
def test_bad_arguments_are_named(x, grid, message):
    with pytest.raises(JaxdistError, match=message):
        sum_distribution(x, np.ones((2, 3)), grid)
