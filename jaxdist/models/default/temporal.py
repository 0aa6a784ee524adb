"""Statistics over all frames, which no label filters.

The background samples accept only what the network calls background, so they cannot contradict a
false positive. These can: spray and noise are typical here, and a passing object is not.
"""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Scalar, UInt8

from jaxdist.distributions.histograms import compute_colour_distance
from jaxdist.models.ops.blocks import Blocks
from jaxdist.models.ops.planes import apply_softsign, compute_brightness
from jaxdist.sampling import get_uniform_indices

Plane = Float[Array, "rows columns"]

_MAX_DISTANCE = 64
"""In grey levels. The cap limits the weight of passing objects in the averages."""
_BRIGHTNESS_FRAMES, _ACTIVITY_FRAMES = 8, 64
"""Time constants of the moving averages. That of `deviation` is the model's `memory`."""


class TemporalStats(NamedTuple):
    samples: UInt8[Array, "recent 3 rows columns"]
    """A ring buffer that spans half of the model's `memory`."""
    position: Scalar
    brightness: Plane
    motion: Plane
    deviation: Plane
    """Moving averages: of brightness, and of the distances from the last frame and the median."""
    blink_rate: Plane
    """Moving average of the changes of label."""
    score: Plane
    """The last frame's label, from -1 (background) to 1 (foreground); 0 if there is none."""


def init_temporal_stats(
    samples: UInt8[Array, "samples 3 rows columns"], median: Blocks, count: int
) -> TemporalStats | None:
    """Estimate the statistics from frames in order of time, with any gaps. None if `count` is 0."""
    if not count:
        return None

    def compute_mean_distance(others: Array) -> Plane:
        distances = jnp.minimum(compute_colour_distance(samples, others), _MAX_DISTANCE)
        return reduce(jnp.add, jnp.float32(distances)) / len(samples)

    deviation = compute_mean_distance(median)
    indices = np.resize(get_uniform_indices(len(samples), count), count)
    return TemporalStats(
        samples[indices],
        position=jnp.float32(0),
        brightness=compute_brightness(median),
        # Consecutive frames differ about half as much as these do.
        motion=0.5 * compute_mean_distance(jnp.roll(samples, 1, axis=0)),
        deviation=deviation,
        blink_rate=jnp.zeros_like(deviation),
        score=jnp.zeros_like(deviation),
    )


def update_temporal_stats(
    stats: TemporalStats,
    frame: Blocks,
    distance: UInt8[Array, "rows columns"],
    motion: UInt8[Array, "rows columns"],
    logits: Plane,
    frame_count: Scalar,
    frozen: Bool[Array, ""],
) -> TemporalStats:
    """Add a frame. While `frozen`, only `brightness` and `score` change."""

    def update_mean(mean: Plane, value: Array, frames: Scalar) -> Plane:
        return mean + (value - mean) * (~frozen / frames)

    count, activity_frames = len(stats.samples), jnp.minimum(frame_count, _ACTIVITY_FRAMES)
    position = (stats.position + ~frozen * jnp.minimum(2 * count / frame_count, 1)) % count
    index = jnp.int32(position)
    sample = jnp.where(frozen, stats.samples[index], frame)
    blinked = logits * stats.score < 0
    return TemporalStats(
        jax.lax.dynamic_update_index_in_dim(stats.samples, sample, index, 0),
        position,
        stats.brightness + (compute_brightness(frame) - stats.brightness) / _BRIGHTNESS_FRAMES,
        update_mean(stats.motion, jnp.minimum(motion, _MAX_DISTANCE), activity_frames),
        update_mean(stats.deviation, jnp.minimum(distance, _MAX_DISTANCE), frame_count),
        update_mean(stats.blink_rate, blinked, jnp.float32(_ACTIVITY_FRAMES)),
        apply_softsign(logits, 2),
    )
