import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from experiments.kernel_recovery import LAYERS, recover
from jaxdist import ProductLayer, SumLayer
from jaxdist.distributions.layers import fold_affine

GRID = np.linspace(-1, 1, 9)


@pytest.mark.parametrize(("layer_type", "neutral"), [(SumLayer, 0), (ProductLayer, 1)])
def test_neutral_element_returns_the_kernels(layer_type, neutral):
    layer = layer_type(GRID, (2,), rngs=nnx.Rngs(0))
    np.testing.assert_allclose(layer(jnp.float32(neutral == GRID)), layer.kernel[...], atol=1e-6)
    np.testing.assert_allclose(layer.kernel[...].sum(axis=-1), 1, rtol=1e-6)


def test_fold_recovers_an_affine_map():
    rng = np.random.default_rng(0)
    first, second, bias = rng.random((3, 4)), rng.random((4, 2)), rng.random(4)
    matrix, offset = fold_affine(lambda x: (x @ first + bias) @ second, 3)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4),
        (matrix, offset),
        (first @ second, bias @ second),
    )


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.slow
def test_known_kernel_is_recovered(name):
    assert min(recover(*LAYERS[name])) > 0.99


def test_constrained_kernel_stays_a_distribution():
    layer = SumLayer(GRID, (2,), constrained=True, rngs=nnx.Rngs(0))
    layer.kernel[...] *= -7
    assert layer.masses.min() >= 0
    np.testing.assert_allclose(layer(jnp.ones(9) / 9).sum(axis=-1), 1, rtol=1e-5)
