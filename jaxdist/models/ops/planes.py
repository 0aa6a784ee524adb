"""Small operations on planar images, shaped `(channels, height, width)`."""

from functools import reduce

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Real, Shaped, UInt8

Image = UInt8[Array, "height width 3"]
Planes = UInt8[Array, "3 height width"]


def compute_brightness(
    image: Real[Array, "... 3 height width"],
) -> Float[Array, "... height width"]:
    """The channels' mean. Unlike luma, it is the same for RGB and BGR."""
    return reduce(jnp.add, (image[..., c, :, :].astype(jnp.float32) for c in range(3))) / 3


def pad_edges(image: Shaped[Array, "..."], radius: int) -> Shaped[Array, "..."]:
    return jnp.pad(image, [(0, 0)] * (image.ndim - 2) + [(radius, radius)] * 2, mode="edge")


def get_neighbours(
    padded: Shaped[Array, "..."], radius: int
) -> dict[tuple[int, int], Shaped[Array, "..."]]:
    """Every pixel's neighbour at each (down, right) offset, from an image padded by `radius`."""
    height, width = (side - 2 * radius for side in padded.shape[-2:])
    return {
        (row - radius, column - radius): padded[..., row : row + height, column : column + width]
        for row in range(2 * radius + 1)
        for column in range(2 * radius + 1)
    }


def dilate_mask(mask: Bool[Array, "rows columns"]) -> Bool[Array, "rows columns"]:
    """Dilate by a 3x3 square."""
    return reduce(jnp.logical_or, get_neighbours(pad_edges(mask, 1), 1).values())


def apply_softsign(values: Array, half: float | Array) -> Array:
    """Map to the range -1 to 1, with `half` mapped to 0.5."""
    values = values.astype(jnp.float32)
    return values / (jnp.abs(values) + half)


def to_uint8(image: Float[Array, "*shape"]) -> UInt8[Array, "*shape"]:
    return jnp.clip(image + 0.5, 0, 255).astype(jnp.uint8)


def apply_box_filter(images: Float[Array, "..."], radius: int | Array) -> Float[Array, "..."]:
    """The mean over a square around each pixel, cut off at the borders."""
    rows, columns = (
        jnp.float32(jnp.abs(jnp.arange(side)[:, None] - jnp.arange(side)) <= radius)
        for side in images.shape[-2:]
    )
    return (rows / rows.sum(axis=1, keepdims=True)) @ images @ (columns / columns.sum(axis=0))


def compute_cell_means(planes: Float[Array, "..."], side: int) -> Float[Array, "..."]:
    """The means over a grid of squares. Those at the far edges may be smaller."""
    rows, columns = (make_cell_matrix(length, side) for length in planes.shape[-2:])
    return (rows / rows.sum(axis=1, keepdims=True)) @ planes @ (columns.T / columns.sum(axis=1))


def make_cell_matrix(length: int, side: int) -> Float[np.ndarray, "cells length"]:
    """1 where a position lies in a cell. On small images, a filter is fastest as a matrix."""
    return np.eye(-(-length // side), dtype=np.float32)[:, np.arange(length) // side]
