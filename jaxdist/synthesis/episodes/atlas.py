"""Images of different sizes in one array, for indexing on a device."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8, UInt32


class Atlas(NamedTuple):
    pixels: UInt32[Any, " pixels"]
    """Four uint8 channels in each value."""
    layout: Int[Any, "clips 3"]
    """The offset, height and width of each clip."""


def build_atlas(clips: Sequence[UInt8[np.ndarray, "_ 4 _ _"]]) -> Atlas:
    """`clips` are shaped `(time, 4, height, width)`."""
    offsets = np.cumsum([0, *(clip.size // 4 for clip in clips)])
    pixels = np.empty((offsets[-1], 4), np.uint8)
    for clip, start, end in zip(clips, offsets, offsets[1:], strict=False):
        for channel in range(4):
            pixels[start:end, channel] = clip[:, channel].ravel()
    layout = [(offset, *clip.shape[2:]) for offset, clip in zip(offsets, clips, strict=False)]
    return Atlas(jnp.asarray(pixels.view("<u4").ravel()), jnp.asarray(layout, jnp.int32))


def sample_atlas(
    atlas: Atlas, clip_index: Array, frame_index: Any, rows: Array, columns: Array
) -> tuple[Float[Array, "3 height width"], UInt8[Array, "height width"]]:
    """Three channels, interpolated bilinearly, and the fourth at the nearest pixel.

    Positions outside the image are moved to its border.
    """
    offset, height, width = atlas.layout[clip_index]
    rows, columns = rows.clip(0, height - 1.001), columns.clip(0, width - 1.001)
    indices = offset + (frame_index * height + jnp.int32(rows)) * width + jnp.int32(columns)
    corners = [
        atlas.pixels.at[indices + step].get(mode="clip") for step in (0, 1, width, width + 1)
    ]
    dy, dx = rows - jnp.floor(rows), columns - jnp.floor(columns)
    weights = (1 - dy) * (1 - dx), (1 - dy) * dx, dy * (1 - dx), dy * dx
    shifts = np.array([0, 8, 16], np.uint32)[:, None, None]
    colours = sum(
        w * jnp.float32((x >> shifts) & 255) for w, x in zip(weights, corners, strict=True)
    )
    nearest = jax.lax.select_n(2 * jnp.int32(dy > 0.5) + jnp.int32(dx > 0.5), *corners)
    return jnp.asarray(colours), jnp.uint8(nearest >> 24)
