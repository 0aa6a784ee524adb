from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st

from jaxdist.config.models import GlbmConfig
from jaxdist.config.training import GLBM_TRAINING_CONFIG, read_training_config
from jaxdist.models.glbm import Glbm, _TransposedConv, compute_clique_kl, compute_nuclear_norm
from jaxdist.synthesis.textures import draw_clutter
from jaxdist.training.sampling.runs import compute_flow_speed

CONFIGS = Path(__file__).parents[2] / "configs"


@given(k=st.sampled_from([1, 2, 6]), precision=st.floats(0.1, 4), coupling=st.floats(0, 4))
def test_kl_equals_that_of_dense_gaussians(k, precision, coupling):
    mean, log_variance = np.random.default_rng(k).uniform(-1, 1, (2, k, 3))
    adjacency = 1 - np.eye(k)
    laplacian = np.diag(adjacency.sum(axis=1)) - adjacency
    prior = np.kron(precision * np.eye(k) + 2 * coupling * laplacian, np.eye(3))
    ratio, centre = prior @ np.diag(np.exp(log_variance).ravel()), mean.ravel()
    expected = (np.trace(ratio) + centre @ prior @ centre - 3 * k - np.linalg.slogdet(ratio)[1]) / 2
    actual = compute_clique_kl(jnp.asarray(mean), jnp.asarray(log_variance), precision, coupling)
    assert float(actual) == pytest.approx(expected, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize(
    ("matrix", "norm"), [(np.eye(4, 3), 3), (np.zeros((4, 3)), 0), (np.ones((4, 3)), 12**0.5)]
)
def test_nuclear_norm_has_a_subgradient_where_values_repeat_or_vanish(matrix, norm):
    value, gradient = jax.value_and_grad(compute_nuclear_norm)(jnp.asarray(matrix))
    assert float(value) == pytest.approx(norm, abs=1e-5)
    assert np.linalg.norm(gradient, 2) <= 1 + 1e-5
    assert float(np.sum(gradient * matrix)) == pytest.approx(norm, abs=1e-5)


def test_decoders_layer_is_a_transposed_convolution():
    layer = _TransposedConv(2, 3, nnx.Rngs(0))
    x = np.random.default_rng(0).random((1, 3, 4, 2), np.float32)
    taps = np.asarray(layer.dense.kernel[...]).reshape(2, 2, 2, 2, 2, 3)[::-1, ::-1]
    kernel = taps.transpose(0, 3, 1, 4, 2, 5).reshape(4, 4, 2, 3)
    expected = np.zeros((8, 10, 3))
    for row, column in np.ndindex(3, 4):
        expected[2 * row : 2 * row + 4, 2 * column : 2 * column + 4] += x[0, row, column] @ kernel
    np.testing.assert_allclose(layer(jnp.asarray(x))[0], expected, atol=1e-5)


def test_papers_size():
    config = read_training_config(CONFIGS / "glbm-paper.toml").model
    model = nnx.eval_shape(lambda: Glbm(config, rngs=nnx.Rngs(0)))
    assert sum(leaf.size for leaf in jax.tree.leaves(model)) == 150_854_611
    frames = jax.ShapeDtypeStruct((1, 240, 320, 3), jnp.float32)
    assert jax.eval_shape(lambda m, x: m(x), model, frames).shape == frames.shape


def test_config_file_is_what_the_commands_fit():
    assert read_training_config(CONFIGS / "glbm.toml") == GLBM_TRAINING_CONFIG


def test_motion_mask_selects_each_pixels_loss_term():
    model = Glbm(GlbmConfig(size=(4, 4), widths=(2,), dense=(2,), latent=2), rngs=nnx.Rngs(0))
    model.decoder_convs[0].dense.kernel[...] *= 0  # Every background is then mid-grey.
    moving = jnp.broadcast_to(jnp.arange(4) < 1, (1, 2, 4, 4))
    terms = jax.jit(model.compute_losses)(jax.random.key(0), jnp.full((1, 2, 4, 4, 3), 0.9), moving)
    assert float(terms["reconstruction"]) == pytest.approx(36 * np.log(2))
    assert float(terms["sparsity"]) == pytest.approx(12 * 0.4)


def test_flow_finds_the_speed_of_a_dim_texture():
    image = np.moveaxis(
        draw_clutter(np.random.default_rng(0), (60, 80), 400).clip(0, 255) / 6, 0, -1
    )
    frames = np.uint8([np.roll(image, 2 * time, axis=1) for time in range(3)])
    assert np.median(compute_flow_speed(frames)) == pytest.approx(2, abs=0.2)
