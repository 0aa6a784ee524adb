import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import jaxdist
from jaxdist import JaxdistError
from jaxdist.config.training import read_training_config
from jaxdist.training.recipes import list_data_files
from tests.helpers import compute_f_measure, read_masks, read_tree, write_images

DEFAULT = """
steps = 200
batch = 4
log_every = 20
checkpoint_every = 40
model = {kind = "default", history = 4, widths = [8, 8], depths = [0, 2]}
optimizer = {name = "muon", learning_rate = 1e-2}
crops = {size = 32, frames_per_scene = 8, synthetic_scenes = 2, sprites = 10}
"""
DDPDL = """
steps = 200
batch = 200
checkpoint_every = 100
model = {kind = "ddpdl", widths = [8, 16], kernel = 3, pool = 1, clip_samples = 40}
optimizer.learning_rate = 1e-2
pixels.frames = [5, 20, 35]
"""


def write_config(directory, text):
    (path := directory / "tiny.toml").write_text(text)
    return path


def read_metric(path, name):
    return [json.loads(line)[name] for line in path.read_text().splitlines()]


@pytest.mark.slow
def test_default_model_learns_from_synthetic_scenes_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = jaxdist.train(write_config(tmp_path, DEFAULT))
    losses = read_metric(result.log, "loss")
    assert losses[-1] < 0.8 * losses[0]
    assert jaxdist.load_model("tiny.safetensors").config.widths == (8, 8)
    with pytest.raises(JaxdistError, match="exists already"):
        jaxdist.train("tiny.toml")
    with pytest.raises(JaxdistError, match="a run with other settings"):
        jaxdist.train(write_config(tmp_path, "seed = 1" + DEFAULT), overwrite=True)


@pytest.mark.slow
def test_ddpdl_trains_and_then_segments(tmp_path, scene, clip):
    jaxdist.train(write_config(tmp_path, DDPDL), scene, tmp_path / "model")
    for causal in (False, True):
        jaxdist.segment(
            scene, tmp_path / "out", model=tmp_path / "model", causal=causal, overwrite=True
        )
        assert compute_f_measure(read_masks(tmp_path / "out")[-4:], clip[1][-4:]) > 0.6


@pytest.mark.slow
def test_ddpdl_at_the_papers_size_learns_on_a_sample_of_pixels(tmp_path, scene):
    text = """
    steps = 40
    batch = 32
    log_every = 10
    model.kind = "ddpdl"
    optimizer = {name = "sgd", learning_rate = 1e-3, schedule = "constant", clip_norm = 0}
    pixels = {frames = [20], per_scene = 256}
    """
    log = jaxdist.train(write_config(tmp_path, text), scene, tmp_path / "model").log
    assert read_metric(log, "loss")[-1] < 0.5 * read_metric(log, "loss")[0]
    assert read_metric(log, "f_measure")[-1] > read_metric(log, "f_measure")[0]


def test_missing_data_is_named(tmp_path, scene):
    config = write_config(tmp_path, DDPDL.replace("35]", "350]"))
    for data, message in (
        (None, "pass --data"),
        (tmp_path, "holds no scene"),
        (scene, "frame 350"),
    ):
        with pytest.raises(JaxdistError, match=message):
            jaxdist.train(config, data, tmp_path / "model")


@pytest.mark.slow
@pytest.mark.parametrize("text", [DEFAULT, DDPDL], ids=["default", "ddpdl"])
def test_killed_run_resumes_and_ends_as_an_uninterrupted_one(tmp_path, scene, text):
    config = write_config(tmp_path, text.replace("\nsteps = ", "\nsteps = 1"))
    command = [sys.executable, "-m", "jaxdist", "train", config, "--data", scene, "-o"]
    subprocess.run([*command, tmp_path / "uninterrupted"], check=True)
    with subprocess.Popen([*command, tmp_path / "killed"]) as process:
        checkpoints = tmp_path / "killed.training/checkpoints"
        while process.poll() is None and not any(p.name.isdigit() for p in checkpoints.glob("*")):
            time.sleep(0.005)
        process.kill()
    assert not (tmp_path / "killed").exists()
    # A restarted run would drop this line.
    log = tmp_path / "killed.training/metrics.jsonl"
    log.write_text('{"step": 1}\n' + log.read_text())
    subprocess.run([*command, tmp_path / "killed"], check=True)
    assert (tmp_path / "killed").read_bytes() == (tmp_path / "uninterrupted").read_bytes()
    assert (
        log.read_text()
        == '{"step": 1}\n' + (tmp_path / "uninterrupted.training/metrics.jsonl").read_text()
    )


def write_labelled_image(image_seed, label_column):
    label = np.zeros((16, 16), np.uint8)
    label[:, label_column] = 255
    image = np.random.default_rng(image_seed).integers(100, 200, (16, 16, 3), np.uint8)
    write_images(Path("data"), [image], "a.bmp")
    write_images(Path("data"), [label], "a_mask.png")


@pytest.fixture
def image_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = 'model = {kind = "rposp", side = 3, windows = [3], hidden = 4}'
    write_config(tmp_path, f"steps = 2\nbatch = 1\npatches.size = 16\n{model}")
    write_labelled_image(0, 3)


@pytest.mark.parametrize("change", [(0, 9), pytest.param((1, 3), marks=pytest.mark.slow)])
@pytest.mark.slow
def test_overwrite_restarts_a_run_whose_data_changed(image_project, change):
    model_path = jaxdist.train("tiny.toml", "data").model
    old_weights = model_path.read_bytes()
    (note_path := Path("tiny.safetensors.training/checkpoints/notes.txt")).write_text("keep")
    write_labelled_image(*change)
    model_path.unlink()
    with pytest.raises(JaxdistError, match="a run on other data; pass --overwrite"):
        jaxdist.train("tiny.toml", "data")
    log_path = jaxdist.train("tiny.toml", "data", overwrite=True).log
    expected = jaxdist.train("tiny.toml", "data", "fresh").model.read_bytes()
    assert old_weights != model_path.read_bytes() == expected
    assert (read_metric(log_path, "step"), note_path.read_text()) == ([2], "keep")


@pytest.mark.parametrize("output", ["tiny.toml", "data/a.bmp", "data/a_mask.png", "data/notes.txt"])
def test_inputs_are_never_overwritten(image_project, tmp_path, output):
    Path("data/notes.txt").write_text("keep")
    expected = read_tree(tmp_path)
    with pytest.raises(JaxdistError, match="is an input or a label"):
        jaxdist.train("tiny.toml", "data", output, overwrite=True)
    assert read_tree(tmp_path) == expected


@pytest.mark.parametrize("name", ["metrics.jsonl", "run.json", "checkpoints/2"])
def test_foreign_files_in_the_run_directory_are_kept(tmp_path, name):
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / name).write_text("{}")
    with pytest.raises(JaxdistError, match=r"run\.json"):
        jaxdist.open_run(tmp_path, jaxdist.TrainingConfig(), overwrite=True).__enter__()
    assert read_tree(tmp_path) == {name: b"{}"}


def test_scene_data_includes_every_frame_and_label(tmp_path, scene):
    config = read_training_config(write_config(tmp_path, DDPDL))
    assert set(list_data_files(config, [scene])) == set(scene.glob("*/*.png"))
