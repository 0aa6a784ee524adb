import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from jaxdist.models.default.alignment import compute_template, estimate_homography
from jaxdist.models.default.state import stabilize_frame
from jaxdist.models.default.warping import (
    IDENTITY,
    compute_corner_displacement,
    invert_homography,
    warp_frame,
    warp_image,
)
from jaxdist.models.ops.blocks import compute_block_means, split_frame
from jaxdist.synthesis.textures import draw_clutter

SHAPE = (120, 160)
WORLD = np.uint8(
    np.moveaxis(draw_clutter(np.random.default_rng(0), (200, 240), 600), 0, -1) * 0.6 + 20
)


def make_homography(right=0, down=0, zoom=1.0, roll=0.0, tilt=0.0):
    cos, sin = zoom * np.cos(roll), zoom * np.sin(roll)
    return np.float32([[cos, -sin, right], [sin, cos, down], [tilt, 0, 1]])


def render_view(homography=IDENTITY, world=WORLD):
    inverse = make_homography(40, 40) @ np.linalg.inv(homography)
    terms = (inverse / inverse[2, 2]).ravel()[:8]
    kind, method = Image.Transform.PERSPECTIVE, Image.Resampling.BICUBIC
    return jnp.asarray(Image.fromarray(world).transform(SHAPE[::-1], kind, terms, method))


def estimate_from(frame):
    background = compute_template(compute_block_means(split_frame(render_view())))
    return estimate_homography(
        background, compute_block_means(split_frame(frame)), jnp.asarray(IDENTITY)
    )


@pytest.mark.parametrize(
    "homography",
    [
        make_homography(1.5, -1),
        make_homography(-19, 12),
        make_homography(-2, -2, zoom=1.03),
        make_homography(2, -2, roll=0.025),
        make_homography(3, tilt=1e-4),
    ],
)
@pytest.mark.slow
def test_homography_is_accurate_to_a_block(homography):
    estimate, match = estimate_from(render_view(homography))
    assert (
        np.abs(
            compute_corner_displacement(
                invert_homography(jnp.asarray(homography)) @ estimate, SHAPE
            )
        ).max()
        < 1.5
    )
    assert match > 0.6


def test_a_large_moving_object_is_not_taken_for_the_camera():
    world = WORLD.copy()
    world[:, :120] = np.roll(WORLD, 8, axis=1)[:, :120]
    np.testing.assert_array_equal(estimate_from(render_view(world=world))[0], IDENTITY)


def test_another_scene_does_not_match():
    assert estimate_from(render_view(world=WORLD[::-1, ::-1].copy()))[1] < 0.2


def test_warps_agree_with_scipy():
    homography, frame = make_homography(3.3, -2.6, 1.05, 0.03, 1e-4), render_view()
    rows, columns = np.indices(SHAPE) + 0.5
    x, y, depth = np.tensordot(homography, [columns, rows, np.ones(SHAPE)], 1)
    positions = np.array([y, x]) / depth - 0.5
    expected = ndimage.map_coordinates(
        np.float64(frame[..., 1]), positions, order=1, mode="nearest"
    )
    plane, inside = warp_image(frame[..., 1], jnp.asarray(homography))
    packed = warp_frame(frame, jnp.asarray(homography))
    np.testing.assert_allclose(plane, expected, atol=0.02)
    np.testing.assert_allclose(packed[..., 1], expected, atol=0.52)
    np.testing.assert_array_equal(packed[..., 3], ~inside)
    assert 0.8 < inside.mean() < 0.97


@pytest.mark.parametrize("gain", [0.6, 1.4])
def test_exposure_is_mostly_undone(gain):
    frame = jnp.uint8(render_view() * gain)
    subpixels, _ = jax.jit(stabilize_frame)(
        frame, IDENTITY, split_frame(render_view()), jnp.ones(3)
    )
    assert float(subpixels.mean() / render_view().mean()) == pytest.approx(1, abs=0.06)
