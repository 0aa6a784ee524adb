"""The per-camera state: background samples, their alignment and their update."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Scalar

from jaxdist.config.models import DEFAULT_FPS, DefaultConfig
from jaxdist.distributions.histograms import compute_colour_distance
from jaxdist.models.default.alignment import Template, compute_template, estimate_homography
from jaxdist.models.default.exposure import apply_gain, estimate_gain
from jaxdist.models.default.rules import compute_rule_exclusion, select_forced_samples
from jaxdist.models.default.scene_change import (
    SceneChangeState,
    init_scene_change,
    update_scene_change,
)
from jaxdist.models.default.statistics import BackgroundStats, compute_background_stats
from jaxdist.models.default.temporal import TemporalStats, update_temporal_stats
from jaxdist.models.default.warping import (
    IDENTITY,
    Homography,
    compute_corner_displacement,
    invert_homography,
    is_non_identity,
    warp_frame,
    warp_image,
)
from jaxdist.models.ops.blocks import Subpixels, compute_block_means, split_frame
from jaxdist.models.ops.control import prevent_fusion, run_if
from jaxdist.models.ops.planes import (
    Image,
    compute_brightness,
    compute_cell_means,
    dilate_mask,
    to_uint8,
)

Mask = Bool[Array, "rows columns"]
Logits = Float[Array, "rows columns _outputs"]
"""Of each block's four pixels being foreground, then of the block's exclusion from the samples."""

# The state is rebased to the camera's pose after a displacement of this fraction of the frame:
# sustained over several frames, which excludes shake, or in one frame.
_DRIFT_FRACTION, MAX_SHIFT_FRACTION = 0.02, 0.1
# Rebasing blurs the samples, so it caps `frame_count` and `background_seconds`.
_REBASED_FRAME_COUNT, _REBASED_SECONDS = 10, 0.4
_STATIC_DISTANCE = 10


class BackgroundState(NamedTuple):
    stats: BackgroundStats
    template: Template
    previous: Subpixels
    """The last stabilised frame."""
    excluded: Bool[Array, "rows columns"]
    """Where `previous` must not enter the samples. Updating a step late avoids a copy of them."""
    foreground_seconds: Float[Array, "rows columns"]
    """Time as background is subtracted fourfold."""
    background_seconds: Float[Array, "rows columns"]
    flicker: Float[Array, "rows columns"] | None
    temporal: TemporalStats | None
    """A model has `temporal`, or with `recent_history = 0`, `flicker`."""
    homography: Homography
    drift: Float[Array, "2 4"]
    """From -1 to 1: a moving average of each corner's displacement."""
    gain: Float[Array, " 3"]
    scene_change: SceneChangeState
    phases: Float[Array, " samples"]
    """A sample is replaced when its phase, from 0 to 1, is below the replacement rate."""
    frame_count: Scalar
    """The frames that the samples are spread over, up to the model's `memory`."""
    illumination_change: Scalar
    """The fraction of the background whose brightness has changed. It raises the update rate."""
    period: Scalar
    """Seconds between frames."""
    frozen: Bool[Array, ""]


STATE_KEYS = {
    **{f"stats.{name}": f"summary.{name}" for name in ("samples", "low", "high", "spread")},
    "stats.median": "summary.usual",
    "stats.image": "summary.plate",
    "template": "sketch",
    "foreground_seconds": "occupied",
    "background_seconds": "proven",
    "homography": "view",
    "scene_change.activity": "watch.activity",
    "scene_change.baseline_fraction": "watch.crowding",
    "scene_change.alert_seconds": "watch.alert",
    "scene_change.evidence": "watch.evidence",
    "phases": "lots",
    "frame_count": "seen",
    "illumination_change": "relit",
}


def init_background_state(
    key: PRNGKeyArray,
    stats: BackgroundStats,
    temporal: TemporalStats | None,
    frame: Subpixels,
    frame_count: Any,
    fps: Any,
) -> BackgroundState:
    zeros = jnp.zeros(frame.shape[2:], jnp.float32)
    return BackgroundState(
        stats,
        compute_template(stats.median),
        previous=frame,
        excluded=zeros == 0,
        foreground_seconds=zeros,
        background_seconds=zeros + (frame_count - 1) / DEFAULT_FPS,
        flicker=None if temporal else zeros,
        temporal=temporal,
        homography=jnp.asarray(IDENTITY),
        drift=jnp.zeros((2, 4), jnp.float32),
        gain=jnp.ones(3, jnp.float32),
        scene_change=init_scene_change(),
        phases=jax.random.uniform(key, (len(stats.samples),), jnp.float32),
        frame_count=jnp.float32(frame_count),
        illumination_change=jnp.float32(0),
        period=jnp.float32(1 / fps),
        frozen=jnp.bool(False),
    )


@jax.jit
def stabilize_frame(
    frame: Image, homography: Homography, background: Subpixels, gain: Float[Array, " 3"]
) -> tuple[Subpixels, Float[Array, " 3"]]:
    """The frame in the background's coordinates and exposure, and the gain applied."""

    def warp(_: object) -> list[Array]:
        return jnp.split(prevent_fusion(split_frame(warp_frame(frame, homography))), [3], axis=1)

    subpixels = split_frame(frame)
    subpixels, outside = run_if(
        is_non_identity(homography), warp, [subpixels, jnp.zeros_like(subpixels[:, :1])]
    )
    gain = estimate_gain(compute_block_means(subpixels), compute_block_means(background), gain)
    return jnp.where(outside > 0, background, apply_gain(subpixels, gain, background)), gain


def align_and_update_samples(
    state: BackgroundState, raw_frame: Image, config: DefaultConfig
) -> tuple[BackgroundState, Subpixels, Scalar]:
    """Returns the updated state, the stabilised frame and the template's match fraction."""
    frame, shape = split_frame(raw_frame), raw_frame.shape[:2]
    homography, match = estimate_homography(
        state.template,
        compute_block_means(frame),
        state.homography,
        require_spread=config.rule_version > 1,
    )
    displacement = compute_corner_displacement(homography, shape) / max(shape)
    drift = state.drift + (jnp.clip(displacement / _DRIFT_FRACTION, -1, 1) - state.drift) / 6
    has_moved = (jnp.abs(drift).max() > 0.8) | (jnp.abs(displacement).max() > MAX_SHIFT_FRACTION)
    state = update_samples(
        state._replace(homography=homography, drift=drift),
        config,
        has_moved | state.scene_change.is_cut,
        lambda state: rebase_state(frame, state),
    )
    frame, gain = stabilize_frame(raw_frame, state.homography, state.stats.image, state.gain)
    return state._replace(gain=gain), frame, match


def update_samples(
    state: BackgroundState,
    config: DefaultConfig,
    needs_rebase: Any = False,
    rebase: Callable[[BackgroundState], BackgroundState] | None = None,
) -> BackgroundState:
    """Replace some samples with the previous frame, call `rebase`, and recompute the statistics."""
    # Irrational steps distribute each phase uniformly, and cost less than a random draw.
    steps = np.float32(np.sqrt(np.arange(len(state.phases)) * np.pi + 2) % 0.8 + 0.1)
    phases = (state.phases + steps) % 1
    # A rate of `1 / frame_count` keeps the samples evenly spread over the frames seen.
    illumination_rate = jnp.minimum(10 * state.illumination_change**2, 0.3)
    replaced = phases < jnp.maximum(1 / state.frame_count, illumination_rate)
    timeout = config.patience
    forced = jnp.full(phases.shape, state.foreground_seconds.max() > timeout)
    if config.rule_version == 1:
        forced &= select_forced_samples(phases, state.period)

    def update(state: BackgroundState) -> BackgroundState:
        timed_out = state.foreground_seconds > timeout
        if config.rule_version > 1:
            timed_out = run_if(forced[0], partial(_grow_to_objects, state, timeout), timed_out)
            state = state._replace(foreground_seconds=state.foreground_seconds * ~timed_out)
        if temporal := state.temporal:
            state = state._replace(temporal=temporal._replace(score=temporal.score * ~timed_out))
        # A learned update mask includes its margin.
        excluded = state.excluded if temporal else dilate_mask(state.excluded)
        accepted = replaced[:, None, None, None] & ~excluded
        accepted |= forced[:, None, None, None] & timed_out
        samples = jnp.where(accepted, compute_block_means(state.previous), state.stats.samples)
        state = state._replace(stats=state.stats._replace(samples=samples))
        state = run_if(needs_rebase, rebase, state) if rebase else state
        frames = jnp.stack([state.stats.image, state.previous])
        stats = compute_background_stats(state.stats.samples, frames)
        return state._replace(stats=stats, template=compute_template(stats.median))

    is_due = ((replaced | forced).any() | needs_rebase) & ~state.frozen
    return run_if(is_due, update, state._replace(phases=phases))


def _grow_to_objects(state: BackgroundState, timeout: Any, seeds: Mask) -> Mask:
    """Flood-fill from timed-out blocks, so that an object enters the background in one frame.

    The fill stops at blocks with under half of `timeout`, such as those of a passing object.
    """
    stationary = dilate_mask(state.foreground_seconds > timeout / 2)
    region, _ = jax.lax.while_loop(
        lambda masks: (masks[0] != masks[1]).any(),
        lambda masks: (dilate_mask(masks[0]) & stationary, masks[0]),
        (seeds, jnp.zeros_like(seeds)),
    )
    return dilate_mask(region)


def rebase_state(frame: Subpixels, state: BackgroundState) -> BackgroundState:
    """Warp the state to the frame's pose. `frame` fills the uncovered area: after a cut, all."""
    inverse, is_cut = invert_homography(state.homography), state.scene_change.is_cut
    frame = jnp.where(is_cut, frame, apply_gain(frame, state.gain, frame))
    planes = jnp.concatenate([state.stats.samples, state.stats.image, state.previous])
    planes, valid = warp_image(jnp.moveaxis(planes, (0, 1), (2, 3)), inverse, 2)
    planes, valid = jnp.moveaxis(to_uint8(planes), (2, 3), (0, 1)), valid & ~is_cut
    samples = jnp.where(valid, planes[:-8], compute_block_means(frame))

    # Only the planes of `temporal` are warped.
    temporal: Any = state.temporal
    temporal = temporal and temporal._replace(samples=None, position=None)
    maps, structure = jax.tree.flatten(
        (state.foreground_seconds, state.background_seconds, state.flicker, temporal)
    )
    warped = jnp.moveaxis(warp_image(jnp.stack(maps, axis=-1), inverse, 2)[0], -1, 0) * valid
    foreground_seconds, background_seconds, flicker, temporal = jax.tree.unflatten(
        structure, warped
    )
    if state.temporal:
        # The background samples replace the recent ones, which saves warping those.
        temporal = temporal._replace(
            samples=samples[np.arange(len(state.temporal.samples)) % len(samples)],
            position=state.temporal.position,
            brightness=jnp.where(valid, temporal.brightness, compute_brightness(samples[0])),
        )
    return state._replace(
        stats=state.stats._replace(samples=samples, image=jnp.where(valid, planes[-8:-4], frame)),
        previous=jnp.where(valid, planes[-4:], frame),
        foreground_seconds=foreground_seconds,
        background_seconds=jnp.minimum(background_seconds, _REBASED_SECONDS),
        flicker=flicker,
        temporal=temporal,
        homography=jnp.asarray(IDENTITY),
        drift=jnp.zeros_like(state.drift),
        frame_count=jnp.where(is_cut, 1, jnp.minimum(state.frame_count, _REBASED_FRAME_COUNT)),
    )


def record_frame(
    state: BackgroundState,
    frame: Subpixels,
    logits: Logits,
    match: Scalar,
    config: DefaultConfig,
) -> BackgroundState:
    """Record a stabilised frame, its labels, and where it must not enter the samples."""
    current, previous = prevent_fusion(
        (compute_block_means(frame), compute_block_means(state.previous))
    )
    median = state.stats.median
    distance, motion = (compute_colour_distance(current, other) for other in (median, previous))
    block_logits, distance, motion = prevent_fusion(
        (compute_block_logits(logits), distance, motion)
    )
    foreground, static = block_logits > 0, motion < _STATIC_DISTANCE
    flicker, temporal = state.flicker, state.temporal
    if temporal:
        excluded = logits[..., 4] > 0
        temporal = update_temporal_stats(
            temporal, current, distance, motion, block_logits, state.frame_count, state.frozen
        )
    elif flicker is not None:
        distances = compute_colour_distance(previous, median), distance
        excluded, flicker = compute_rule_exclusion(
            foreground, state.excluded, flicker, distances, motion, static
        )
    elapsed = jnp.where(foreground, 1, -4) * state.period
    foreground_seconds = jnp.clip(state.foreground_seconds + elapsed, 0, 2 * config.patience)
    background_seconds = state.background_seconds + ~foreground * state.period
    # A background that was seen only briefly may have been an object, so it times out sooner.
    timeout = jnp.minimum(0.2 + background_seconds + 2 * background_seconds**4, config.patience)
    change = (compute_brightness(current) - compute_brightness(median)) * ~foreground
    return state._replace(
        previous=frame,
        excluded=excluded & (foreground_seconds <= timeout),
        foreground_seconds=foreground_seconds,
        background_seconds=background_seconds,
        flicker=flicker,
        temporal=temporal,
        scene_change=update_scene_change(
            state.scene_change, foreground, static, match, state.period
        ),
        frame_count=jnp.minimum(state.frame_count + 1, config.memory),
        illumination_change=jnp.float32(jnp.abs(compute_cell_means(change, 8)) > 6).mean(),
    )


def compute_block_logits(logits: Logits) -> Float[Array, "rows columns"]:
    """The maximum over each block's pixels."""
    return reduce(jnp.maximum, (logits[..., index] for index in range(4)))
