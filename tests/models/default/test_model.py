import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from benchmarks.scenes import make_scene
from jaxdist import JaxdistError
from jaxdist.inference.runner import ModelRunner
from jaxdist.synthesis.scenes import SceneConditions, synthesize_scene
from jaxdist.synthesis.sprites import draw_object, make_sprite
from tests.helpers import SHAPE, compute_f_measure

KEY = jax.random.key(0)


def compute_masks(model, frames, *, causal, fps=25.0):
    runner = ModelRunner(model, fps)
    if not causal:
        runner.init_from_clip(frames)
    return np.stack([runner.step(frame) > 127 for frame in frames])


def make_walker_scene(columns, seed=5):
    """A quiet scene with one figure at each given column, or none."""
    rng = np.random.default_rng(seed)
    scene = synthesize_scene(rng, len(columns), SHAPE, SceneConditions(objects=(), sway=0, waves=0))
    frames, masks = map(np.stack, zip(*scene, strict=True))
    image, alpha = draw_object(rng, "walker", 44)
    sprite = make_sprite(rng, image * 0.4, alpha, shadow=False)
    for frame, mask, column in zip(frames, masks, columns, strict=True):
        if column is not None:
            sprite.paste(np.moveaxis(frame, -1, 0), 45, column, mask)
    return frames, masks


@pytest.mark.parametrize(("causal", "min_f_measure"), [(False, 0.85), (True, 0.8)])
def test_finds_the_objects(model, clip, causal, min_f_measure):
    assert (
        compute_f_measure(compute_masks(model, clip[0], causal=causal)[10:], clip[1][10:])
        > min_f_measure
    )


def test_an_object_there_from_the_start_is_found_and_leaves_no_ghost(model):
    frames, truth = make_walker_scene([20] * 16 + list(range(20, 116, 4)))
    masks = compute_masks(model, frames, causal=False)
    assert compute_f_measure(masks[0], truth[0]) > 0.85
    assert not masks[-8:, :, 15:50].any()


@pytest.mark.slow
def test_stopped_object_stays_until_the_timeout(model):
    frames, truth = make_walker_scene([None] * 60 + [50] * 700)
    assert compute_f_measure(compute_masks(model, frames, causal=True)[-1], truth[-1]) > 0.85
    assert not compute_masks(model, frames, causal=True, fps=0.5)[-1].any()


def test_recovers_from_a_cut_to_another_scene(model):
    frames = np.concatenate([make_walker_scene([None] * 60, seed)[0] for seed in (5, 6)])
    assert compute_masks(model, frames, causal=True)[60 + 25 :].mean() < 0.005


@pytest.mark.parametrize("causal", [pytest.param(False, marks=pytest.mark.slow), True])
@pytest.mark.parametrize("condition", ["shake", "pan", "zoom", "exposure", "lamp", "infrared"])
def test_the_background_stays_background(model, condition, causal):
    _, frames, truths = make_scene(condition, 7, SHAPE)
    masks = compute_masks(model, np.stack(frames), causal=causal)[-60:]
    truth = np.stack(truths[-60:]) > 0
    assert masks[~ndimage.maximum_filter(truth, (1, 15, 15))].mean() < 0.05  # Away from shadows.
    assert masks[truth].mean() > 0.6


@pytest.mark.slow
@pytest.mark.parametrize(("name", "side"), [("default", 12), ("fast", 24)])
def test_a_small_object_is_found_in_1080p(name, side):
    frames = (
        make_walker_scene([None])[0].repeat(12, axis=1).repeat(15, axis=2)[:, :1080].repeat(12, 0)
    )
    for time in range(8, 12):
        frames[time, 901 : 901 + side, 5 * time + 500 :][:, :side] = 250, 240, 40
    mask = compute_masks(name, frames, causal=True)[-1]
    assert mask[901 : 901 + side, 555 : 555 + side].mean() > 0.5
    assert mask.sum() < 3 * side**2


def test_a_jump_in_brightness_is_not_foreground(model):
    frames, _ = make_walker_scene([None] * 40)
    frames[20:] = frames[20:] * 0.6
    assert compute_masks(model, frames, causal=True).mean(axis=(1, 2)).max() < 0.01


@pytest.mark.slow
def test_folding_changes_neither_the_result_nor_the_gradients(model):
    features = jax.random.uniform(KEY, (27, 10, 13))

    def loss(model, folded):
        logits = model.network(features, folded=folded)
        return jnp.mean(logits**2), logits

    gradient = jax.jit(jax.grad(loss, has_aux=True), static_argnums=1)
    folded, unfolded = gradient(model, True), gradient(model, False)
    assert np.abs(folded[0].network.arithmetic.product.kernel[...]).max() > 0
    for one, other in zip(jax.tree.leaves(folded), jax.tree.leaves(unfolded), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-4 * np.abs(other).max())


@pytest.mark.slow
def test_scanned_and_vmapped_cameras_equal_each_run_alone(model, clip):
    cameras = np.stack([clip[0][:8], clip[0][-8:, ::-1]])

    def run_camera(frames):
        return jax.lax.scan(model.step, model.init(KEY, frames[0]), frames)[1]

    together = jax.jit(jax.vmap(run_camera))(cameras)
    assert (together.shape, together.dtype) == ((2, 8, *SHAPE), np.float32)
    for frames, probabilities in zip(cameras, together, strict=True):
        assert np.mean((probabilities > 0.5) != compute_masks(model, frames, causal=True)) < 1e-4


@pytest.mark.parametrize("shape", [(1, 1), (7, 33), (721, 1283)])
def test_any_size_gives_a_probability_of_that_size(model, shape):
    frames = jax.ShapeDtypeStruct((2, *shape, 3), jnp.uint8)
    first = jax.eval_shape(lambda x: model.step(model.init_from_clip(KEY, x), x[0])[1], frames)
    assert first.shape == shape


def test_wrong_frames_are_named(model):
    with pytest.raises(JaxdistError, match=r"not float32 \(4, 4, 3\)"):
        model.init(KEY, np.zeros((4, 4, 3), np.float32))
    with pytest.raises(JaxdistError, match=r"\(time, height, width, 3\)"):
        model.init_from_clip(KEY, np.zeros((4, 4, 3), np.uint8))


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.slow
def test_an_escalator_becomes_background(model, causal):
    frames, _ = make_walker_scene([None] * 160)
    for time, frame in enumerate(frames):
        frame[40:90, 30:80] = np.where((np.arange(50) + 2 * time) % 9 < 2, 160, 30)[:, None, None]
    assert compute_masks(model, frames, causal=causal)[120:].mean() < 0.01
