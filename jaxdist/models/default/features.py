"""Input features of the default model, for each 2x2 block of pixels.

Eight are per subpixel, for full-resolution edges. None depends on the channel order (RGB or BGR).
"""

from collections.abc import Sequence
from functools import partial, reduce

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdist.distributions.histograms import compute_colour_distance, compute_cumulative_histogram
from jaxdist.models.default.state import BackgroundState
from jaxdist.models.default.statistics import BackgroundStats
from jaxdist.models.default.temporal import TemporalStats
from jaxdist.models.ops.blocks import Blocks, Subpixels, compute_block_means
from jaxdist.models.ops.control import prevent_fusion
from jaxdist.models.ops.planes import apply_softsign, compute_brightness, get_neighbours, pad_edges

EXTRA_FEATURE_COUNT, TEMPORAL_FEATURE_COUNT = 20, 12
_RECENT_THRESHOLD_COUNT = 3


@partial(jax.jit, static_argnames="thresholds")
def extract_features(
    stats: BackgroundStats,
    previous: Blocks,
    subpixels: Subpixels,
    thresholds: Sequence[int],
    temporal: TemporalStats | None = None,
    background_frames: Float[Array, "rows columns"] | None = None,
) -> Float[Array, "features rows columns"]:
    """Cumulative difference histograms, then `EXTRA_FEATURE_COUNT` features in about [-1, 1].

    With `temporal`, and the number of frames for which each block's background has been seen,
    `TEMPORAL_FEATURE_COUNT` more follow.
    """
    frame = prevent_fusion(compute_block_means(subpixels))
    brightness, reference = prevent_fusion(
        (compute_brightness(frame), compute_brightness(stats.median))
    )
    spread = stats.spread.astype(jnp.float32)
    distance = prevent_fusion(compute_colour_distance(frame, stats.median))
    # Zero where the frame is a scalar multiple of the background, as in a shadow.
    chroma_errors = (
        jnp.abs((colour + 8.0) * (reference + 8) - (median_colour + 8.0) * (brightness + 8))
        for colour, median_colour in zip(frame, stats.median, strict=True)
    )
    neighbours = get_neighbours(pad_edges(jnp.stack([brightness, reference]), 1), 1)
    dy, dx = neighbours[1, 0] - neighbours[-1, 0], neighbours[0, 1] - neighbours[0, -1]
    features = [
        apply_softsign(brightness - reference, 16),
        2 * (brightness - reference) / (brightness + reference + 16),
        apply_softsign(reduce(jnp.maximum, chroma_errors) / (brightness + reference + 16), 4),
        apply_softsign(distance, 4 * spread + 6),
        apply_softsign(spread, 6),
        apply_softsign(compute_colour_distance(frame, jnp.clip(frame, stats.low, stats.high)), 10),
        apply_softsign(compute_colour_distance(frame, previous), 10),
        brightness / 128 - 1,
        apply_softsign(reduce(jnp.maximum, frame) - reduce(jnp.minimum, frame), 24),
        # Gradient magnitudes: an object's edge is in the frame, a ghost's in the background.
        *apply_softsign(jnp.abs(dy) + jnp.abs(dx), 32),
        apply_softsign(jnp.abs(dy[0] - dy[1]) + jnp.abs(dx[0] - dx[1]), 24),
    ]
    groups = [
        compute_cumulative_histogram(stats.samples, frame, thresholds),
        jnp.stack(features),
        apply_softsign(compute_colour_distance(subpixels, stats.image), 20),
        apply_softsign(compute_brightness(subpixels) - brightness, 12),
    ]
    if temporal and background_frames is not None:
        # Illumination scales the background's gradient, and an object replaces it.
        gain = (brightness + 16) / (reference + 16)
        features = [
            apply_softsign(jnp.abs(dy[0] - gain * dy[1]) + jnp.abs(dx[0] - gain * dx[1]), 12),
            # Green carries most of the luma, so chroma noise leaves it nearly unchanged.
            apply_softsign(jnp.float32(frame[1]) - stats.median[1], 16),
            apply_softsign(brightness - temporal.brightness, 10),
            apply_softsign(temporal.motion, 5),
            apply_softsign(temporal.deviation, 8),
            apply_softsign(distance, 3 * temporal.deviation + 4),
            apply_softsign(temporal.blink_rate, 0.04),
            temporal.score,
            1 - apply_softsign(background_frames, 12),
        ]
        edges = [
            thresholds[(2 * k + 2) * len(thresholds) // 8] for k in range(_RECENT_THRESHOLD_COUNT)
        ]
        groups += [
            compute_cumulative_histogram(temporal.samples, frame, edges),
            jnp.stack(features),
        ]
    return jnp.concatenate(groups)


def extract_state_features(
    state: BackgroundState, frame: Subpixels, thresholds: Sequence[int]
) -> Float[Array, "features rows columns"]:
    previous = compute_block_means(state.previous)
    return extract_features(
        state.stats, previous, frame, thresholds, state.temporal, count_background_frames(state)
    )


def count_background_frames(state: BackgroundState) -> Float[Array, "rows columns"]:
    return jnp.minimum(state.background_seconds / state.period, state.frame_count)
