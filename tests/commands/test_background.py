import dataclasses
import json
import sys

import numpy as np
import pytest
from PIL import Image

import jaxdist
from experiments.light_ramp import compute_ramp_errors
from jaxdist import JaxdistError
from jaxdist.config.training import read_training_config
from jaxdist.io.images import read_image
from jaxdist.synthesis.textures import draw_clutter
from tests.helpers import compute_f_measure, read_masks, write_images

TINY_GLBM = """
steps = 300
batch = 2
model = {kind = "glbm", size = [30, 38], widths = [8, 16], dense = [32], latent = 4}
optimizer.learning_rate = 5e-3
runs.length = 5
"""


def make_image(seed, shape=(61, 83)):
    return np.uint8(
        np.moveaxis(draw_clutter(np.random.default_rng(seed), shape, 60).clip(0, 255), 0, -1)
    )


def make_occluded_clip(length=60):
    """A moving texture covers the middle of the frame for three quarters of the time."""
    frames = np.stack([make_image(0)] * length)
    for time in range(3 * length // 4):
        frames[time, 15:45, 20:60] = np.roll(make_image(1, (30, 40)) // 3, time, axis=1)
    return frames


def compute_error(path, truth):
    return np.abs(read_image(path).astype(int) - truth).mean()


def test_the_default_sees_behind_what_the_median_keeps(tmp_path):
    frames = make_occluded_clip()
    directory = write_images(tmp_path / "frames", frames)
    for model in ("default", "median"):
        jaxdist.background(directory, tmp_path / f"{model}.png", model=model)
    np.testing.assert_array_equal(read_image(tmp_path / "median.png"), np.sort(frames, axis=0)[30])
    assert (
        compute_error(tmp_path / "default.png", make_image(0))
        < 0.1
        < 5
        < compute_error(tmp_path / "median.png", make_image(0))
    )


def test_one_frame_is_its_own_background():
    np.testing.assert_array_equal(jaxdist.estimate_background(make_image(0)[None]), make_image(0))


def test_six_photographs():
    frames = np.stack([make_image(0)] * 6)
    for index, left in enumerate([0, 40, 13, 66, 26, 53]):
        frames[index, 20:, left : left + 17] = make_image(index + 1, (41, 17))
    assert np.abs(np.asarray(jaxdist.estimate_background(frames), int) - make_image(0)).mean() < 0.5


def test_backgrounds_are_scored_alone_or_as_a_tree(tmp_path):
    for name in ("a", "b"):
        write_images(tmp_path / "truth" / name / "input", [make_image(0) // 2 + 3])
        Image.fromarray(make_image(0) // 2).save(tmp_path / "truth" / name / "background.png")
    jaxdist.background([tmp_path / "truth/a", tmp_path / "truth/b"], tmp_path / "out")
    for predicted, truth in [
        ("out", "truth"),
        ("out/a.png", "truth/a"),
        ("out/a.png", "truth/a/background.png"),
    ]:
        report = json.loads(
            str(jaxdist.evaluate(tmp_path / predicted, tmp_path / truth, json=True))
        )
        assert report["mean"]["age"] == pytest.approx(3, abs=0.01)
        assert list(report["mean"]) == ["age", "peps", "pceps", "ms_ssim", "psnr", "cqm"]


def test_mistakes_are_refused_before_any_work(tmp_path, scene):
    (tmp_path / "taken.png").touch()
    jaxdist.save_model(jaxdist.load_model(), tmp_path / "model")
    for output, options, message in [
        ("taken.png", {}, "exists already"),
        ("new.txt", {}, "name an image file"),
        ("new", {"every_frame": True}, "needs --model glbm"),
        ("new.png", {"model": "adnn"}, "one of default, glbm, median"),
        ("new.png", {"model": tmp_path / "model"}, "is a model for `segment`"),
    ]:
        with pytest.raises(JaxdistError, match=message):
            jaxdist.background(scene, tmp_path / output, **options)
    with pytest.raises(JaxdistError, match="takes no live input, --causal"):
        jaxdist.segment(scene, tmp_path, model="glbm", causal=True)


@pytest.mark.slow
def test_a_bad_input_does_not_stop_the_others_being_fitted(tmp_path, monkeypatch):
    (tmp_path / "tiny.toml").write_text(TINY_GLBM)
    config = dataclasses.replace(read_training_config(tmp_path / "tiny.toml"), steps=2)
    monkeypatch.setattr(sys.modules[jaxdist.background.__module__], "GLBM_TRAINING_CONFIG", config)
    inputs = [tmp_path / "missing", write_images(tmp_path / "still", [make_image(0)])]
    with pytest.raises(JaxdistError, match="missing: no such file"):
        jaxdist.background(inputs, tmp_path / "out", model="glbm")
    assert (tmp_path / "out/still.png").exists()


@pytest.mark.slow
def test_one_glbm_fits_several_videos_of_any_size_and_length(tmp_path, clip):
    walk = write_images(tmp_path / "videos/walk", clip[0])
    still = write_images(tmp_path / "videos/still", [make_image(0)])
    (tmp_path / "tiny.toml").write_text(TINY_GLBM)
    model = jaxdist.train(tmp_path / "tiny.toml", tmp_path / "videos", tmp_path / "model").model
    jaxdist.background([walk, still], tmp_path / "out", model=model)
    assert compute_error(tmp_path / "out/walk.png", np.median(clip[0], axis=0)) < 6
    assert compute_error(tmp_path / "out/still.png", make_image(0)) < 6
    jaxdist.segment(walk, tmp_path / "masks", model=model)
    assert compute_f_measure(read_masks(tmp_path / "masks"), clip[1]) > 0.4
    with pytest.raises(JaxdistError, match="is a model for `background`"):
        jaxdist.Subtractor(model)


@pytest.mark.slow
def test_glbm_follows_a_ramp_of_light():
    per_frame, best_single = compute_ramp_errors(60, (96, 128))
    assert per_frame < best_single / 2
