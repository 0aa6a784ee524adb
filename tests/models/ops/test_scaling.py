import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdist.models.ops.scaling import downscale_frame, downscale_label, upscale_probability


@pytest.mark.parametrize("factor", [1, 2, 3])
def test_downscale_averages_and_upscale_interpolates(factor):
    frame = np.random.default_rng(0).integers(256, size=(4 * factor, 5 * factor, 3), dtype=np.uint8)
    small = downscale_frame(jnp.asarray(frame), 20)
    assert np.abs(small - frame.reshape(4, factor, 5, factor, 3).mean((1, 3))).max() <= 0.5
    plane = small[..., 0] / 255
    expected = jax.image.resize(plane, frame.shape[:2], "linear")
    np.testing.assert_allclose(
        upscale_probability(plane, jnp.zeros_like(frame), 20), expected, atol=1e-6
    )


def test_sizes_that_do_not_divide():
    small = downscale_frame(jnp.zeros((11, 13, 3), jnp.uint8), 20)
    assert small.shape[:2] == downscale_label(np.zeros((11, 13), np.uint8), 20).shape == (4, 5)
    assert upscale_probability(
        small[..., 0] / 255, jnp.zeros((11, 13, 3), jnp.uint8), 20
    ).shape == (11, 13)


def test_upscaling_follows_the_frames_edges():
    rows, columns = np.indices((60, 60))
    inside = np.abs(columns - 30 + 9 * np.sin(rows / 2.5)) < 12
    frame = jnp.uint8(60 + 120 * inside[..., None].repeat(3, axis=2))
    small = jnp.float32(inside.reshape(10, 6, 10, 6).mean((1, 3)))
    plain, guided = (
        np.mean((upscale_probability(small, x, 100) > 0.5) != inside) for x in (0 * frame, frame)
    )
    assert guided < plain / 5
