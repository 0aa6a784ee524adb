import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from jaxdist.config.models import AdnnConfig, DdpdlConfig, DefaultConfig
from jaxdist.models.storage import create_model

KEY = jax.random.key(0)


@pytest.mark.parametrize(
    "config", [DefaultConfig(), AdnnConfig(), DdpdlConfig()], ids=lambda c: c.kind
)
@pytest.mark.parametrize("doubles", [False, True])
@pytest.mark.slow
def test_every_model_scans_and_vmaps_with_or_without_x64(config, doubles):
    def process_clip(model, frames):
        states = model.init(KEY, frames[0]), model.init_from_clip(KEY, frames)
        return [jax.lax.scan(model.step, state, frames)[1] for state in states]

    with jax.enable_x64(doubles):
        model = nnx.eval_shape(lambda: create_model(config, KEY))
        cameras = jax.ShapeDtypeStruct((2, 3, 31, 42, 3), jnp.uint8)
        results = jax.eval_shape(jax.vmap(process_clip, (None, 0)), model, cameras)
    assert [result.shape for result in results] == [(2, 3, 31, 42)] * 2


@pytest.mark.slow
def test_plain_loop_compiles_once(model, clip, caplog):
    state, _ = model.step(model.init(KEY, clip[0][0]), clip[0][0])
    with jax.log_compiles():
        state, probability = model.step(state, clip[0][1])
    assert np.isfinite(probability).all()
    assert "Compiling" not in caplog.text
