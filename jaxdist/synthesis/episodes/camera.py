"""A camera model: shake, defocus, sensor noise, denoising and a predictive codec."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from scipy import fft, linalg

from jaxdist.synthesis.episodes.context import FrameContext, Planes, make_channel_values

Labels = UInt8[Array, "height width"]

_RGB_TO_YCBCR = np.array(
    [[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32
)
_YCBCR_TO_RGB = np.linalg.inv(_RGB_TO_YCBCR)
_BLOCK_SIDES = 8, 16, 16
"""Of the transform of each channel. Chroma keeps 8 frequencies of 16, which halves its size."""


def apply_optics(
    context: FrameContext, image: Planes, labels: Labels, is_night: Array, is_moving: Array
) -> tuple[Planes, Labels]:
    """Defocus, and the misalignment and blur that stabilisation leaves if the camera moves."""
    is_shaking = is_moving | context.draw_bernoulli(0.08)
    defocus = context.draw_bernoulli(jnp.where(is_night, 0.6, 0.1)) * context.draw_uniform(0.3, 1.8)
    jitter, smear = context.draw_white_noise((2, 2))
    shifts = context.draw_log_uniform(0.3, 4) * (jitter - 0.5) * is_shaking
    drift = context.draw_log_uniform(0.15, 1.2) * context.draw_signal(
        context.draw_uniform(15, 90), (2,)
    )
    zoom = context.draw_log_uniform(0.002, 0.02) * context.draw_signal(context.draw_uniform(15, 90))
    blur = context.draw_log_uniform(0.5, 6) * smear**3 * is_shaking
    matrices, nearest = [], []
    for axis, side in enumerate(context.shape):
        pixels = jnp.arange(side)
        sources = pixels + shifts[axis] + is_moving * (drift[axis] + zoom * (pixels - side / 2))
        sources = sources.clip(0, side - 1)
        weights = jnp.maximum(1 + defocus + blur[axis] - jnp.abs(sources[:, None] - pixels), 0)
        matrices.append(weights / weights.sum(axis=1, keepdims=True))
        nearest.append(jnp.float32(jnp.round(sources)[:, None] == pixels))
    return matrices[0] @ image @ matrices[1].T, jnp.uint8(nearest[0] @ labels @ nearest[1].T)


def apply_sensor(context: FrameContext, image: Planes, is_night: Array, is_grey: Array) -> Planes:
    """Haze, read or shot noise, and the blotches that a denoiser leaves, mostly in chroma."""
    haze = context.draw_bernoulli(0.15) * context.draw_uniform(0.1, 0.65)
    image += haze * (context.draw_uniform(20, jnp.where(is_night, 100, 240)) - image)
    std = context.draw_log_uniform(1, 9) * jnp.where(is_night, 1, 0.4 * context.draw_bernoulli(0.2))
    scale, period = context.draw_log_uniform(2.5, 20), context.draw_log_uniform(1, 40)
    directions = context.draw_log_uniform(0.1, 0.7), [-0.1, -0.25, 1.7], [0.7, -0.35, 0]
    for direction in directions:
        field = context.draw_field(scale, period, is_fine=True)
        image += std * jnp.reshape(jnp.asarray(direction), (-1, 1, 1)) * field
    noise = (context.draw_white_noise(image.shape) - context.draw_white_noise(image.shape)) * 6**0.5
    noise = jnp.where(context.draw_bernoulli(0.5), noise, noise[0])
    noise *= jnp.where(context.draw_bernoulli(0.4), jnp.sqrt(jnp.abs(image) / 80), 1)
    std = context.draw_log_uniform(0.5, 7) * context.draw_bernoulli(0.65) * (1 + 0.5 * is_night)
    image = jnp.clip(image + std * noise, 0, 255)
    return jnp.where(is_grey, image[1], image)


def apply_codec(
    context: FrameContext, is_night: Array, image: Planes, previous: Planes
) -> tuple[Planes, Planes]:
    """Quantise block DCTs: alone, as JPEG does, or as differences from the `previous` ones.

    Returns the decoded image and its coefficients.
    """
    (rows, row_frequencies), (columns, column_frequencies) = map(_make_transform, context.shape)
    coefficients = rows @ _mix_channels(_RGB_TO_YCBCR, image) @ columns.mT
    vertical, horizontal = row_frequencies[:, :, None], column_frequencies[:, None]
    step = context.draw_log_uniform(3, 18) * jnp.where(is_night, context.draw_uniform(1, 2.2), 1)
    steps = step * make_channel_values(1, 2.5, 2.5)
    steps *= 1 + context.draw_uniform(0, 0.4) * (vertical + horizontal)
    interval = jnp.where(
        context.draw_bernoulli(0.5), 1, jnp.floor(context.draw_log_uniform(8, 100))
    )
    is_keyframe = (context.time % interval == 0) | (context.time <= 0)
    prediction = previous * ~is_keyframe
    residual = (coefficients - prediction) / steps
    rounding = jnp.where(is_keyframe, 0.5, 0.25)
    coefficients = prediction + steps * jnp.sign(residual) * jnp.floor(jnp.abs(residual) + rounding)
    coefficients *= (vertical < 8) & (horizontal < 8)
    return _mix_channels(_YCBCR_TO_RGB, rows.mT @ coefficients @ columns), coefficients


def _mix_channels(matrix: Float[np.ndarray, "3 3"], image: Planes) -> Planes:
    return jnp.asarray(sum(matrix[:, index, None, None] * image[index] for index in range(3)))


def _make_transform(side: int) -> tuple[Float[Array, "3 side side"], np.ndarray]:
    """For each channel, the block-diagonal DCT matrix and the frequency of each of its rows."""
    matrices = [
        linalg.block_diag(
            *(fft.dct(np.eye(min(n, side - k)), axis=0, norm="ortho") for k in range(0, side, n))
        )
        for n in _BLOCK_SIDES
    ]
    return jnp.float32(matrices), np.array([np.arange(side) % n for n in _BLOCK_SIDES], np.float32)
