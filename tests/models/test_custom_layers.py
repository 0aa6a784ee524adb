"""A model that was modified in Python computes what its layers say, or is refused."""

from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from jaxdist import DistributionLayer, JaxdistError, SumLayer, load_model, save_model
from jaxdist.config.models import AdnnConfig, DdpdlConfig, HistogramImageConfig
from jaxdist.distributions import layers
from jaxdist.models.ops.network import HistogramNetwork
from jaxdist.models.pixelwise.histograms import GRID, compute_difference_masses
from jaxdist.models.storage import compute_model_digest, create_model

KEY = jax.random.key(0)


class Squared(nnx.Module):
    def __init__(self, layer):
        self.layer = layer

    def __call__(self, x):
        return self.layer(x) ** 2


def wrap_layer(parent, name, monkeypatch):
    setattr(parent, name, Squared(getattr(parent, name)))


def subclass_layer(parent, name, monkeypatch):
    layer = getattr(parent, name)
    call = type(layer).__call__
    subclass = type("Subclass", (type(layer),), {"__call__": lambda self, x: call(self, x) ** 2})
    object.__setattr__(layer, "__class__", subclass)


def patch_layer(parent, name, monkeypatch):
    layer_type = type(getattr(parent, name))
    call = layer_type.__call__
    monkeypatch.setattr(layer_type, "__call__", lambda self, x: call(self, x) ** 2)


def resolve_parent(model, path):
    *parents, name = path.split(".")
    return reduce(getattr, parents, model), name


each_modification = pytest.mark.parametrize("modify", [wrap_layer, subclass_layer, patch_layer])


@pytest.fixture(scope="module")
def templates():
    config = HistogramImageConfig(widths=(4, 4), depths=(0, 0))
    network = HistogramNetwork(np.arange(4.0), 1, 2, config, rngs=nnx.Rngs(0))
    return create_model(AdnnConfig(hidden=4), KEY), network


@pytest.fixture
def adnn(templates):
    return nnx.clone(templates[0])


@pytest.fixture
def network(templates):
    return nnx.clone(templates[1])


@each_modification
@pytest.mark.parametrize("path", ["arithmetic", "arithmetic.sum", "arithmetic.product", "mix"])
@pytest.mark.slow
def test_adnn_does_not_fold_a_nonlinear_layer(adnn, monkeypatch, modify, path):
    modify(*resolve_parent(adnn, path), monkeypatch)
    counts = jnp.uint16(np.random.default_rng(0).poisson(0.05, (2, 3, 101))).at[..., 0].set(1)
    levels = jnp.full((2, 3), 50, jnp.uint8)
    expected = adnn(compute_difference_masses(counts, levels))
    for training in (False, True):
        actual = adnn.compute_logits(KEY, counts, levels, training=training)
        np.testing.assert_array_equal(actual, expected)


@each_modification
@pytest.mark.parametrize("path", ["arithmetic", "arithmetic.sum", "hidden"])
def test_network_does_not_fold_a_nonlinear_layer(network, monkeypatch, modify, path):
    modify(*resolve_parent(network, path), monkeypatch)
    features = jax.random.uniform(KEY, (5, 2, 2))
    np.testing.assert_array_equal(network(features), network(features, folded=False))


@each_modification
def test_unet_calls_a_replaced_downsampling_layer(network, monkeypatch, modify):
    level, x = network.refinement.levels[0], jax.random.normal(KEY, (2, 2, 4))
    modify(level, "down", monkeypatch)
    np.testing.assert_array_equal(level.downsample(x), jax.nn.relu(level.down(x)))


def test_only_known_layers_can_be_folded(adnn, monkeypatch):
    adnn.arithmetic.sum = DistributionLayer(jnp.maximum, GRID, (3, 2), rngs=nnx.Rngs(0))
    assert layers.can_fold(adnn.arithmetic, adnn.mix)
    adnn.mix.dot_general = lambda *args, **kwargs: jax.lax.dot_general(*args, **kwargs) ** 2
    monkeypatch.setattr(layers, "push_forward", lambda operation, x, kernel, grid: x**2)
    assert not layers.can_fold(adnn.mix) and not layers.can_fold(adnn.arithmetic)


@pytest.mark.parametrize(
    ("path", "make_value"),
    [
        ("arithmetic.sum.operation", lambda: jnp.maximum),
        ("arithmetic.sum.constrained", lambda: True),
        ("arithmetic.sum.grid", lambda: tuple(2 * GRID)),
        ("arithmetic.sum", lambda: None),
        ("arithmetic.product", lambda: SumLayer(GRID, (3, 2), rngs=nnx.Rngs(0))),
        ("output", lambda: nnx.Linear(4, 2, use_bias=False, rngs=nnx.Rngs(0))),
        ("output.bias", lambda: nnx.Param(jnp.zeros(1))),
        ("extra", lambda: nnx.Param(jnp.zeros(1))),
    ],
)
def test_modified_model_is_not_saved(adnn, tmp_path, path, make_value):
    digest = compute_model_digest(adnn)
    setattr(*resolve_parent(adnn, path), make_value())
    with pytest.raises(JaxdistError, match=rf"model\.{path}\S* is not what"):
        save_model(adnn, tmp_path / "model")
    assert not list(tmp_path.iterdir())
    assert compute_model_digest(adnn) != digest


def test_equivalent_layer_and_evaluation_mode_are_saved(adnn, tmp_path):
    adnn.arithmetic.sum = SumLayer(GRID, (3, 2), rngs=nnx.Rngs(7))
    ddpdl = create_model(DdpdlConfig(widths=(2,), kernel=2), KEY)
    for model in (adnn, ddpdl):
        model.eval()
        save_model(model, tmp_path / "model")
        actual = jax.tree.leaves(load_model(tmp_path / "model"))
        jax.tree.map(np.testing.assert_array_equal, actual, jax.tree.leaves(model))


@pytest.mark.parametrize("change", [{"hidden": 5}, {"arithmetic": {"sum": False}}])
def test_with_settings_refuses_a_change_of_structure(adnn, change):
    with pytest.raises(JaxdistError, match="the weights would not fit"):
        adnn.with_settings(**change)


def test_with_settings_refuses_another_grid(model):
    with pytest.raises(JaxdistError, match=r"changing thresholds would change .*grid"):
        model.with_settings(thresholds=[x + 1 for x in model.config.thresholds])
