import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import jaxdist
from jaxdist import check_gradients

GRID = np.linspace(-1, 1, 9)
X = np.random.default_rng(0).dirichlet(np.ones(9), 3).astype(np.float32)


@pytest.mark.slow
def test_stacked_layers_pass_for_samples_and_kernels():
    rngs = nnx.Rngs(0)
    network = nnx.Sequential(
        lambda samples: jaxdist.soft_histogram(samples, GRID),
        jaxdist.ProductLayer(GRID, constrained=True, rngs=rngs),
        jaxdist.DistributionLayer(jnp.divide, GRID, rngs=rngs),
    )
    report = check_gradients(network, np.random.default_rng(0).uniform(-1, 1, (2, 30)))
    assert report, report
    assert list(report.errors) == ["args.0", "layer.layers.1.kernel", "layer.layers.2.kernel"]


@pytest.mark.slow
def test_grid_is_held_fixed():
    report = check_gradients(jaxdist.maximum_distribution, X, X[0], GRID)
    assert (list(report.errors), report.failures) == (["kernel", "x"], [])


def test_wrong_entry_of_a_custom_gradient_is_detected():
    @jax.custom_vjp
    def layer(x, kernel):
        return x * kernel

    layer.defvjp(
        lambda x, kernel: (x * kernel, (x, kernel)),
        lambda saved, g: (g * saved[1], (g * saved[0]).at[4].multiply(1.01)),
    )
    report = check_gradients(layer, X[0], X[1])
    assert report.failures == ["kernel (reverse)"]
    assert not report
    assert "not defined" in str(report) and "FAILED: kernel (reverse)" in str(report)


def test_second_order_error_is_detected():
    @jax.custom_jvp
    def layer(x):
        return jnp.exp(x)

    layer.defjvps(lambda tangent, result, x: tangent * jax.lax.stop_gradient(result))
    assert check_gradients(layer, X).failures == ["x (second order)"]


@pytest.mark.parametrize("wrong", [jax.lax.stop_gradient, lambda x: x + jnp.sqrt(x - x)])
def test_gradient_that_is_zero_or_not_a_number_fails(wrong):
    assert check_gradients(lambda x: wrong(x), X).failures[:2] == ["x (forward)", "x (reverse)"]


def test_layer_that_works_in_float32_gets_a_looser_tolerance():
    report = check_gradients(lambda x: jnp.sin(x.astype(jnp.float32)), X)
    assert report and report.tolerance > 1e-3
