import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import jaxdist
from jaxdist.inference.runner import ModelRunner
from jaxdist.models import video

FRAME = np.zeros((2, 2, 3), np.uint8)
GAIN, OFFSETS, TABLE = 0.25, {"first": 0.0}, np.zeros(1)
frame = None


@jax.jit
def compute_level():
    return GAIN + OFFSETS["first"] + TABLE[0]


class BaseLayer(nnx.Module):
    def __call__(self, x):
        return x + compute_level()


class Layer(BaseLayer):
    pass


class ConstantModel(jaxdist.VideoModel):
    def __init__(self):
        self.config, self.layer = jaxdist.VideoConfig(), Layer()

    def _init(self, key, frame, fps):
        return ()

    def _step(self, state, frame):
        self.frame = frame
        return state, self.layer(jnp.zeros(frame.shape[:2]))


def predict(model):
    """From the pure method and from a new runner."""
    return round(255 * float(model.step((), FRAME)[1][0, 0])), ModelRunner(model).step(FRAME)[0, 0]


PATCHES = {
    "inherited method": lambda patch: patch.setattr(BaseLayer, "__call__", lambda self, x: x + 1),
    "new override": lambda patch: patch.setattr(Layer, "__call__", lambda self, x: x + 1),
    "global": lambda patch: patch.setitem(globals(), "GAIN", 1.0),
    "item": lambda patch: patch.setitem(OFFSETS, "first", 0.75),
    "array": lambda patch: TABLE.fill(0.75),
    "package function": lambda patch: patch.setattr(
        video, "upscale_probability", lambda probability, *_: probability * 4
    ),
}


@pytest.mark.slow  # Clearing JAX's caches would make the quick tests compile again.
@pytest.mark.parametrize("name", PATCHES)
def test_patched_code_is_traced_again(monkeypatch, name):
    model = ConstantModel()
    assert predict(model) == (64, 64)
    with monkeypatch.context() as patch:
        PATCHES[name](patch)
        actual = predict(model)
    TABLE.fill(0)
    assert (actual, predict(model)) == ((255, 255), (64, 64))


def test_unrelated_global_causes_no_compilation(monkeypatch, caplog):
    model = ConstantModel()
    predict(model)
    monkeypatch.setitem(globals(), "frame", FRAME)
    with jax.log_compiles():
        predict(model)
    assert "Compiling" not in caplog.text
