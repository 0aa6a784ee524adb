"""The random parameters, signals and noise fields from which the effects are built.

An effect is a pure function of time. It draws its parameters again for each frame, in the same
order from the same values, so they are constant over an episode.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Scalar

Plane = Float[Array, "#height #width"]
Planes = Float[Array, "3 height width"]
"""RGB from 0 to 255. Values are clipped only by the camera."""

PARAMETER_COUNT = 2048


class FrameContext:
    """One frame of one episode. Times are in frames, and lengths in pixels.

    Args:
        values: `PARAMETER_COUNT` uniform values in (0, 1), which define the episode.
        duration: the time of the episode's last frame. Its first consecutive frame is at 0.
    """

    def __init__(
        self, values: Float[Array, " count"], time: Scalar, duration: Scalar, shape: tuple[int, int]
    ) -> None:
        self._values, self._offset = values, 0
        self.time, self.duration, self.shape = time, duration, shape
        self.size = np.array(shape, np.float32)
        self.rows = jnp.arange(shape[0], dtype=jnp.float32)[:, None]
        self.columns = jnp.arange(shape[1], dtype=jnp.float32)

    def draw_uniform(self, low: Any = 0.0, high: Any = 1.0, shape: tuple[int, ...] = ()) -> Array:
        start, self._offset = self._offset, self._offset + math.prod(shape)
        return low + (high - low) * self._values[start : self._offset].reshape(shape)

    def draw_log_uniform(self, low: float, high: float, shape: tuple[int, ...] = ()) -> Array:
        return jnp.exp(self.draw_uniform(math.log(low), math.log(high), shape))

    def draw_logistic(self, shape: tuple[int, ...] = ()) -> Array:
        """Values with a standard deviation of 1. They cost less to compile than normal ones."""
        return 0.55 * jax.scipy.special.logit(self.draw_uniform(0.005, 0.995, shape))

    def draw_bernoulli(self, probability: Any, shape: tuple[int, ...] = ()) -> Array:
        return self.draw_uniform(shape=shape) < probability

    def draw_tint(self, std: Any) -> Float[Array, "3 1 1"]:
        return 1 + std * self.draw_logistic((3, 1, 1))

    def draw_signal(self, period: Any, shape: tuple[int, ...] = ()) -> Array:
        """A smooth function of time, with a standard deviation of about 1."""
        rates = 2 * np.pi / period * self.draw_uniform(0.3, 1.7, (4, *shape))
        return jnp.sin(rates * self.time + self.draw_uniform(0, 7, (4, *shape))).sum(0) / 2**0.5

    def draw_switch(self, duration: Any) -> Array:
        """A ramp from 0 to 1 that lasts `duration`, at a random time."""
        start = self.draw_uniform(-0.1, 0.7) * self.duration - duration / 3
        return jnp.clip((self.time - start) / duration, 0, 1)

    def draw_white_noise(self, shape: tuple[int, ...]) -> Array:
        """Uniform values in [0, 1), which change with each frame."""
        indices = jnp.arange(math.prod(shape)).reshape(shape)
        return _hash(_make_seed(self.draw_uniform(), self.time), indices)

    def draw_field(
        self,
        scale: Any,
        period: Any = None,
        velocity: tuple[Any, Any] = (0, 0),
        *,
        stretch: Any = 1,
        is_fine: bool = False,
    ) -> Plane:
        """Smooth noise of unit variance, in blobs `scale` tall and `stretch` times as wide.

        Args:
            scale: from 8 up, or from 1 up if `is_fine`, which costs more.
            period: the time in which the blobs renew. By default, they never do.
            velocity: of the blobs, down and to the right.
        """
        min_scale = 1 if is_fine else 8
        (top, row_weights), (left, column_weights) = (
            _make_interpolation(
                (jnp.arange(side) - speed * self.time) / jnp.maximum(size, min_scale) + offset,
                side // min_scale + 4,
            )
            for side, speed, size, offset in zip(
                self.shape,
                velocity,
                (scale, scale * stretch),
                self.draw_uniform(shape=(2,)),
                strict=True,
            )
        )
        rows = top + jnp.arange(row_weights.shape[1])[:, None]
        indices = 40_503 * rows + left + jnp.arange(column_weights.shape[1])
        value = self.draw_uniform()
        phase = value + (0 if period is None else self.time / period)
        lattice = _hash(_make_seed(value, phase), indices) - 0.5
        if period is not None:
            angle, following = phase % 1 * np.pi / 2, _hash(_make_seed(value, phase + 1), indices)
            lattice = jnp.cos(angle) * lattice + jnp.sin(angle) * (following - 0.5)
        return row_weights @ (12**0.5 * lattice) @ column_weights.T

    def draw_half_plane(self, angle: Any, low: float = 0.15, high: float = 0.85) -> Plane:
        """The signed distance from a random line. With `angle` 0, it grows downwards."""
        y, x = self.draw_uniform(low, high, (2,)) * self.size
        return jnp.cos(angle) * (self.rows - y) + jnp.sin(angle) * (self.columns - x)

    def draw_position(self, margin: float = 0) -> Float[Array, " 2"]:
        """(y, x) in the frame, or up to the fraction `margin` outside it."""
        return self.draw_uniform(-margin, 1 + margin, (2,)) * self.size

    def make_spot(self, centre: Array, radii: Array, shear: Any = 0) -> Plane:
        """A Gaussian with a peak of 1. `centre` and `radii` are (y, x)."""
        dy, dx = self.rows - centre[0], self.columns - centre[1]
        return jnp.exp(-((dy / radii[0]) ** 2) - ((dx - shear * dy) / radii[1]) ** 2)


def make_channel_values(*values: float) -> Float[np.ndarray, "3 1 1"]:
    return np.array(values, np.float32)[:, None, None]


def compute_soft_step(values: Array) -> Array:
    """0 below -0.5, 1 above 0.5, and linear between."""
    return jnp.clip(values + 0.5, 0, 1)


def _make_interpolation(positions: Array, count: int) -> tuple[Array, Array]:
    """The index of the first of `count` lattice points, and their weights at each position."""
    first = jnp.floor(positions[0]) - 1
    weights = jnp.exp(-2 * jnp.minimum((positions[:, None] - first - jnp.arange(count)) ** 2, 16))
    return jnp.int32(first), weights / jnp.linalg.norm(weights, axis=1, keepdims=True)


def _make_seed(value: Array, step: Array) -> Array:
    return jnp.int32(value * 2**24) * 7919 + jnp.int32(jnp.floor(step)) * 1_000_000_007


def _hash(seed: Array, indices: Array) -> Array:
    """Uniform values in [0, 1), from MurmurHash3's finaliser. `jax.random` compiles far slower."""
    bits = jnp.uint32(indices) * np.uint32(0x9E3779B1) + jnp.uint32(seed)
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35):
        bits = (bits ^ (bits >> shift)) * np.uint32(factor)
    return jnp.float32(bits >> 8) / 2**24
