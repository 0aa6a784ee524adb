"""Frames as 2x2 blocks of pixels. A block's mean costs a quarter as much, with half the noise."""

from functools import reduce

import jax.numpy as jnp
from jaxtyping import Array, UInt8

Blocks = UInt8[Array, "3 rows columns"]
Subpixels = UInt8[Array, "4 3 rows columns"]


def split_blocks(
    images: UInt8[Array, "*batch channels height width"],
) -> UInt8[Array, "*batch 4 channels rows columns"]:
    """Each block's four pixels. An odd height or width is padded."""
    odd = [(0, 0)] * (images.ndim - 2) + [(0, side % 2) for side in images.shape[-2:]]
    images = jnp.pad(images, odd, "edge")
    *batch, channels, height, width = images.shape
    blocks = images.reshape(-1, channels, height // 2, 2, width // 2, 2)
    return blocks.transpose(0, 3, 5, 1, 2, 4).reshape(*batch, 4, channels, height // 2, width // 2)


def split_frame(
    frames: UInt8[Array, "*batch height width channels"],
) -> UInt8[Array, "*batch 4 channels rows columns"]:
    return split_blocks(jnp.moveaxis(frames, -1, -3))


def join_blocks(subpixels: Subpixels) -> UInt8[Array, "3 height width"]:
    rows, columns = subpixels.shape[2:]
    planes = subpixels.reshape(2, 2, 3, rows, columns).transpose(2, 3, 0, 4, 1)
    return planes.reshape(3, 2 * rows, 2 * columns)


def compute_block_means(
    subpixels: UInt8[Array, "*batch 4 3 rows columns"],
) -> UInt8[Array, "*batch 3 rows columns"]:
    total = reduce(jnp.add, map(jnp.uint16, jnp.unstack(subpixels, axis=-4)))
    return ((total + 2) >> 2).astype(jnp.uint8)


def replace_block_means(subpixels: Subpixels, means: Blocks) -> Subpixels:
    """`subpixels`, offset so that their block means are `means`."""
    return jnp.clip(
        subpixels.astype(jnp.int16) - compute_block_means(subpixels) + means, 0, 255
    ).astype(jnp.uint8)
