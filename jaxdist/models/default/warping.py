"""Warp images by a homography.

It maps (x, y, 1) in the background to the frame, in working pixels from the top left corner.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Real, Scalar, UInt8

from jaxdist.models.ops.control import prevent_fusion

Homography = Float[Array, "3 3"]
IDENTITY = np.eye(3, dtype=np.float32)


def project_points(homography: Homography, x: Any, y: Any) -> tuple[Array, Array]:
    u, v, w = (homography[k, 0] * x + homography[k, 1] * y + homography[k, 2] for k in range(3))
    return u / w, v / w


def invert_homography(homography: Homography) -> Homography:
    adjugate = jnp.cross(jnp.roll(homography, -1, 0), jnp.roll(homography, -2, 0)).T
    return adjugate / adjugate[2, 2]


def compute_corner_displacement(
    homography: Homography, shape: tuple[int, ...]
) -> Float[Array, "2 4"]:
    """The x and y displacement of each corner of a frame of `shape`."""
    corners = np.array([[0, 0, shape[1], shape[1]], [0, shape[0], 0, shape[0]]], np.float32)
    return jnp.stack(project_points(homography, *corners)) - corners


def is_non_identity(homography: Homography) -> Bool[Scalar, ""]:
    return (homography != IDENTITY).any()


def warp_image(
    image: Real[Array, "rows columns *channels"], homography: Homography, cell_size: int = 1
) -> tuple[Float[Array, "rows columns *channels"], Bool[Array, "rows columns"]]:
    """`image`, at `cell_size` pixels per element, in background coordinates; and its valid mask."""
    taps, inside = _get_bilinear_taps(image, homography, cell_size)
    channel_axes = (...,) + (None,) * (image.ndim - 2)
    return reduce(jnp.add, (weight[channel_axes] * values for values, weight in taps)), inside


def warp_frame(
    frame: UInt8[Array, "height width 3"], homography: Homography
) -> UInt8[Array, "height width 4"]:
    """`warp_image` for a frame in colour. A fourth channel is 1 outside the frame."""
    # Gathering costs the same for any width, so a pixel's channels are packed in one word.
    taps, inside = _get_bilinear_taps(
        prevent_fusion(_pack_bytes(jnp.unstack(frame, axis=-1))), homography, 1
    )
    channels = (
        reduce(jnp.add, (weight * (values >> shift & 255) for values, weight in taps))
        for shift in (0, 8, 16)
    )
    words = prevent_fusion(_pack_bytes([*(channel + 0.5 for channel in channels), ~inside]))
    return jax.lax.bitcast_convert_type(words, jnp.uint8)


def _pack_bytes(planes: Sequence[Array]) -> Array:
    return reduce(jnp.bitwise_or, (jnp.int32(plane) << 8 * k for k, plane in enumerate(planes)))


def _get_bilinear_taps(
    image: Array, homography: Homography, cell_size: int
) -> tuple[list[tuple[Array, Array]], Array]:
    """The four values and weights of bilinear interpolation, and whether they lie inside."""
    height, width = image.shape[:2]
    columns, rows = (
        cell_size * (jnp.arange(side, dtype=jnp.float32) + 0.5) for side in (width, height)
    )
    x, y = (
        position / cell_size - 0.5
        for position in project_points(homography, columns, rows[:, None])
    )
    inside = (x > -0.6) & (x < width - 0.4) & (y > -0.6) & (y < height - 0.4)
    x, y = jnp.clip(x, 0, width - 1), jnp.clip(y, 0, height - 1)
    left, top = jnp.floor(x), jnp.floor(y)
    index, x, y = prevent_fusion((jnp.int32(top) * width + jnp.int32(left), x - left, y - top))
    weights = (1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y
    flat = image.reshape(-1, *image.shape[2:])
    values = (jnp.take(flat, index + k, axis=0, mode="clip") for k in (0, 1, width, width + 1))
    return list(zip(values, weights, strict=True)), inside
