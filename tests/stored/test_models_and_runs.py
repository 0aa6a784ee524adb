import json
import os
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from flax import nnx

import jaxdist
from jaxdist.config.training import read_training_config
from jaxdist.models.storage import compute_model_digest
from tests.stored.archives import STORED_DIRECTORY, extract_archive

EXPECTED = dict(np.load(STORED_DIRECTORY / "0.1.0/expected.npz"))
FRAMES, KEY = EXPECTED["frames"], jax.random.key(0)


@pytest.mark.parametrize("kind", ["default", "adnn", "ddpdl", "glbm", "tracer", "rposp"])
@pytest.mark.slow
def test_stored_model_gives_the_same_output(kind):
    model = jaxdist.load_model(STORED_DIRECTORY / f"0.1.0/{kind}.safetensors")
    if kind == "glbm":
        actual = model(jnp.float32(FRAMES[20:21, 14:24, 14:24] / 255))
    elif kind in ("tracer", "rposp"):
        actual = model(KEY, FRAMES[20])
    else:
        actual = jax.lax.scan(model.step, model.init(KEY, FRAMES[0]), FRAMES)[1][-1]
    assert model.config.kind == kind
    np.testing.assert_allclose(actual, EXPECTED[f"{kind}.safetensors"], atol=0.005)


@pytest.mark.parametrize("kind", ["default", "adnn"])
def test_stored_subtractor_continues(tmp_path, kind):
    subtractor = jaxdist.Subtractor.load(extract_archive("states", tmp_path) / f"{kind}.state")
    masks = [subtractor.apply(frame) for frame in FRAMES[20:]]
    np.testing.assert_allclose(subtractor.probability(), EXPECTED[f"{kind}.state"], atol=0.005)
    np.testing.assert_array_equal(masks[-1], EXPECTED[f"{kind}.state.mask"])
    np.testing.assert_array_equal(subtractor.background(), EXPECTED[f"{kind}.state.background"])


@pytest.mark.slow
def test_stored_state_also_opens_as_a_model():
    frames = np.uint8(np.arange(4 * 16 * 24 * 3).reshape(4, 16, 24, 3) ** 2 % 251)
    subtractor = jaxdist.Subtractor.load(STORED_DIRECTORY / "0.1.0.state")
    subtractor.apply(frames[3])
    expected = np.load(STORED_DIRECTORY / "0.1.0-probability.npy")
    np.testing.assert_allclose(subtractor.probability(), expected, atol=0.005)
    assert jaxdist.load_model(STORED_DIRECTORY / "0.1.0.state").config.history == 4


@pytest.mark.parametrize("name", ["adam", "sgd", pytest.param("default", marks=pytest.mark.slow)])
def test_interrupted_training_run_continues(tmp_path, monkeypatch, name):
    """Each run has a checkpoint at step 2 of 4. `default` uses Muon."""
    monkeypatch.chdir(extract_archive("training", tmp_path))
    log_path = Path(f"{name}.safetensors.training/metrics.jsonl")
    records = [json.loads(line) | {"stored": True} for line in log_path.read_text().splitlines()]
    log_path.write_text("".join(json.dumps(record) + "\n" for record in records))
    stored_log = log_path.read_text()
    result = jaxdist.train(f"{name}.toml", None if name == "default" else "photos")
    assert log_path.read_text().startswith(stored_log)
    assert [json.loads(line)["step"] for line in log_path.read_text().splitlines()] == [1, 2, 3, 4]
    actual, expected = map(jaxdist.load_model, (result.model, f"{name}-expected.safetensors"))
    for weights in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(*weights, atol=1e-5)


def test_finished_training_run_is_restored(tmp_path):
    config = jaxdist.TrainingConfig(steps=3, batch=2)
    objective = jaxdist.Objective(
        lambda *_: pytest.fail("the stored run is finished"),
        lambda layer, x, key: {"loss": (layer(x) ** 2).mean()},
    )
    directory = shutil.copytree(STORED_DIRECTORY / "0.1.0-run", tmp_path / "run")
    with jaxdist.open_run(directory, config) as run:
        layer = jaxdist.fit(jaxdist.SumLayer([0, 1, 2], rngs=nnx.Rngs(0)), objective, config, run)
    assert layer.masses.tolist() == pytest.approx([0.3756952, 0.3389424, 0.2794717])


def read_keys_and_header(path):
    with safetensors.safe_open(path, "np") as file:
        return set(file.keys()), json.loads(file.metadata()["jaxdist"])


@pytest.mark.parametrize("kind", ["adnn", "ddpdl", "glbm", "tracer", "rposp"])
def test_saved_model_has_the_stored_keys(tmp_path, kind):
    path = STORED_DIRECTORY / f"0.1.0/{kind}.safetensors"
    jaxdist.save_model(jaxdist.load_model(path), tmp_path / "model")
    (actual_keys, actual), (keys, expected) = map(read_keys_and_header, (tmp_path / "model", path))
    assert (actual_keys, actual["config"]) == (keys, expected["config"])


def test_saved_subtractor_has_the_stored_keys(tmp_path):
    path = extract_archive("states", tmp_path) / "adnn.state"
    jaxdist.Subtractor.load(path).save(tmp_path / "state")
    (actual_keys, actual), (keys, expected) = map(read_keys_and_header, (tmp_path / "state", path))
    assert (actual_keys, actual["subtractor"]) == (keys, expected["subtractor"])


def test_model_digest_is_stable():
    """Job directories store it."""
    model = jaxdist.load_model(STORED_DIRECTORY / "0.1.0/adnn.safetensors")
    assert compute_model_digest(model)[:16] == "79eef63269385c05"


def test_checkpoint_keys_use_the_stored_weight_keys():
    class KeyRecorder:
        def restore(self, initial):
            self.keys = set(initial)
            return 1, initial

    path, run = STORED_DIRECTORY / "0.1.0/glbm.safetensors", KeyRecorder()
    objective = jaxdist.Objective(pytest.fail, pytest.fail)
    jaxdist.fit(jaxdist.load_model(path), objective, jaxdist.TrainingConfig(steps=1), run)
    prefixes = ["model.0", "optimizer.1.0.mu", "optimizer.1.0.nu"]
    expected = {f"{prefix}.{key}" for prefix in prefixes for key in read_keys_and_header(path)[0]}
    assert run.keys == expected | {"optimizer.1.0.count", "optimizer.1.2.count"}


@pytest.mark.parametrize("is_modified", [False, True])
def test_overwrite_resumes_a_version_1_run_unless_its_files_are_newer(tmp_path, is_modified):
    run_directory = extract_archive("training", tmp_path) / "adam.safetensors.training"
    config, path = read_training_config(tmp_path / "adam.toml"), tmp_path / "photos/a.bmp"
    if is_modified:
        os.utime(path, (0, (run_directory / "run.json").stat().st_mtime + 1))
    with jaxdist.open_run(run_directory, config, ["a.bmp"], files=[path], overwrite=True):
        assert (run_directory / "checkpoints/2").exists() != is_modified


def test_overwrite_restarts_a_finished_version_1_run(tmp_path):
    directory = shutil.copytree(STORED_DIRECTORY / "0.1.0-run", tmp_path / "run")
    with jaxdist.open_run(directory, jaxdist.TrainingConfig(steps=3, batch=2), overwrite=True):
        assert not (directory / "checkpoints/3").exists()
