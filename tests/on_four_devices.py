"""`test_parallel.py` runs these in a process that has four devices."""

import json

import jax
import numpy as np
import pytest
from flax import nnx

import jaxdist
from jaxdist.config.models import DdpdlConfig
from jaxdist.config.schema import parse_value
from jaxdist.models.storage import create_model
from jaxdist.training import loop, recipes
from tests.helpers import write_images

KEY = jax.random.key(0)
TINY_CONFIGS = {
    "default": {
        "model": {"kind": "default", "history": 4, "widths": [8, 8], "depths": [0, 2]},
        "crops": {"size": 32, "frames_per_scene": 8, "synthetic_scenes": 1, "sprites": 4},
    },
    "adnn": {"model": {"kind": "adnn", "hidden": 8}, "pixels": {"frames": [20]}},
    "ddpdl": {"model": {"kind": "ddpdl", "widths": [4, 8], "kernel": 3, "pool": 1}},
    "glbm": {"model": {"kind": "glbm", "size": [22, 22], "widths": [4]}, "runs": {"per_video": 2}},
    "tracer": {
        "model": {"kind": "tracer", "widths": [8, 8], "depths": [0, 1]},
        "patches": {"size": 32},
    },
    "rposp": {
        "model": {"kind": "rposp", "side": 3, "windows": [3, 5], "hidden": 8},
        "patches": {"size": 16},
    },
}


class LossRecorder:
    def __init__(self):
        self.values = []

    def restore(self, initial_state):
        return 0, initial_state

    def save(self, step, state):
        self.devices = len(next(iter(state.values())).devices())

    def log(self, step, metrics):
        self.values.append(metrics["loss"])


@pytest.mark.parametrize("kind", TINY_CONFIGS)
def test_every_model_has_the_same_losses_on_one_device_and_on_four(
    kind, scene, clip, tmp_path, monkeypatch
):
    table = {"steps": 6, "batch": 64 if kind in ("adnn", "ddpdl") else 4, "log_every": 1}
    config = parse_value(jaxdist.TrainingConfig, table | TINY_CONFIGS[kind])
    write_images(tmp_path, clip[0][20:22], "{}.jpg")
    write_images(tmp_path, clip[1][20:22] // 255 * 255, "{}.png")
    data = recipes.find_training_data(
        config, tmp_path if "patches" in TINY_CONFIGS[kind] else scene
    )
    recipes.train_model(config, data, four := LossRecorder())
    monkeypatch.setattr(loop, "device_mesh", lambda: jaxdist.device_mesh(jax.devices()[:1]))
    recipes.train_model(config, data, one := LossRecorder())
    assert (one.devices, four.devices, len(one.values)) == (1, 4, 6)
    np.testing.assert_allclose(four.values, one.values, rtol=1e-4)


@pytest.mark.parametrize("batch", [8, 6, 7])
def test_a_checkpoint_resumes_on_another_number_of_devices(tmp_path, batch):
    config = jaxdist.TrainingConfig(steps=8, batch=batch, checkpoint_every=4, log_every=1)
    layer = jaxdist.SumLayer(np.arange(5), rngs=nnx.Rngs(0))

    def train(directory, devices, stop_after=None):
        draws = iter(range(stop_after or 99))

        def draw(rng, size):
            if next(draws, None) is None:
                raise KeyboardInterrupt
            return rng.random((size, 5), np.float32)

        objective = jaxdist.Objective(draw, lambda model, x, key: {"loss": (model(x) ** 2).mean()})
        with jaxdist.open_run(tmp_path / directory, config) as run:
            mesh = jaxdist.device_mesh(jax.devices()[:devices])
            return jaxdist.fit(layer, objective, config, run, mesh=mesh).masses

    with pytest.raises(KeyboardInterrupt):
        train("interrupted", 4, stop_after=6)
    # Four draws are enough only from the checkpoint.
    np.testing.assert_allclose(
        train("interrupted", 2, stop_after=4), train("uninterrupted", 1), atol=1e-6
    )
    lines = (tmp_path / "interrupted/metrics.jsonl").read_text().splitlines()
    assert [json.loads(line)["step"] for line in lines] == list(range(1, 9))


def test_sharded_cameras_match_unbatched_cameras(model, clip):
    frames = clip[0][:16]
    shaken = np.stack([np.roll(frame, 3 * (n % 3), axis=1) for n, frame in enumerate(frames)])
    cameras = np.stack([frames, frames[::-1], 255 - frames, shaken], axis=1)
    keys = jax.random.split(KEY, 4)
    states = jax.jit(jax.vmap(model.init))(*jaxdist.shard((keys, cameras[0])))
    single_states = [model.init(key, frame) for key, frame in zip(keys, cameras[0], strict=True)]
    step = jax.jit(jax.vmap(model.step))
    for camera_frames in cameras:
        states, batched = step(states, jaxdist.shard(camera_frames))
        single_states, expected = zip(*map(model.step, single_states, camera_frames), strict=True)
        np.testing.assert_allclose(np.asarray(batched)[:3], expected[:3], atol=1e-4)
        # The shaken camera's homography rounds differently, and so do a few of its warped pixels.
        assert np.mean((np.asarray(batched)[3] > 0.5) != (np.asarray(expected[3]) > 0.5)) < 1e-3
    assert {part.data.shape[0] for part in batched.addressable_shards} == {1}
    assert (batched > 0.5).any(axis=(1, 2)).all()


@pytest.mark.parametrize("name", ["adnn", "ddpdl", "cracks-rposp"])
def test_pixel_chunks_are_sharded_over_a_mesh(clip, name):
    small = DdpdlConfig(widths=(4, 8), kernel=3, pool=1, clip_samples=9, refinement="none")
    model = create_model(small, KEY) if name == "ddpdl" else jaxdist.load_model(name)

    def run(frames):
        if name == "cracks-rposp":
            return model(KEY, frames[0])
        return model.step(model.init_from_clip(KEY, frames), frames[5])[1]

    expected = jax.jit(run)(clip[0])
    with jax.set_mesh(jaxdist.device_mesh()):
        compiled = jax.jit(run).lower(clip[0]).compile()
        assert "shard_map" in compiled.as_text()
        np.testing.assert_allclose(compiled(clip[0]), expected, atol=1e-4)
