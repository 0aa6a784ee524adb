import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from jaxdist import JaxdistError, Subtractor, find_objects
from tests.helpers import compute_f_measure, make_box_scene


def compute_masks(model, frames, **options):
    subtractor = Subtractor(model, **options)
    return np.stack([subtractor.apply(frame) for frame in frames])


def test_rgb_and_bgr_give_the_same_masks(model, clip):
    masks = compute_masks(model, clip[0])
    assert (masks.dtype, np.unique(masks).tolist()) == (np.uint8, [0, 255])
    assert np.mean(masks != compute_masks(model, clip[0][..., ::-1])) < 1e-4


def test_grey_is_three_equal_channels(model, clip):
    grey = clip[0][..., :1]
    expected = compute_masks(model, grey.repeat(3, axis=-1))
    for frames in (grey, grey[..., 0], grey.repeat(4, axis=-1)):
        np.testing.assert_array_equal(compute_masks(model, frames), expected)


def test_caller_may_reuse_its_buffer_and_draw_on_the_mask(model, clip):
    subtractor, buffer = Subtractor(model), np.empty_like(clip[0][0])
    for frame, expected in zip(clip[0], compute_masks(model, clip[0]), strict=True):
        buffer[:] = frame
        mask = subtractor.apply(buffer)
        np.testing.assert_array_equal(mask, expected)
        mask[:] = buffer[:] = 1


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (None, "has the video ended"),
        (np.zeros((96, 128, 3), np.int64), "not int64"),
        (np.full((96, 128), np.nan), "not finite"),
        (np.full((96, 128), 4.0), "ambiguous: this frame spans 4 to 4"),
        (np.full((96, 128), -1.0), "ambiguous"),
        (np.full((96, 128), 900.0), "ambiguous"),
        (np.broadcast_to(np.uint8(0), (9000, 9000)), "over the limit"),
        (np.zeros((3, 96, 128), np.uint8), r"not uint8 \(3, 96, 128\)"),
        (np.zeros((48, 64), np.uint8), "is 64x48, but earlier frames were 128x96"),
    ],
)
def test_bad_frame_is_refused_and_the_stream_continues(model, clip, frame, message):
    subtractor = Subtractor(model)
    subtractor.apply(clip[0][0])
    with pytest.raises(JaxdistError, match=message):
        subtractor.apply(frame)
    np.testing.assert_array_equal(
        subtractor.apply(clip[0][1]), compute_masks(model, clip[0][:2])[1]
    )


def make_read_only(frames):
    frames = frames.copy()
    frames.flags.writeable = False
    return frames


ARRAYS = {
    "read-only": make_read_only,
    "strided": lambda frames: frames.repeat(2, axis=2)[:, :, ::2],
    "column-major": np.asfortranarray,
    "16 bits": lambda frames: frames * np.uint16(257),
    "12 bits, big-endian": lambda frames: (frames * np.uint16(16)).astype(">u2"),
    "floats to 1": lambda frames: frames / 255,
    "half floats to 255": np.float16,
}


@pytest.mark.parametrize("name", ARRAYS)
def test_array_layout_and_dtype_do_not_change_the_masks(model, clip, name):
    assert (
        compute_f_measure(
            compute_masks(model, ARRAYS[name](clip[0])), compute_masks(model, clip[0])
        )
        > 0.97
    )


def test_white_resolves_an_ambiguous_range(model, clip):
    np.testing.assert_array_equal(
        compute_masks(model, clip[0] / 50, white=5.1), compute_masks(model, clip[0])
    )


def test_masks_grow_with_sensitivity(model, clip):
    low, medium, high = (
        compute_masks(model, clip[0], sensitivity=value) for value in (0.1, 0.5, 0.9)
    )
    assert (low <= medium).all() and (medium <= high).all()
    assert low.sum() < 0.95 * medium.sum() < 0.9 * high.sum()


def test_regions_and_min_size(model, clip):
    unfiltered, ignored = compute_masks(model, clip[0]), np.zeros((96, 128), bool)
    ignored[70:] = True
    actual = compute_masks(
        model, clip[0], watch=[(0, 0), (63, 0), (63, 95), (0, 95)], ignore=[ignored]
    )
    np.testing.assert_array_equal(actual[:, :70, :64], unfiltered[:, :70, :64])
    assert 0 < actual.sum() == actual[:, :70, :64].sum() < unfiltered.sum()
    objects, large = (
        [x for mask in masks for x in find_objects(mask)]
        for masks in (unfiltered, compute_masks(model, clip[0], min_size=150))
    )
    assert [] != large == [x for x in objects if x.area >= 150] != objects


@pytest.fixture(scope="module")
def parking_scene():
    """At 10 frames a second, a box comes in after 3 seconds, and stays from 4 until 14."""
    return make_box_scene([None] * 30 + list(range(0, 50, 5)) + [50] * 100)


@pytest.mark.slow
def test_stationary_object_is_absorbed_after_the_timeout(model, parking_scene):
    frames, expected = parking_scene
    masks = compute_masks(model, frames, fps=10, patience=4)
    assert compute_f_measure(masks[40:75], expected[40:75]) > 0.9
    assert not masks[95:].any()


@pytest.mark.slow
def test_frozen_background_keeps_an_object_until_unfrozen(model, parking_scene):
    subtractor, areas = Subtractor(model, fps=10, patience=4), []
    for index, frame in enumerate(parking_scene[0]):
        subtractor.frozen = 25 < index < 120
        areas.append(np.count_nonzero(subtractor.apply(frame)))
    assert (areas[119], areas[-1]) == (pytest.approx(320, rel=0.1), 0)


def test_empty_scene_detects_objects_in_the_first_frame(model, parking_scene):
    frames, expected = parking_scene
    assert not compute_masks(model, frames[50:]).any()
    assert (
        compute_f_measure(compute_masks(model, frames[50:], empty=frames[0]), expected[50:]) > 0.9
    )


@pytest.mark.parametrize("name", ["default", pytest.param("adnn", marks=pytest.mark.slow)])
def test_saved_state_continues_exactly_with_its_background(tmp_path, parking_scene, name):
    frames = parking_scene[0]
    first = Subtractor(name, sensitivity=0.7, min_size=9, ignore="0,0 30,0 30,50")
    for frame in frames[:36]:
        first.apply(frame)
    first.save(tmp_path / "state")
    second = Subtractor.load(tmp_path / "state")
    for frame in frames[36:46]:
        np.testing.assert_array_equal(second.apply(frame), first.apply(frame))
    np.testing.assert_array_equal(second.probability(), first.probability())
    errors = np.abs(second.background().astype(int) - frames[0])
    assert max(errors.mean(), errors[40:60, 50:66].mean()) < 9


@pytest.mark.parametrize(
    "option",
    [
        {"sensitivity": 0.9},
        {"min_size": 400},
        {"fps": 0.1},
        {"white": 2000},
        pytest.param({"patience": 0.5}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_assigned_option_equals_the_constructor_option(model, parking_scene, option):
    frames, [(name, value)] = parking_scene[0][:70], option.items()
    subtractor = Subtractor(model)
    start = 0 if name in ("fps", "white") else 5  # Those two affect the state at once.
    for frame in frames[:start]:
        subtractor.apply(frame)
    setattr(subtractor, name, value)
    actual = [subtractor.apply(frame) for frame in frames[start:]]
    np.testing.assert_array_equal(actual, compute_masks(model, frames, **option)[start:])
    assert not np.array_equal(actual, compute_masks(model, frames)[start:])
    assert getattr(subtractor, name) == value


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("sensitivty", 0.9, "has no 'sensitivty'; expected sensitivity"),
        ("sensitivity", 2, "sensitivity must be at most 1"),
        ("min_size", 0.5, "min_size must be a whole number"),
        ("patience", "1", "patience must be a number"),
        ("fps", 0, "fps must be at least"),
        ("white", -1, "white must be a positive number"),
        *[(x, None, f"{x} cannot be assigned") for x in ("model", "watch", "ignore", "empty")],
    ],
)
def test_invalid_assignment_is_refused(model, name, value, message):
    with pytest.raises((JaxdistError, AttributeError), match=message):
        setattr(Subtractor(model), name, value)


def test_numpy_scalar_options_are_saved(model, clip, tmp_path):
    options = {"white": np.uint16(255), "fps": np.float32(8), "min_size": np.int64(9)}
    subtractor = Subtractor(model, sensitivity=np.float16(0.5), patience=np.int8(60), **options)
    subtractor.frozen = np.True_
    subtractor.apply(clip[0][0])
    subtractor.save(tmp_path / "state")
    loaded = Subtractor.load(tmp_path / "state")
    assert {name: getattr(loaded, name) for name in options} == options and loaded.frozen


@pytest.mark.parametrize("frame_count", [0, 5])
@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copy_is_independent(model, clip, duplicate, frame_count):
    frames, options = clip[0][:12], {"min_size": 9, "ignore": "0,0 30,0 30,50"}
    original = Subtractor(model, **options)
    for frame in frames[:frame_count]:
        original.apply(frame)
    expected = compute_masks(model, frames, **options)[frame_count:]
    for subtractor in (duplicate(original), original):
        np.testing.assert_array_equal([subtractor.apply(x) for x in frames[frame_count:]], expected)
        subtractor.sensitivity = 0


def test_modified_model_is_neither_saved_nor_pickled(model, clip, tmp_path):
    modified = nnx.clone(model)
    modified.activation = jnp.tanh
    subtractor = Subtractor(modified)
    with pytest.raises(JaxdistError, match=r"model\.activation is not what"):
        pickle.dumps(subtractor)
    subtractor._start(clip[0][0], subtractor._runner.init_from_frame)
    with pytest.raises(JaxdistError, match=r"model\.activation is not what"):
        subtractor.save(tmp_path / "state")


def test_threads_apply_frames_one_at_a_time(model, clip):
    shared, sequential = Subtractor(model), Subtractor(model)
    frames = [clip[0][0]] + [clip[0][20]] * 60
    expected = [sequential.apply(frame).tobytes() for frame in frames][1:]
    shared.apply(frames[0])
    with ThreadPoolExecutor(4) as executor:
        actual = [mask.tobytes() for mask in executor.map(shared.apply, frames[1:])]
    assert sorted(actual) == sorted(expected)
    np.testing.assert_array_equal(shared.background(), sequential.background())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
def test_use_after_a_fork_is_refused():
    code = """
import multiprocessing, jaxdist, pytest
subtractor = jaxdist.Subtractor("fast")
def apply_inherited():
    subtractor.apply([[0.0]])
calls = [(apply_inherited, []), (subtractor.apply, [[[0.0]]]), (jaxdist.Subtractor, ["fast"])]
with multiprocessing.get_context("fork").Pool(1) as pool:
    for function, arguments in calls:
        with pytest.raises(jaxdist.JaxdistError, match="this process was forked"):
            pool.apply_async(function, arguments).get(60)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
