"""How the background adapts: timeouts, resting objects, plain floors and stored states."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdist
from jaxdist.inference.runner import ModelRunner
from jaxdist.models.default.alignment import compute_template, estimate_homography
from jaxdist.models.default.warping import IDENTITY
from jaxdist.models.ops.blocks import compute_block_means, split_frame
from jaxdist.models.storage import create_model
from jaxdist.training.recipes import copy_weights
from tests.helpers import SHAPE, compute_f_measure, make_box_scene
from tests.models.default.test_model import compute_masks
from tests.stored.archives import STORED_DIRECTORY


def make_resting_scene(arrival_index):
    return make_box_scene([max(70 - 3 * max(arrival_index - i, 0), 0) for i in range(160)])


@pytest.mark.parametrize("arrival_index", [25, 60])
def test_background_omits_an_object_that_arrives_and_rests(arrival_index):
    frames, truth = make_resting_scene(arrival_index)
    background = np.asarray(jaxdist.estimate_background(frames), int)
    assert np.abs(background - frames[0])[truth[-1] > 0].mean() < 6


def test_whole_clip_mode_keeps_an_object_that_arrives_and_rests(model):
    frames, truth = make_resting_scene(40)
    region = compute_masks(model, frames, causal=False)[:, truth[-1] > 0]
    assert region[:25].mean() < 0.02
    assert region[45:].mean() > 0.9


@pytest.mark.slow
def test_stopped_object_stays_whole_then_disappears_in_one_frame(model):
    frames, truth = make_box_scene([None] * 80 + list(range(0, 60, 2)) + [60] * 100)
    masks = compute_masks(model.with_settings(patience=2), frames, causal=True)
    recall = masks[110:, truth[-1] > 0].mean(axis=1)
    end_index = np.argmax(recall < 0.9)
    assert 35 < end_index < 60
    assert recall[end_index:].max() < 0.02


@pytest.mark.parametrize("radius", [7, 12, 16])
def test_object_on_a_plain_floor_is_not_camera_motion(radius):
    rows, columns = np.indices(SHAPE)
    first, second = (
        np.where(np.hypot(rows - 50, columns - x)[..., None] < radius, [35] * 3, 150)
        for x in (60, 64)
    )
    first, second = (compute_block_means(split_frame(jnp.uint8(x))) for x in (first, second))
    homography, _ = estimate_homography(compute_template(first), second, jnp.asarray(IDENTITY))
    np.testing.assert_array_equal(homography, IDENTITY)


@pytest.fixture(scope="module")
def temporal_model(model):
    """The shipped weights, with zero weights on the temporal features."""
    config = replace(model.config, history=16, recent_history=8)
    return copy_weights(model, create_model(config, jax.random.key(0)))


@pytest.mark.parametrize("name", ["fast", pytest.param("temporal", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_state_of_format_1_continues_under_other_weights(temporal_model, name):
    frames, truth = make_box_scene([None] * 80 + list(range(0, 60, 3)) + [60] * 20)
    earlier = ModelRunner(STORED_DIRECTORY / "0.1.0/default.safetensors")
    for frame in frames[:105]:
        earlier.step(frame)
    runner = ModelRunner(temporal_model if name == "temporal" else name)
    runner.import_state(earlier.export_state(), SHAPE)
    masks = [runner.step(frame) > 127 for frame in frames[105:]]
    assert compute_f_measure(masks, truth[105:]) > 0.85


@pytest.mark.slow
def test_frozen_state_keeps_both_histories(temporal_model, clip):
    runner = ModelRunner(temporal_model)
    runner.init_from_frame(clip[0][0])
    runner.freeze()
    before = runner.export_state()
    for frame in clip[0][:10]:
        runner.step(frame)
    for key in "summary.samples", "temporal.samples", "temporal.deviation":
        np.testing.assert_array_equal(runner.export_state()[f"state.{key}"], before[f"state.{key}"])
