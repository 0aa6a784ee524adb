from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from jaxdist import Subtractor, load_model
from jaxdist.config.models import AdnnConfig, DdpdlConfig
from jaxdist.config.training import read_training_config
from jaxdist.models.pixelwise.ddpdl import _max_pool
from jaxdist.models.pixelwise.histograms import compute_difference_masses
from jaxdist.models.storage import create_model
from tests.helpers import compute_f_measure

KEY = jax.random.key(0)


def create_abstract_model(config):
    return nnx.eval_shape(lambda: create_model(config, KEY))


def count_parameters(model):
    return sum(leaf.size for leaf in jax.tree.leaves(nnx.state(model, nnx.Param)))


def test_adnn_has_the_thesis_size():
    assert (
        count_parameters(create_abstract_model(AdnnConfig()))
        == count_parameters(load_model("adnn"))
        == 106_869
    )


def test_ddpdl_has_the_shapes_of_table_3_1():
    config = read_training_config(Path(__file__).parents[3] / "configs/ddpdl-paper.toml").model
    assert (config, config.side) == (DdpdlConfig(), 25)
    model = create_abstract_model(config)
    blocks = jax.eval_shape(lambda m: m.compute_activations(jnp.zeros((1, 25, 25, 3))), model)
    assert [block.shape[1:] for block in blocks] == [(16, 16, 64), (7, 7, 128), (1, 1, 1024)]
    assert count_parameters(model) == 6_837_826


def test_pooling_matches_flax():
    x = jax.random.normal(KEY, (2, 7, 7, 3))
    np.testing.assert_array_equal(_max_pool(x, 4), nnx.max_pool(x, (4, 4), (1, 1)))


@pytest.mark.slow
def test_folded_adnn_equals_its_layers():
    model, rng = load_model("adnn"), np.random.default_rng(0)
    counts = jnp.uint16(rng.poisson(0.3, (20, 3, 101)))
    levels = jnp.uint8(rng.integers(101, size=(20, 3)))
    layered = model(compute_difference_masses(counts, levels))
    np.testing.assert_allclose(
        model.compute_logits(KEY, counts, levels), layered, rtol=1e-3, atol=1e-3
    )


def test_shipped_adnn_finds_the_objects(clip):
    model, (frames, labels) = load_model("adnn"), clip
    state = jax.jit(model.init_from_clip)(KEY, frames)
    after, probabilities = jax.jit(lambda s, x: jax.lax.scan(model.step, s, x))(state, frames[::10])
    assert compute_f_measure(probabilities > 0.5, labels[::10]) > 0.6
    np.testing.assert_array_equal(after.history, state.history)


@pytest.mark.slow
def test_causal_adnn_learns_its_history_from_the_stream(clip):
    subtractor = Subtractor("adnn")
    masks = [subtractor.apply(frame) for frame in clip[0]]
    assert not masks[0].any()
    assert compute_f_measure(masks[-5:], clip[1][-5:]) > 0.6


def test_live_adnn_counts_are_halved_before_they_overflow():
    model, frame = load_model("adnn"), np.zeros((2, 2, 3), np.uint8)
    state = model.init(KEY, frame)
    state = state._replace(history=state.history * 4000, frame_count=jnp.int32(4095))
    assert int(jax.jit(model.step)(state, frame)[0].history.max()) == pytest.approx(2001)
