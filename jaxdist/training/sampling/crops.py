"""Augmented crops with simulated histories: open-loop examples for the default model."""

from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

from jaxdist.config.training import CropsConfig
from jaxdist.io.labels import FOREGROUND, UNKNOWN
from jaxdist.io.prefetch import map_parallel
from jaxdist.progress import report_progress
from jaxdist.synthesis.augmentation import FRAME, HISTORY, PREVIOUS, augment_crop
from jaxdist.synthesis.sprites import Sprite
from jaxdist.synthesis.textures import sample_log_uniform
from jaxdist.training.sampling.scenes import (
    TrainingScene,
    load_training_scene,
    sample_sprite,
    synthesize_training_scene,
)

_MAX_SHAKE_PIXELS = 6


class Crop(NamedTuple):
    images: UInt8[Any, "*batch images 3 size size"]
    """The `HISTORY`, then the `PREVIOUS` frame, then the `FRAME`."""
    label: UInt8[Any, "*batch size size"]
    maps: Float[Any, "*batch maps size size"]
    """Empty without `recent_history`. With it, `HISTORY` ends in the recent samples, and these are
    the frames of background, then the planes of `TemporalStats`, with `brightness` relative to
    that of `PREVIOUS`."""


class CropSampler:
    """Draws crops of real and synthetic scenes. A crop depends only on the generator given."""

    def __init__(
        self,
        rng: np.random.Generator,
        scenes: Sequence[Path],
        config: CropsConfig,
        history: int,
        workers: int = 0,
    ) -> None:
        def build_all(
            stage: str, make: Callable[[Any], Any], arguments: Sequence[Any]
        ) -> list[Any]:
            return list(
                report_progress(map_parallel(workers, make, arguments), stage, len(arguments))
            )

        self.config, self.history = config, history
        side = config.size + 4 * _MAX_SHAKE_PIXELS
        sizes = build_all(
            "Reading scenes", lambda scene: load_training_scene(scene, config, side), scenes
        )
        self.real = list(chain.from_iterable(sizes))
        weights = np.sqrt(
            [len(scene.labelled_indices) * scene.labels.shape[1] for scene in self.real]
        )
        self.weights = weights / weights.sum()
        self.synthetic = build_all(
            "Making scenes",
            lambda rng: synthesize_training_scene(rng, side, self.real),
            rng.spawn(config.synthetic_scenes),
        )
        self.sprites = build_all(
            "Making objects", lambda rng: sample_sprite(rng, self.real), rng.spawn(config.sprites)
        )
        self.noise = rng.standard_normal(64 * config.size**2, np.float32)

    def __call__(self, rng: np.random.Generator) -> Crop:
        if self.synthetic and (not self.real or rng.random() < self.config.synthetic_share):
            scene = self.synthetic[rng.integers(len(self.synthetic))]
        else:
            scene = self.real[rng.choice(len(self.real), p=self.weights)]
        images, label, sources = self._cut_crop(rng, scene)
        for _ in range(rng.choice(4, p=[0.35, 0.35, 0.2, 0.1])):
            paste_random_object(rng, self.sprites[rng.integers(len(self.sprites))], images, label)
        augment_crop(rng, images, self.noise)
        # A stream that has just begun has few samples, each repeated to fill the history.
        images, maps = images[[*sources, PREVIOUS, FRAME]], np.empty((0, *label.shape), np.float32)
        return flip_and_transpose(rng, Crop(images, label, maps))

    def _cut_crop(
        self, rng: np.random.Generator, scene: TrainingScene
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        size, length, time = self.config.size, len(scene.frames), rng.choice(scene.labelled_indices)
        distinct = self.history if rng.random() < 0.8 else rng.integers(self.history // 3 + 1) + 1
        radius = length if rng.random() < 0.6 else int(sample_log_uniform(rng, 6, length + 6))
        others = [t for t in range(max(time - radius, 0), min(time + radius, length)) if t != time]
        times = rng.choice(others or [time], distinct, replace=bool(len(others) < distinct))

        shake = sample_log_uniform(rng, 0.4, 2.5) * (rng.random() < 0.15)
        jitter = shake * rng.standard_normal((distinct + 2, 2))
        jitter[HISTORY] *= rng.uniform(0.2, 1)  # The model stores stabilised frames.
        jitter = np.rint(jitter).clip(-_MAX_SHAKE_PIXELS, _MAX_SHAKE_PIXELS)
        origins = choose_crop_origin(
            rng, scene.labels[time], size, _MAX_SHAKE_PIXELS
        ) + jitter.astype(int)
        *windows, before, now = (np.s_[..., y : y + size, x : x + size] for y, x in origins)
        # The model keeps objects out of its history, but not always.
        leaked = rng.random(distinct) < rng.choice([0, rng.random() / 2, 1], p=[0.6, 0.2, 0.2])
        history = [
            (scene.frames if leaks else scene.inpainted_frames)[t][window]
            for t, window, leaks in zip(times, windows, leaked, strict=True)
        ]
        frame, label = scene.frames[time][now], scene.labels[time][now].copy()
        # Streams repeat frames, and skip them.
        candidates = scene.previous[time][before], frame, scene.frames[times[0]][before]
        previous = candidates[rng.choice(3, p=[0.87, 0.06, 0.07])]
        images = np.stack([*history, previous, frame])
        if leaked.mean() > 0.4:
            # An object that fills most of its own history is indistinguishable from background.
            stationary = np.mean([scene.labels[t][now] == FOREGROUND for t in times], axis=0) > 0.4
            matches = (np.abs(images[HISTORY, 1].astype(np.int16) - frame[1]) < 12).mean(
                axis=0
            ) > 0.4
            label[stationary & matches & (label == FOREGROUND)] = UNKNOWN
        return images, label, np.arange(self.history) % distinct


def choose_crop_origin(
    rng: np.random.Generator, label: np.ndarray, size: int, margin: int = 0
) -> np.ndarray:
    """Where to crop: anywhere, or more often around an object."""
    centre = rng.integers(label.shape)
    if rng.random() < 0.55 and len(positions := np.argwhere(label[::3, ::3] == FOREGROUND)):
        centre = 3 * positions[rng.integers(len(positions))] + rng.integers(
            -size // 2, size // 2, 2
        )
    return np.clip(centre - size // 2, margin, np.array(label.shape) - size - margin)


def paste_random_object(
    rng: np.random.Generator, sprite: Sprite, images: np.ndarray, label: np.ndarray
) -> None:
    """Paste an object that moves, has stopped, or has left a ghost in the history."""
    history, extent = images[HISTORY], np.array(sprite.label.shape)

    def sample_position() -> np.ndarray:
        return rng.integers(label.shape) - extent // 2

    position, role = sample_position(), rng.random()
    if rng.random() < 0.25:
        sprite = camouflage_sprite(rng, sprite, images[FRAME])
    if role < 0.2:
        ghost_count = len(history) if rng.random() < 0.6 else rng.integers(len(history)) + 1
        sprite.paste(history[:ghost_count], *position)
        if rng.random() < 0.65:
            return
        position = position + rng.choice([-1, 1], 2) * (extent * rng.uniform([0, 0.3], 1.5)).astype(
            int
        )
    elif role < 0.45:
        for sample in history[: rng.integers(len(history) // 2 + 1)]:
            sprite.paste(sample, *sample_position())
    stopped = role > 0.75
    step = np.rint(rng.standard_normal(2) * sample_log_uniform(rng, 1, 10) * (not stopped)).astype(
        int
    )
    if stopped and rng.random() < 0.4:
        sprite.paste(history[: rng.integers(len(history) // 3 + 1)], *position)
    sprite.paste(images[PREVIOUS], *(position - step))
    sprite.paste(images[FRAME], position[0], position[1], label)


def camouflage_sprite(rng: np.random.Generator, sprite: Sprite, frame: np.ndarray) -> Sprite:
    """The same object, in colours nearer to the scene's."""
    inside = (sprite.label > 0) * (1 - sprite.transmittance[0])
    similarity = rng.uniform(0.4, 0.8)
    scene_colour = frame[:, ::8, ::8].mean(axis=(1, 2), keepdims=True, dtype=np.float32) * inside
    colour = np.where(
        inside > 0, similarity * scene_colour + (1 - similarity) * sprite.colour, sprite.colour
    )
    return sprite._replace(colour=colour.astype(np.uint8))


def flip_and_transpose(rng: np.random.Generator, crop: Crop) -> Crop:
    """Usually upright, as footage is; half the time mirrored."""
    if rng.random() < 0.5:
        crop = Crop(*(part[..., ::-1] for part in crop))
    return Crop(*(part.swapaxes(-1, -2) for part in crop)) if rng.random() < 0.15 else crop
