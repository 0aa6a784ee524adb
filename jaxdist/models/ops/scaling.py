"""Downscale frames to a model's working size, and upscale its results."""

import math
from functools import reduce

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from jaxdist.models.ops.control import prevent_fusion
from jaxdist.models.ops.planes import Image, compute_brightness, get_neighbours, pad_edges

_GUIDE_REGULARIZATION = 400.0
"""In squared grey levels: edges with less contrast barely guide the upscaling."""


def get_downscale_factor(shape: tuple[int, ...], pixels: int) -> int:
    """The smallest integer factor that reduces a frame to `pixels`, but 3 rather than 2 for 720p.

    That is twice as fast, and nearer the scale of training. It loses no more than 1080p does.

    >>> [get_downscale_factor(shape, 640 * 360) for shape in [(360, 640), (576, 720), (720, 1280)]]
    [1, 2, 3]
    """
    factor = 1
    while math.ceil(shape[0] / factor) * math.ceil(shape[1] / factor) > pixels:
        factor += 1
    return 3 if factor == 2 and shape[0] * shape[1] > 960 * 540 else factor


def downscale_frame(frame: Image, pixels: int) -> UInt8[Array, "_ _ 3"]:
    """Average squares of pixels. A frame that is small enough passes unchanged."""
    factor = get_downscale_factor(frame.shape, pixels)
    if factor == 1:
        return frame
    frame = jnp.pad(frame, [(0, -side % factor) for side in frame.shape[:2]] + [(0, 0)], "edge")
    accumulator = jnp.uint16 if factor < 16 else jnp.uint32
    rows = frame.reshape(len(frame) // factor, factor, -1)
    rows = reduce(jnp.add, (rows[:, k].astype(accumulator) for k in range(factor)))
    squares = rows.reshape(len(rows), -1, factor, 3)
    totals = reduce(jnp.add, (squares[:, :, k] for k in range(factor)))
    return prevent_fusion(((totals + factor**2 // 2) // factor**2).astype(jnp.uint8))


def downscale_label(
    label: UInt8[np.ndarray, "height width"], pixels: int
) -> UInt8[np.ndarray, "_ _"]:
    """The label at the middle of each square that `downscale_frame` averages."""
    factor = get_downscale_factor(label.shape, pixels)
    label = np.pad(label, [(0, -side % factor) for side in label.shape], "edge")
    return label[factor // 2 :: factor, factor // 2 :: factor]


def upscale_probability(
    probability: Float[Array, "rows columns"], frame: Image, pixels: int
) -> Float[Array, "height width"]:
    """Upscale a downscaled frame's result to the size of `frame`, following its edges.

    As in a guided filter, the result follows the brightness at the slope that it has nearby.
    """
    factor = get_downscale_factor(frame.shape, pixels)
    if factor == 1:
        return probability
    if factor == 2:  # The network already locates edges to within a pixel.
        return upscale_bilinear(probability, factor)[: frame.shape[0], : frame.shape[1]]
    coarse, fine = (
        compute_brightness(jnp.moveaxis(x, -1, 0)) for x in (downscale_frame(frame, pixels), frame)
    )
    intensities, values = (
        get_neighbours(pad_edges(plane, 1), 1).values() for plane in (coarse, probability)
    )
    deltas = [intensity - coarse for intensity in intensities]
    products = (delta * (v - probability) for delta, v in zip(deltas, values, strict=True))
    variance = reduce(jnp.add, (delta**2 for delta in deltas))
    slope = reduce(jnp.add, products) / (variance + _GUIDE_REGULARIZATION)
    offset, slope = (
        upscale_bilinear(plane, factor)[: len(fine), : fine.shape[1]]
        for plane in (probability - slope * coarse, slope)
    )
    return jnp.clip(offset + slope * fine, 0, 1)


def upscale_bilinear(plane: Float[Array, "rows columns"], factor: int) -> Float[Array, "_ _"]:
    """Bilinear interpolation. `jax.image.resize` uses dense matrices, which cost far more."""
    offsets = (np.arange(factor, dtype=np.float32) + 0.5) / factor - 0.5
    weights = np.maximum(1 - np.abs(offsets - np.array([[-1], [0], [1]], np.float32)), 0)
    padded = pad_edges(plane, 1)
    taps = jnp.stack([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]]).reshape(3, -1)
    rows = jnp.einsum("an,ak->nk", taps, weights, precision="highest").reshape(len(padded), 1, -1)
    above, centre, below = weights[..., None]
    return (rows[:-2] * above + rows[1:-1] * centre + rows[2:] * below).reshape(-1, rows.shape[2])
