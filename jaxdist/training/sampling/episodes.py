"""Sample the specifications of labelled clips for closed-loop training."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxdist.config.training import EpisodesConfig
from jaxdist.io.labels import FOREGROUND
from jaxdist.io.prefetch import map_parallel
from jaxdist.progress import report_progress
from jaxdist.synthesis.episodes.atlas import build_atlas
from jaxdist.synthesis.episodes.context import PARAMETER_COUNT
from jaxdist.synthesis.episodes.rendering import (
    Assets,
    BackgroundWindow,
    Effects,
    EpisodeSpec,
    build_sprite_atlas,
)
from jaxdist.synthesis.episodes.trajectories import sample_placements
from jaxdist.synthesis.textures import (
    draw_clutter,
    make_fractal_noise,
    sample_colour,
    sample_log_uniform,
)
from jaxdist.synthesis.vehicles import make_night_vehicle
from jaxdist.training.sampling.crops import choose_crop_origin
from jaxdist.training.sampling.scenes import load_labelled_clip, sample_sprite

PAST_FRAME_COUNT = 16


class Episode(NamedTuple):
    spec: EpisodeSpec
    """`PAST_FRAME_COUNT` frames from a long period, then consecutive ones."""
    is_warm: Bool[Any, "*batch"]
    """Whether the state starts from the past frames, or from the first consecutive one."""
    memory: Float[Any, "*batch"]
    """Replaces the model's. A short one reaches the state of a long run in few frames."""


class EpisodeSampler:
    """An episode depends only on the generator given."""

    def __init__(
        self,
        rng: np.random.Generator,
        scenes: Sequence[Path],
        config: EpisodesConfig,
        workers: int = 0,
    ) -> None:
        def build_all(stage: str, make: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
            return list(report_progress(map_parallel(workers, make, items), stage, len(items)))

        clips = build_all("Reading scenes", load_labelled_clip, scenes)
        stills = build_all(
            "Making backgrounds",
            lambda rng: _draw_still(rng, config.size),
            rng.spawn(config.sprites // 6 + 1),
        )
        objects = build_all(
            "Making objects", lambda rng: sample_sprite(rng, clips), rng.spawn(config.sprites)
        )
        vehicles = build_all(
            "Making vehicles",
            lambda rng: make_night_vehicle(rng, int(sample_log_uniform(rng, 5, 55))),
            rng.spawn(config.sprites // 5 + 1),
        )
        sprites = [
            sprite
            for group in (objects, vehicles)
            for sprite in sorted(group, key=lambda sprite: np.count_nonzero(sprite.label))
        ]
        self.config, self._labels = config, [clip.labels for clip in clips]
        weights = np.array([min(len(labels), 600) for labels in self._labels]) ** 0.6
        self._clip_weights, self._still_count = weights / weights.sum(), len(stills)
        self._extents = np.sqrt([np.count_nonzero(sprite.label) for sprite in sprites])
        self._objects, self._vehicles = range(len(objects)), range(len(objects), len(sprites))
        labelled = [np.concatenate([clip.frames, clip.labels[:, None]], axis=1) for clip in clips]
        self.assets = Assets(build_atlas(labelled + stills), build_sprite_atlas(sprites))

    def __call__(self, rng: np.random.Generator) -> Episode:
        config = self.config
        stride = int(rng.choice([1, 2, 4, 25], p=[0.74, 0.12, 0.06, 0.08]))
        times = stride * np.arange(config.length)
        if rng.random() < 0.04:  # Some streams repeat frames.
            times = times // (2 * stride) * 2 * stride
        # A whole clip's samples include its future.
        start, end = -sample_log_uniform(rng, 60, 800), 0
        if rng.random() < 0.28:
            start, end = start / 8, times[-1]
        past = np.sort(rng.uniform(start, end, PAST_FRAME_COUNT))
        times = np.concatenate([np.floor(past).astype(int), times])
        is_real = bool(self._labels) and rng.random() > config.synthetic_share
        effects = _sample_effects(rng, is_real=is_real)
        has_vehicles = effects.night and not is_real and rng.random() < 0.7
        is_busy = is_real or has_vehicles or effects.spray or effects.illumination or effects.lamps
        # At a low frame rate, only a stream of traffic has objects in most frames.
        has_traffic = rng.random() < (0.85 if stride > 4 else 0.2)
        placements = sample_placements(
            rng,
            times,
            config.size,
            self._extents,
            self._objects,
            rng.choice(4, p=[0.38, 0.38, 0.17, 0.07] if is_busy else [0.1, 0.35, 0.3, 0.25]),
            self._vehicles if has_vehicles else self._objects if has_traffic else None,
            is_traffic_emissive=has_vehicles,
        )
        spec = EpisodeSpec(
            rng.random(PARAMETER_COUNT, np.float32),
            times.astype(np.float32),
            effects,
            self._sample_window(rng, times, is_real=is_real),
            placements,
        )
        memory = min(sample_log_uniform(rng, 40, 600), 200)
        is_warm = rng.random() < (0.4 if stride > 4 else 0.7)
        return Episode(spec, np.bool_(is_warm), np.float32(memory))

    def _sample_window(
        self, rng: np.random.Generator, times: np.ndarray, *, is_real: bool
    ) -> BackgroundWindow:
        size, scales = self.config.size, self.config.scales
        if is_real or (self._labels and rng.random() < 0.7):
            index = rng.choice(len(self._labels), p=self._clip_weights)
            labels = self._labels[index]
            scale = 1 if rng.random() < 0.3 else sample_log_uniform(rng, min(scales), max(scales))
            side = min(round(size / scale), min(labels.shape[1:]) - 1)
            # Of a few random frames, prefer one with objects.
            centre = max(
                rng.integers(len(labels), size=2), key=lambda t: (labels[t] == FOREGROUND).any()
            )
            origin = choose_crop_origin(rng, labels[centre], side)
            offsets = is_real * rng.choice([-1, 1]) * (times - times[-1] // 2)
            period = max(2 * len(labels) - 2, 1)
            frame_indices = np.minimum((centre + offsets) % period, -(centre + offsets) % period)
        else:
            index, frame_indices = (
                len(self._labels) + int(rng.integers(self._still_count)),
                0 * times,
            )
            origin, side = rng.integers(size, size=2), size
        is_mirrored = rng.random(2) < [0.08, 0.5]
        return BackgroundWindow(
            np.int32(index),
            frame_indices.astype(np.int32),
            np.asarray(origin + is_mirrored * (side - 1), np.float32),
            np.asarray(np.where(is_mirrored, -side, side) / size, np.float32),
            np.bool_(is_real),
        )


def _draw_still(rng: np.random.Generator, size: int) -> np.ndarray:
    """Clutter or a nearly plain surface, as a clip of one frame with an empty label."""
    shape = 2 * size, 2 * size
    if rng.random() < 0.6:
        image = draw_clutter(rng, shape, int(sample_log_uniform(rng, 10, 600)))
    else:
        texture = sample_log_uniform(rng, 0.003, 0.25) * make_fractal_noise(rng, shape)
        image = sample_colour(rng) * (1 + texture)
    return np.pad(image.clip(0, 255).astype(np.uint8), [(0, 1), (0, 0), (0, 0)])[None]


def _sample_effects(rng: np.random.Generator, *, is_real: bool) -> Effects:
    is_night = rng.random() < (0.1 if is_real else 0.36)
    is_synthetic_day = not (is_real or is_night)
    probabilities = Effects(
        night=is_night,
        grey=0.22 if is_night else 0.08,
        sway=0 if is_real else 0.13,
        water=0.14 * is_synthetic_day,
        belt=0.1 * is_synthetic_day,
        sky=0.18 * is_synthetic_day,
        spray=0.33 if is_synthetic_day else 0.05,
        precipitation=0.08 if is_night else 0.04,
        lens_clutter=0.14 * is_night,
        illumination=0.36 if is_synthetic_day else 0.13,
        shadows=0.04 * is_synthetic_day,
        lamps=0.08 if is_real else 0.19,
        light_pools=0.55 if is_night else 0.02,
        exposure=0.35,
        white_balance=0.65 if is_night else 0.03,
        camera_motion=0.16,
    )
    return Effects(*(rng.random(len(probabilities)) < probabilities))
