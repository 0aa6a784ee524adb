"""Adapt a trained model to one camera, from a few labelled frames."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxdist.config.models import DefaultConfig
from jaxdist.config.training import TrainingConfig
from jaxdist.datasets.scenes import GroundTruth
from jaxdist.errors import JaxdistError
from jaxdist.inference.runner import ModelRunner
from jaxdist.inference.streaming import init_from_samples
from jaxdist.io.labels import BACKGROUND, FOREGROUND, OUTSIDE_ROI, SHADOW, UNKNOWN
from jaxdist.models.default.features import count_background_frames
from jaxdist.models.default.state import BackgroundState, align_and_update_samples
from jaxdist.models.default.warping import warp_image
from jaxdist.models.ops.blocks import compute_block_means, join_blocks, replace_block_means
from jaxdist.models.ops.planes import compute_brightness
from jaxdist.models.ops.scaling import downscale_label
from jaxdist.models.pixelwise.base import PixelModel
from jaxdist.models.video import Image, VideoModel
from jaxdist.synthesis.augmentation import augment_crop
from jaxdist.training.crops import make_crop_objective
from jaxdist.training.loop import Objective, fit
from jaxdist.training.pixels import make_pixel_objective
from jaxdist.training.sampling.crops import (
    Crop,
    choose_crop_origin,
    flip_and_transpose,
    paste_random_object,
)
from jaxdist.training.sampling.scenes import sample_sprite
from jaxdist.video.frames import Recording
from jaxdist.video.recordings import find_frame_indices, prefetch_frames

_MAX_LABEL_COUNT = 64
_WARMUP_FRAME_COUNT = 200
"""Frames run before each labelled one, so that the history is as `segment` will have it."""
_SPRITE_COUNT = 300


def finetune_model(
    model: VideoModel, recording: Recording, truth: GroundTruth, config: TrainingConfig
) -> VideoModel:
    rng = np.random.default_rng(config.seed)
    if isinstance(model, PixelModel):
        return fit(
            model, make_pixel_objective(rng, model, [(recording, truth)], config.pixels), config
        )
    return fit(
        model,
        _make_objective(rng, _collect_snapshots(ModelRunner(model), recording, truth), config),
        config,
    )


def _collect_snapshots(runner: ModelRunner, recording: Recording, truth: GroundTruth) -> list[Crop]:
    """Each labelled frame as the model receives it: stabilised, with its history."""
    numbers = truth.select_numbers(_MAX_LABEL_COUNT)
    indices = {
        earlier
        for index in find_frame_indices(recording, numbers)
        for earlier in range(max(index - _WARMUP_FRAME_COUNT, 0), index + 1)
    }
    init_from_samples(runner, recording)
    snapshots, config = [], runner.model.config
    for number, frame in prefetch_frames(recording, "Reading", indices):
        if number in numbers:
            label = downscale_label(
                truth.read_for_frame(number, frame), runner.model.config.working_pixels
            )
            snapshot = _take_snapshot(runner.state, runner.downscale(frame), label, config)
            snapshots.append(jax.device_get(snapshot))
        runner.step(frame)
    if len(snapshots) < len(numbers):  # A damaged video holds fewer frames than packets.
        raise JaxdistError(
            f"{truth.files[max(numbers)]}: {recording.path} has no frame {max(numbers)}"
        )
    return snapshots


@partial(jax.jit, static_argnames="config")
def _take_snapshot(
    state: BackgroundState, frame: Image, label: Array, config: DefaultConfig
) -> Crop:
    state, subpixels, _ = align_and_update_samples(state, frame, config)
    samples, maps = state.stats.samples, jnp.empty((0, *state.excluded.shape))
    if temporal := state.temporal:
        samples = jnp.concatenate([samples, temporal.samples])
        offset = temporal.brightness - compute_brightness(compute_block_means(state.previous))
        averages = temporal.motion, temporal.deviation, temporal.blink_rate
        maps = jnp.stack([count_background_frames(state), offset, *averages, temporal.score])
    history = jax.vmap(replace_block_means, (None, 0))(state.stats.image, samples)
    images = jax.vmap(join_blocks)(
        jnp.concatenate([history, state.previous[None], subpixels[None]])
    )
    kinds = jnp.uint8([BACKGROUND, SHADOW, UNKNOWN, FOREGROUND, OUTSIDE_ROI])
    fractions, inside = warp_image(jnp.float32(label[..., None] == kinds), state.homography)
    label = jnp.where(inside, kinds[fractions.argmax(axis=-1)], OUTSIDE_ROI)
    window = np.s_[..., : label.shape[0], : label.shape[1]]
    return Crop(images[window], label, maps.repeat(2, axis=1).repeat(2, axis=2)[window])


def _make_objective(
    rng: np.random.Generator, snapshots: list[Crop], config: TrainingConfig
) -> Objective:
    size = min(config.crops.size, *snapshots[0].label.shape)
    sprites = [sample_sprite(rng, []) for _ in range(_SPRITE_COUNT)]
    noise = rng.standard_normal(64 * size**2, np.float32)

    def sample(rng: np.random.Generator) -> Crop:
        snapshot = snapshots[rng.integers(len(snapshots))]
        top, left = choose_crop_origin(rng, snapshot.label, size)
        crop = Crop(*(part[..., top : top + size, left : left + size].copy() for part in snapshot))
        # Without some variety, the model forgets every object and event that the labels lack.
        has_sprite = rng.random() < 0.3
        if has_sprite:
            paste_random_object(rng, sprites[rng.integers(len(sprites))], crop.images, crop.label)
        # The last frame's `score` lacks the pasted object. Dropping it also prevents copying it.
        if has_sprite or rng.random() < 0.3:
            crop.maps[-1:] = 0
        if rng.random() < 0.3:
            augment_crop(rng, crop.images, noise)
        return flip_and_transpose(rng, crop) if rng.random() < 0.5 else crop

    return make_crop_objective(sample)
