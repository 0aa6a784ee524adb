"""Closed-loop training: the examples are the states that the model reaches, errors included."""

import weakref
from collections import deque
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt8

from jaxdist.config.models import DEFAULT_FPS
from jaxdist.config.training import TrainingConfig
from jaxdist.distributions.histograms import compute_colour_distance
from jaxdist.io.labels import FOREGROUND, UNKNOWN
from jaxdist.io.prefetch import map_parallel
from jaxdist.models.default.exposure import apply_gain, estimate_gain
from jaxdist.models.default.features import extract_state_features
from jaxdist.models.default.model import DefaultModel
from jaxdist.models.default.selection import resample_selected
from jaxdist.models.default.state import (
    BackgroundState,
    init_background_state,
    rebase_state,
    record_frame,
    update_samples,
)
from jaxdist.models.default.statistics import DETAIL_SAMPLE_COUNT, compute_background_stats
from jaxdist.models.default.temporal import init_temporal_stats
from jaxdist.models.ops.blocks import compute_block_means, split_blocks
from jaxdist.models.ops.planes import apply_box_filter, compute_brightness, dilate_mask
from jaxdist.parallel import map_examples
from jaxdist.synthesis.episodes.rendering import render_episodes
from jaxdist.training.crops import compute_output_loss
from jaxdist.training.loop import Metrics, Objective, make_batch_sampler
from jaxdist.training.sampling.episodes import PAST_FRAME_COUNT, Episode, EpisodeSampler

_SCORE_DROPOUT, _SCORE_CORRUPTION = 0.12, 0.1
"""The fractions of snapshots in which the last frame's labels are absent, or include false
positives. Otherwise the network learns to copy them."""
_LOCKED_FRACTION = 0.3
"""Of episodes whose initial samples lack all that differs from the first, as after false
positives."""
_SETTLED_FRACTION = 0.4
"""Of warm causal episodes that start as if their stopped objects had been there for minutes."""
_GAIN_FRACTION = 0.5
"""Of episodes with exposure compensation. It can miss a change that fills a crop."""
_REBASED_FRACTION, _REBASE_INTERVAL = 0.65, 4
"""Of episodes with camera motion whose state is warped every few frames, as in a pan or a zoom."""
_MATCH_DISTANCE, _MIN_CONTRAST, _ARRIVAL_MOTION = 16, 8, 4
"""In grey levels."""
_CONTRAST_RADIUS_BLOCKS = 16
_MIN_PRIORITY = 0.02


class Snapshot(NamedTuple):
    features: Float[Any, "*batch features rows columns"]
    label: UInt8[Any, "*batch size size"]


def make_rollout_objective(sampler: EpisodeSampler, config: TrainingConfig) -> Objective:
    buffer = _ReplayBuffer(sampler, config)
    return Objective(buffer.draw, _compute_metrics, buffer.refresh, config.episodes.refresh_every)


class _ReplayBuffer:
    """The latest snapshots, on the device. Those with a higher loss are drawn more often."""

    def __init__(self, sampler: EpisodeSampler, config: TrainingConfig) -> None:
        self.sampler, self.config = sampler, config
        self.rollouts: deque[tuple[Snapshot, Array]] = deque(maxlen=config.episodes.capacity)
        self.episodes: Any = None

    def refresh(self, model: DefaultModel, step: int) -> None:
        config, settings = self.config, self.config.episodes

        draw_episodes = make_batch_sampler(self.sampler)

        def sample_episodes(seed: int) -> Episode:
            return draw_episodes(np.random.default_rng([config.seed, seed, 1]), settings.count)

        if self.episodes is None:
            seeds = range(step, config.steps + settings.refresh_every, settings.refresh_every)
            self.episodes = map_parallel(config.workers, sample_episodes, seeds)
            weakref.finalize(self, self.episodes.close)
        episodes, rng = next(self.episodes), np.random.default_rng([config.seed, step, 2])
        # Snapshots are denser at the start, where the state changes fastest.
        fractions = (np.arange(settings.snapshots) + rng.random()) / settings.snapshots
        times = np.arange(settings.snapshots) + np.int32(
            (settings.length - settings.snapshots) * fractions**1.4
        )
        clips = render_episodes(self.sampler.assets, episodes.spec, (settings.size,) * 2)
        weights, structure = jax.tree.flatten(model)
        self.rollouts.append(
            _run_episodes(structure, weights, episodes, *clips, times, rng.integers(2**31))
        )

    def draw(self, rng: np.random.Generator, size: int) -> Snapshot:
        snapshots, priorities = self.rollouts[rng.integers(len(self.rollouts))]
        return _draw_snapshots(snapshots, priorities, rng.random(size, np.float32))


@jax.jit
def _draw_snapshots(snapshots: Snapshot, totals: Array, quantiles: Array) -> Snapshot:
    indices = jnp.searchsorted(totals, quantiles * totals[-1], method="compare_all")
    return jax.tree.map(lambda array: array[indices], snapshots)


def _compute_metrics(model: DefaultModel, batch: Snapshot, key: PRNGKeyArray) -> Metrics:
    logits = jax.vmap(model.network)(jnp.float32(batch.features))
    return compute_output_loss(logits, jnp.asarray(batch.label))


@partial(jax.jit, static_argnums=0)
def _run_episodes(
    structure: Any,
    weights: list[Array],
    episodes: Episode,
    frames: Array,
    labels: Array,
    snapshot_times: Array,
    seed: Array,
) -> tuple[Snapshot, Array]:
    """All the snapshots, and the cumulative sum of their priorities."""
    keys = jax.random.split(jax.random.key(seed), len(frames))
    run = partial(_run_episode, structure.unflatten(weights), snapshot_times)
    snapshots, losses = jax.tree.map(
        lambda array: array.reshape(-1, *array.shape[2:]),
        map_examples(run, episodes, frames, labels, keys),
    )
    return snapshots, jnp.sqrt(jnp.minimum(losses, 1) + _MIN_PRIORITY).cumsum()


def _run_episode(
    model: DefaultModel,
    snapshot_times: Int[Array, " snapshots"],
    episode: Episode,
    frames: UInt8[Array, "time 3 size size"],
    labels: UInt8[Array, "time size size"],
    key: PRNGKeyArray,
) -> tuple[Snapshot, Array]:
    """Snapshots, and the loss on each. Alignment needs whole frames, so it is skipped, and the
    episodes simulate its residual errors."""
    init_key, mode_key, score_key, warp_key = jax.random.split(key, 4)
    gain_draw, rebase_draw = jax.random.uniform(mode_key, (2,))
    has_gain = gain_draw < _GAIN_FRACTION
    is_rebased = episode.spec.effects.camera_motion & (rebase_draw < _REBASED_FRACTION)
    homographies = _sample_warp_errors(warp_key, len(frames), labels.shape[1])

    def step(time: Array, carry: Any, draws: Array) -> tuple[Any, Any]:
        state, contamination = carry
        frame, label = split_blocks(frames[time]), labels[time]
        state = update_samples(
            state,
            model.config,
            is_rebased & (time % _REBASE_INTERVAL == 0),
            lambda state: rebase_state(frame, state._replace(homography=homographies[time])),
        )
        gain = estimate_gain(compute_block_means(frame), state.stats.median, state.gain)
        frame = jnp.where(has_gain, apply_gain(frame, gain, state.stats.image), frame)
        distance = compute_colour_distance(compute_block_means(frame), state.stats.median)
        assert state.temporal
        is_false = (draws[0] > 1 - _SCORE_CORRUPTION) & (distance > 8 + 30 * draws[1])
        score = jnp.where(is_false, 0.1 + 0.55 * draws[2], state.temporal.score)
        temporal = state.temporal._replace(score=score * (draws[0] > _SCORE_DROPOUT))
        features = extract_state_features(
            state._replace(temporal=temporal), frame, model.config.thresholds
        )
        logits = model.network(features)
        outputs = jnp.float16(features), logits, label, distance, state.stats.spread, contamination
        rate = 1 / state.frame_count
        state = record_frame(state, frame, logits, jnp.float32(1), model.config)
        contamination += ~state.excluded * rate * ((label[::2, ::2] >= UNKNOWN) - contamination)
        state = state._replace(
            gain=gain, frame_count=jnp.minimum(state.frame_count, episode.memory)
        )
        return (state, contamination), outputs

    def run_to_snapshot(carry: Any, inputs: Any) -> tuple[Any, Any]:
        start, end, draws = inputs
        outputs = jax.tree.map(jnp.zeros_like, jax.eval_shape(step, start, carry, draws)[1])
        carry, (features, logits, *evidence) = jax.lax.fori_loop(
            start,
            end,
            lambda time, loop: step(time, loop[0], jnp.where(time == end - 1, draws, 0.5)),
            (carry, outputs),
        )
        label = _ignore_invisible(*evidence)
        loss = compute_output_loss(logits[None], label[None])["loss"]
        return carry, (Snapshot(features, label), loss)

    ends = PAST_FRAME_COUNT + 1 + snapshot_times
    starts = jnp.append(PAST_FRAME_COUNT, ends[:-1])
    draws = jax.random.uniform(score_key, (len(ends), 3))
    initial = _init_state(model, init_key, episode, frames, labels)
    return jax.lax.scan(run_to_snapshot, initial, (starts, ends, draws))[1]


def _sample_warp_errors(key: PRNGKeyArray, count: int, size: int) -> Float[Array, "count 3 3"]:
    """Affine maps that move the corners of a frame by about a pixel."""
    linear, shift = jnp.split(jax.random.normal(key, (count, 2, 3)), [2], axis=2)
    linear *= 1.0 / size
    shift = 0.6 * shift - linear.sum(axis=2, keepdims=True) * size / 2
    return jnp.eye(3) + jnp.pad(jnp.concatenate([linear, shift], axis=2), [(0, 0), (0, 1), (0, 0)])


def _ignore_invisible(label: Array, distance: Array, spread: Array, contamination: Array) -> Array:
    """Leave unscored the objects that fill their own samples, or that noise hides.

    Scoring those would teach the network to mark noise.
    """
    excess = (label[::2, ::2] == FOREGROUND) * (jnp.float32(distance) - _MIN_CONTRAST - spread)
    is_invisible = apply_box_filter(excess, _CONTRAST_RADIUS_BLOCKS) < 0
    is_invisible |= (contamination > 0.4) & (distance < _MATCH_DISTANCE)
    is_invisible = is_invisible.repeat(2, axis=0).repeat(2, axis=1)[: len(label), : len(label)]
    return jnp.where(is_invisible & (label == FOREGROUND), UNKNOWN, label)


def _init_state(
    model: DefaultModel, key: PRNGKeyArray, episode: Episode, frames: Array, labels: Array
) -> tuple[BackgroundState, Array]:
    """The state, and the fraction of each block's samples that show an object."""
    config, (state_key, leak_key, mode_key) = model.config, jax.random.split(key, 3)
    lock_draw, settle_draw = jax.random.uniform(mode_key, (2,))
    indices = jnp.where(episode.is_warm, jnp.arange(PAST_FRAME_COUNT), PAST_FRAME_COUNT)
    past, objects = split_blocks(frames[indices]), labels[indices, ::2, ::2] >= UNKNOWN
    # The model keeps most objects out of its samples, but not all.
    draws = jax.random.uniform(leak_key, (PAST_FRAME_COUNT + 1, 1, 1))
    selected = ~jax.vmap(dilate_mask)(objects) | (draws[1:] < draws[0] ** 6)
    blocks, tolerance = compute_block_means(past), lock_draw / _LOCKED_FRACTION
    first = resample_selected(blocks, selected, PAST_FRAME_COUNT)[0]
    selected &= (tolerance > 1) | (compute_colour_distance(blocks, first) < 10 + 50 * tolerance)
    stats = compute_background_stats(
        resample_selected(blocks, selected, config.history),
        resample_selected(past, selected, DETAIL_SAMPLE_COUNT),
    )
    temporal = init_temporal_stats(blocks, stats.median, config.recent_history)

    assert temporal
    is_object = labels[PAST_FRAME_COUNT, ::2, ::2] == FOREGROUND
    later_indices = np.linspace(PAST_FRAME_COUNT + 1, len(frames) - 1, 8).astype(int)
    later, earlier = (compute_block_means(split_blocks(frames[later_indices - k])) for k in (0, 1))
    settled = init_temporal_stats(later, stats.median, config.recent_history)
    assert settled
    settled = settled._replace(
        motion=jnp.minimum(compute_colour_distance(later, earlier), 64).mean(axis=0)
    )
    # In a causal run, each object has arrived by moving. A lamp has not.
    arrived = temporal._replace(
        motion=temporal.motion + _ARRIVAL_MOTION * dilate_mask(is_object),
        brightness=jnp.where(is_object, compute_brightness(earlier[0]), temporal.brightness),
    )
    causal = jax.tree.map(partial(jnp.where, settle_draw < _SETTLED_FRACTION), settled, arrived)
    causal = causal._replace(score=jnp.where(is_object, 0.7, -0.7))
    is_causal = episode.is_warm & (episode.spec.times[PAST_FRAME_COUNT - 1] <= 0)
    temporal = jax.tree.map(partial(jnp.where, is_causal), causal, temporal)

    frame_count = jnp.where(episode.is_warm, episode.memory, 1)
    state = init_background_state(
        state_key, stats, temporal, split_blocks(frames[PAST_FRAME_COUNT]), frame_count, DEFAULT_FPS
    )
    # In a long run, a short `memory` would not shorten the timeout.
    state = state._replace(background_seconds=state.background_seconds + 4.0 * episode.is_warm)
    return state, resample_selected(jnp.uint8(objects), selected, config.history).mean(axis=0)
