"""Synthetic scenes with exact masks, for training, tests and the demo."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image

from jaxdist.io.images import Frame, Mask
from jaxdist.synthesis.sprites import OBJECT_KINDS, draw_object, make_sprite
from jaxdist.synthesis.textures import (
    FloatImage,
    FloatPlane,
    draw_clutter,
    make_fractal_noise,
    make_smooth_noise,
    sample_colour,
    sample_log_uniform,
)


@dataclass(frozen=True)
class SceneConditions:
    """Scene parameters. The defaults are the demo's."""

    objects: tuple[str, ...] = ("walker", "vehicle", "walker", "walker")
    shadows: bool = True
    noise: float = 3.0
    """Standard deviation, in grey levels."""
    sway: float = 1.5
    """How far the foliage moves, in pixels."""
    waves: float = 12.0
    """The water's contrast, in grey levels."""
    belts: int = 0
    """Patterns that keep sliding past, as on an escalator or in a fountain."""
    snow: float = 0.0
    """Flakes per pixel."""
    streak: int = 4
    """The furthest that a flake falls during one exposure, in pixels. Rain falls further."""
    quality: int = 90
    """Of the JPEG compression."""

    @classmethod
    def random(cls, rng: np.random.Generator) -> "SceneConditions":
        return cls(
            objects=tuple(map(str, rng.choice(OBJECT_KINDS, rng.integers(0, 3)))),
            shadows=rng.random() < 0.6,
            noise=sample_log_uniform(rng, 0.5, 9),
            sway=sample_log_uniform(rng, 0.5, 6) * (rng.random() < 0.55),
            waves=sample_log_uniform(rng, 4, 40) * (rng.random() < 0.45),
            belts=int(rng.integers(1, 3) * (rng.random() < 0.35)),
            snow=sample_log_uniform(rng, 3e-4, 6e-3) * (rng.random() < 0.15),
            streak=int(rng.choice([4, 16])),
            quality=int(rng.integers(25, 96)),
        )


def synthesize_scene(
    rng: np.random.Generator,
    length: int,
    shape: tuple[int, int] = (240, 320),
    conditions: SceneConditions | None = None,
    backdrop: FloatImage | None = None,
) -> Iterator[tuple[Frame, Mask]]:
    """Frames and their masks: objects that cross a backdrop with foliage and water."""
    conditions = conditions or SceneConditions()
    height, width = shape
    backdrop = _draw_street(rng, shape) if backdrop is None else backdrop
    foliage, water = Foliage(rng, backdrop, conditions.sway), Water(rng, shape, conditions.waves)
    belts = [Belt(rng, shape) for _ in range(conditions.belts)]
    objects = []
    for kind in conditions.objects:
        size = max(4, int(height * rng.uniform(0.12, 0.2 if kind == "vehicle" else 0.36)))
        sprite = make_sprite(rng, *draw_object(rng, kind, size), shadow=conditions.shadows)
        speed = rng.choice([-1, 1]) * rng.uniform(1.5, 4)
        objects.append((sprite, rng.uniform(0.25, 0.7) * height, rng.uniform(0, width), speed))

    for time in range(length):
        image, mask = water.draw(foliage.render(time), time), np.zeros(shape, np.uint8)
        for belt in belts:
            belt.draw(image, time)
        for sprite, top, start, speed in objects:
            span = sprite.label.shape[1]
            sprite.paste(image, int(top), int((start + speed * time) % (width + span)) - span, mask)
        if conditions.snow:
            image += (255 - image) * draw_flakes(rng, shape, conditions.snow, conditions.streak)
        image += conditions.noise * rng.standard_normal(image.shape, np.float32)
        frame = np.moveaxis(image.clip(0, 255).astype(np.uint8), 0, -1)
        yield compress_jpeg(frame, conditions.quality), mask


def _draw_street(rng: np.random.Generator, shape: tuple[int, int]) -> FloatImage:
    """Clutter in the distance, and open ground in front of it."""
    image = draw_clutter(rng, shape, int(rng.integers(20, 200)))
    horizon = int(shape[0] * rng.uniform(0.3, 0.45))
    ground = (0.4 * sample_colour(rng) + 90) * (1 + 0.06 * make_fractal_noise(rng, shape))
    image[:, horizon:] = ground[:, horizon:]
    return image


class Foliage:
    """Trees in the upper part of the backdrop. They bend in gusts, and their leaves flutter."""

    def __init__(self, rng: np.random.Generator, backdrop: FloatImage, sway: float) -> None:
        shape = backdrop.shape[1:]
        self.grid = np.indices(shape, np.float32)
        crown = make_smooth_noise(rng, shape, shape[0] / 3) + 1.6 - 5 * self.grid[0] / shape[0]
        leafy = (crown + 0.7 * make_smooth_noise(rng, shape, rng.uniform(2, 6)) > 0) & (sway > 0)
        green = np.array([0.6, 1, 0.45], np.float32)[:, None, None] * rng.uniform(50, 150)
        leaves = green * (1 + 0.35 * make_smooth_noise(rng, shape, rng.uniform(1.5, 5)))
        self.image = np.where(leafy, leaves, backdrop).reshape(3, -1)
        amplitude = sway * np.clip(crown + 1, 0, 1)
        self.bends = np.array(
            [
                [amplitude * make_smooth_noise(rng, shape, size) for _ in "yx"]
                for size in (70, 40, 12, 5)
            ]
        )
        self.rates, self.phases = rng.uniform(0.1, 0.9, 4), rng.uniform(0, 7, 4)

    def render(self, time: int) -> FloatImage:
        gusts = 0.7 * np.sin(self.rates * time + self.phases).astype(np.float32)
        rows, columns = np.rint(self.grid + np.einsum("k,k...", gusts, self.bends)).astype(int)
        sources = np.ravel_multi_index((rows, columns), rows.shape, mode="clip")
        return self.image.take(sources, axis=1)


class Water:
    """A river along the bottom: trains of ripples that cross each other."""

    def __init__(self, rng: np.random.Generator, shape: tuple[int, int], waves: float) -> None:
        self.shore = int(shape[0] * (rng.uniform(0.55, 0.8) if waves else 1))
        self.colour = np.array([0.6, 0.85, 1], np.float32)[:, None, None] * rng.uniform(90, 190)
        self.trains = [
            (
                waves * make_smooth_noise(rng, shape, rng.uniform(1.5, 8), 4),
                rng.uniform(-1.5, 1.5, 2),
            )
            for _ in range(3)
        ]

    def draw(self, image: FloatImage, time: int) -> FloatImage:
        moved = [np.roll(train, (speed * time).astype(int), (0, 1)) for train, speed in self.trains]
        image[:, self.shore :] = self.colour + 0.6 * np.sum(moved, axis=0)[self.shore :]
        return image


class Belt:
    """A patch of stripes or spray that slides along without end."""

    def __init__(self, rng: np.random.Generator, shape: tuple[int, int]) -> None:
        angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.5 else rng.normal(0, 0.15)
        rows, columns = np.indices(shape) - rng.uniform(0.2, 0.8, (2, 1, 1)) * shape[0]
        along = np.cos(angle) * rows + np.sin(angle) * columns
        across = np.cos(angle) * columns - np.sin(angle) * rows
        half_length, half_width = rng.uniform(0.1, 0.45, 2) * shape[0]
        self.inside = (np.abs(along) < half_length) & (np.abs(across) < half_width)
        period = sample_log_uniform(rng, 4, 20)
        wobble = make_smooth_noise(rng, shape, rng.uniform(2, 20)) * sample_log_uniform(
            rng, 0.01, 0.5
        )
        self.phase = (along / period + wobble)[self.inside]
        self.rate, self.sharpness = rng.choice([-1, 1]) * rng.uniform(0.06, 0.45), rng.uniform(1, 8)
        self.colour = sample_colour(rng)[..., 0] * rng.uniform(0.15, 1)
        self.contrast = sample_log_uniform(rng, 30, 180) * (1 if self.colour.mean() < 140 else -1)

    def draw(self, image: FloatImage, time: int) -> None:
        stripes = np.abs(np.sin(np.pi * (self.phase + self.rate * time))) ** (2 * self.sharpness)
        image[:, self.inside] = self.colour + self.contrast * stripes


def draw_flakes(
    rng: np.random.Generator, shape: tuple[int, int], density: float, streak: int
) -> FloatPlane:
    flakes = (rng.random(shape) < density) * rng.uniform(0.2, 0.9, shape).astype(np.float32)
    falls = range(rng.integers(streak // 4, streak + 1))
    flakes = np.maximum.reduce([np.roll(flakes, fall, 0) for fall in falls]) * (4 / streak) ** 0.5
    return np.maximum(flakes, 0.6 * np.roll(flakes, 1, 1))


def compress_jpeg(frame: Frame, quality: int) -> Frame:
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))
