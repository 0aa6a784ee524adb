"""The default video model: histogram, arithmetic layers, classifier, learned refinement."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from jaxdist.config.models import DefaultConfig
from jaxdist.distributions.histograms import (
    compute_bin_centres,
    compute_colour_distance,
    count_true,
)
from jaxdist.models.default.alignment import compute_template, estimate_homography
from jaxdist.models.default.features import (
    EXTRA_FEATURE_COUNT,
    TEMPORAL_FEATURE_COUNT,
    extract_features,
    extract_state_features,
)
from jaxdist.models.default.scene_change import MIN_MATCH_FRACTION
from jaxdist.models.default.selection import resample_selected, select_background_blocks
from jaxdist.models.default.state import (
    MAX_SHIFT_FRACTION,
    STATE_KEYS,
    BackgroundState,
    align_and_update_samples,
    compute_block_logits,
    init_background_state,
    record_frame,
    stabilize_frame,
)
from jaxdist.models.default.statistics import DETAIL_SAMPLE_COUNT, compute_background_stats
from jaxdist.models.default.temporal import init_temporal_stats, update_temporal_stats
from jaxdist.models.default.warping import (
    IDENTITY,
    compute_corner_displacement,
    invert_homography,
    is_non_identity,
    warp_image,
)
from jaxdist.models.ops.blocks import compute_block_means, join_blocks, split_frame
from jaxdist.models.ops.control import run_if
from jaxdist.models.ops.network import HistogramNetwork
from jaxdist.models.ops.planes import dilate_mask
from jaxdist.models.ops.unet import unpack_blocks
from jaxdist.models.video import Image, Images, VideoModel, require_same_size
from jaxdist.sampling import get_uniform_indices

# Grey levels to a unit of the grid. With 1 in mid-grid, a product can both shrink and stretch.
GRID_UNIT = 16
_MAX_CLASSIFIED_FRAMES = 40
_EMPTY_FRAME_SECONDS = 1000.0
"""The `background_seconds` that an image of the empty scene starts with."""


class DefaultModel(VideoModel):
    config: DefaultConfig
    state_keys = STATE_KEYS

    def __init__(self, config: DefaultConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        grid = compute_bin_centres(config.thresholds) / GRID_UNIT
        is_temporal = config.recent_history > 0
        extra_count = EXTRA_FEATURE_COUNT + is_temporal * TEMPORAL_FEATURE_COUNT
        self.network = HistogramNetwork(
            grid, 1, extra_count, config, output_count=4 + is_temporal, rngs=rngs
        )

    def _init(self, key: PRNGKeyArray, frame: Image, fps: Any) -> BackgroundState:
        subpixels = split_frame(frame)
        samples = jnp.stack([compute_block_means(subpixels)] * self.config.history)
        stats = compute_background_stats(samples, subpixels[None])
        temporal = init_temporal_stats(samples[:1], samples[0], self.config.recent_history)
        return init_background_state(key, stats, temporal, subpixels, 1, fps)

    def _init_from_clip(self, key: PRNGKeyArray, frames: Images, fps: Any) -> BackgroundState:
        uses_rule_version_2 = self.config.rule_version > 1
        samples = jax.lax.map(lambda frame: compute_block_means(split_frame(frame)), frames)
        initial_samples = resample_selected(
            samples,
            select_background_blocks(samples, remove_ghosts=uses_rule_version_2),
            self.config.history,
        )
        initial = compute_background_stats(
            initial_samples,
            split_frame(frames[np.array(get_uniform_indices(len(frames), DETAIL_SAMPLE_COUNT))]),
        )
        template = compute_template(initial.median)
        temporal = init_temporal_stats(initial_samples, initial.median, self.config.recent_history)
        frame_count = jnp.float32(self.config.memory)
        background_frames = jnp.full(samples.shape[2:], frame_count)

        # The network makes the final selection, since it separates objects from dynamic background.
        def classify_sample(carry: Any, frame: Image) -> tuple[Any, Any]:
            previous, temporal = carry
            homography, match = estimate_homography(
                template,
                compute_block_means(split_frame(frame)),
                jnp.asarray(IDENTITY),
                require_spread=uses_rule_version_2,
            )
            subpixels, _ = stabilize_frame(
                frame, homography, initial.image, jnp.ones(3, jnp.float32)
            )
            logits = self.network(
                extract_features(
                    initial,
                    previous,
                    subpixels,
                    self.config.thresholds,
                    temporal,
                    background_frames,
                )
            )
            current, block_logits = compute_block_means(subpixels), compute_block_logits(logits)
            if temporal:
                distance = compute_colour_distance(current, initial.median)
                motion = compute_colour_distance(current, previous)
                temporal = update_temporal_stats(
                    temporal, current, distance, motion, block_logits, frame_count, jnp.bool(False)
                )
            empty = ~dilate_mask(block_logits > 0)
            near = jnp.abs(
                compute_corner_displacement(homography, frame.shape)
            ).max() < MAX_SHIFT_FRACTION / 2 * max(frame.shape)
            return (current, temporal), (
                subpixels,
                empty,
                near & (match > 3 * MIN_MATCH_FRACTION),
            )

        classified = frames[np.array(get_uniform_indices(len(frames), _MAX_CLASSIFIED_FRAMES))]
        _, (stabilized, empty, matched) = jax.lax.scan(
            classify_sample, (samples[-1], temporal), classified
        )
        blocks = jax.lax.map(compute_block_means, stabilized)
        confirmed = resample_selected(blocks, empty, self.config.history)
        stats = compute_background_stats(
            jnp.where(count_true(empty) > len(classified) // 8, confirmed, initial_samples),
            resample_selected(stabilized, empty, DETAIL_SAMPLE_COUNT),
        )
        temporal = init_temporal_stats(blocks, stats.median, self.config.recent_history)
        state = init_background_state(
            key, stats, temporal, split_frame(frames[0]), self.config.memory, fps
        )
        # A moving camera has no single background, so the state restarts as after a cut.
        is_moving = matched.mean() < 0.5
        return state._replace(
            scene_change=state.scene_change._replace(evidence=jnp.float32(is_moving))
        )

    def _init_from_empty(self, key: PRNGKeyArray, frame: Image, fps: Any) -> BackgroundState:
        state = self._init(key, frame, fps)
        return state._replace(background_seconds=state.background_seconds + _EMPTY_FRAME_SECONDS)

    def import_state(self, arrays: Mapping[str, np.ndarray], template: Any) -> BackgroundState:
        """Also accepts the state of a model without `recent_history`, and any `history`."""
        if template.temporal and "state.flicker" in arrays:
            samples, median = arrays["state.summary.samples"], arrays["state.summary.usual"]
            temporal = init_temporal_stats(
                jnp.asarray(samples), jnp.asarray(median), self.config.recent_history
            )
            indices = np.arange(self.config.history) % len(samples)
            arrays = {
                **arrays,
                **self.export_state({"temporal": temporal}),
                "state.summary.samples": samples[indices],
                "state.lots": arrays["state.lots"][indices],
            }
        return super().import_state(arrays, template)

    def _get_background(self, state: BackgroundState) -> Image:
        return jnp.moveaxis(join_blocks(state.stats.image), 0, -1)

    def with_fps(self, state: BackgroundState, fps: Any) -> BackgroundState:
        return state._replace(period=jnp.float32(1 / fps))

    def _step(
        self, state: BackgroundState, frame: Image
    ) -> tuple[BackgroundState, Float[Array, "height width"]]:
        require_same_size(
            tuple(-(-side // 2) for side in frame.shape[:2]), state.foreground_seconds.shape
        )
        state, subpixels, match = align_and_update_samples(state, frame, self.config)
        logits = self.network(extract_state_features(state, subpixels, self.config.thresholds))
        pixel_logits = run_if(
            is_non_identity(state.homography),
            lambda plane: warp_image(plane, invert_homography(state.homography))[0],
            unpack_blocks(logits[..., :4])[..., 0],
        )
        state = record_frame(state, subpixels, logits, match, self.config)
        return state, jax.nn.sigmoid(pixel_logits[: frame.shape[0], : frame.shape[1]])
