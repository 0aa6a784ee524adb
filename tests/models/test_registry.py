"""A model defined outside the package, with public names only."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import jaxdist
from jaxdist import JaxdistError
from tests.helpers import compute_f_measure, make_box_scene, read_masks, write_images


@dataclass(frozen=True)
class MeanConfig(jaxdist.VideoConfig):
    learning_rate: float = 0.01
    label: str | None = None


class MeanState(NamedTuple):
    mean: jax.Array
    frozen: jax.Array


class RunningMean(jaxdist.VideoModel):
    def __init__(self, config, *, rngs):
        self.config = config
        self.threshold = nnx.Param(jnp.float32(30))
        self.activation = lambda x: jax.nn.sigmoid(x)

    def _init(self, key, frame, fps):
        return MeanState(jnp.float32(frame), False)

    def _step(self, state, frame):
        difference = frame - state.mean
        mean = state.mean + jnp.where(state.frozen, 0, self.config.learning_rate) * difference
        probability = self.activation(jnp.abs(difference).max(-1) - self.threshold[...])
        return state._replace(mean=mean), probability


@pytest.fixture
def model_path(tmp_path):
    jaxdist.register_model("running-mean", MeanConfig, RunningMean)
    model = RunningMean(MeanConfig(learning_rate=0.001), rngs=nnx.Rngs(0))
    model.threshold[...] = 40.0
    jaxdist.save_model(model, tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture(scope="module")
def box_scene():
    return make_box_scene([None] * 8 + [10, 40, 70])


def test_registered_model_is_saved_and_loaded(model_path):
    model = jaxdist.load_model(model_path)
    assert (type(model), model.threshold[...]) == (RunningMean, 40)
    assert model.with_settings(label="a").config == MeanConfig(learning_rate=0.001, label="a")


def test_registered_model_runs_in_a_subtractor(model_path, tmp_path, box_scene):
    frames, expected = box_scene
    subtractor = jaxdist.Subtractor(model_path)
    subtractor.apply(frames[0])
    subtractor.frozen = True
    subtractor.save(tmp_path / "state")
    mask = jaxdist.Subtractor.load(tmp_path / "state").apply(frames[-1])
    assert compute_f_measure(mask, expected[-1]) > 0.95


@pytest.mark.parametrize("causal", [False, True])
def test_registered_model_runs_in_segment(model_path, tmp_path, box_scene, causal):
    frames, expected = box_scene
    input_directory = write_images(tmp_path / "input", frames)
    jaxdist.segment(input_directory, tmp_path / "output", model=model_path, causal=causal)
    assert compute_f_measure(read_masks(tmp_path / "output"), expected) > 0.95


def test_unknown_kind_is_named(model_path):
    model_path.write_bytes(model_path.read_bytes().replace(b"running-mean", b"running-mode"))
    with pytest.raises(JaxdistError, match="unknown kind 'running-mode'; call register_model"):
        jaxdist.load_model(model_path)


def test_unregistered_subclass_is_not_saved(model_path):
    subclass = type("Subclass", (RunningMean,), {})
    with pytest.raises(JaxdistError, match="call register_model"):
        jaxdist.save_model(subclass(MeanConfig(), rngs=nnx.Rngs(0)), model_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("default", MeanConfig, RunningMean), "is built in"),
        (("other", MeanConfig, RunningMean), "MeanConfig.kind is 'running-mean'"),
        (("other", MeanConfig, nnx.Linear), "must extend VideoConfig and VideoModel"),
        (("other", type("Plain", (MeanConfig,), {}), RunningMean), "with @dataclass"),
    ],
)
def test_invalid_registration_is_refused(model_path, arguments, message):
    with pytest.raises(JaxdistError, match=message):
        jaxdist.register_model(*arguments)


def test_registered_config_is_validated():
    with pytest.raises(JaxdistError, match="learning_rate must be a number"):
        MeanConfig(learning_rate="fast")
    assert type(MeanConfig(learning_rate=np.float32(1)).learning_rate) is float
