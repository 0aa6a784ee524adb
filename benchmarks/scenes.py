"""A synthetic test set: one scene for each known cause of errors.

It shares its textures and objects with training, but not its events or its seeds. Frames that
should not be scored, such as the second after a cut, have no truth.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from jaxdist.io.images import Frame, Mask
from jaxdist.synthesis.scenes import SceneConditions, synthesize_scene
from jaxdist.synthesis.sprites import draw_object, make_sprite
from jaxdist.synthesis.textures import draw_clutter, make_smooth_noise

Rng = np.random.Generator
Shape = tuple[int, int]
LENGTH, EVENT, SECOND = 150, 60, 25
STATIC_CONDITIONS = SceneConditions(objects=("walker", "vehicle", "blob"), sway=0, waves=0)


class Scene(NamedTuple):
    name: str
    frames: list[Frame]
    truths: list[Mask | None]


Clip = tuple[np.ndarray, np.ndarray]
"""Frames and masks."""


def render_clip(rng: Rng, shape: Shape, length: int = LENGTH, **conditions: object) -> Clip:
    backdrop = 20 + 0.75 * draw_clutter(rng, shape, shape[0] * shape[1] // 150)
    scene = synthesize_scene(rng, length, shape, replace(STATIC_CONDITIONS, **conditions), backdrop)
    frames, masks = map(np.stack, zip(*scene, strict=True))
    return frames, masks


def add_object(
    rng: Rng, scene: Clip, kind: str, height: int, lefts: np.ndarray, likeness: float = 0
) -> Clip:
    """One more object, at each frame's distance from the left, as a share of the width."""
    frames, masks = scene
    image, alpha = draw_object(rng, kind, height)
    image += likeness * (frames[0].mean(axis=(0, 1))[:, None, None] - image)
    sprite = make_sprite(rng, image, alpha, shadow=False)
    top = int(rng.integers(masks.shape[1] - height + 1))
    for frame, mask, left in zip(frames, masks, lefts, strict=True):
        sprite.paste(np.moveaxis(frame, -1, 0), top, round(left * mask.shape[1]), mask)
    return scene


def make_moving_camera(
    pose: Callable[[Rng, int], tuple[float, ...]],
) -> Callable[[Rng, Shape], Clip]:
    """`pose` gives each frame's shift across and down in widths, its zoom and its roll."""

    def make(rng: Rng, shape: Shape) -> Clip:
        height, width = shape
        objects = STATIC_CONDITIONS.objects * 3
        world = render_clip(rng, (int(1.5 * height), 2 * width), objects=objects)
        views: tuple[list[np.ndarray], ...] = [], []
        for time, images in enumerate(zip(*world, strict=True)):
            across, down, zoom, roll = pose(rng, time)
            turn = np.array([[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]]) / zoom
            centre = np.array([width * (1 + across), 0.75 * height + width * down])
            matrix = np.column_stack([turn, centre - turn @ [width / 2, height / 2]]).ravel()
            methods = Image.Resampling.BICUBIC, Image.Resampling.NEAREST
            for view, image, method in zip(views, images, methods, strict=True):
                image = Image.fromarray(image)
                view.append(image.transform(shape[::-1], Image.Transform.AFFINE, matrix, method))
        return np.stack(views[0]), np.stack(views[1])

    return make


def make_lighting_change(
    light: Callable[[np.ndarray, np.ndarray, int], np.ndarray],
) -> Callable[..., Clip]:
    """`light` takes a frame, a smooth random field and the time."""

    def make(rng: Rng, shape: Shape) -> Clip:
        (frames, masks), field = (
            render_clip(rng, shape),
            make_smooth_noise(rng, shape, shape[0] / 2)[..., None],
        )
        lit = [light(np.float32(frame), field, time) for time, frame in enumerate(frames)]
        return np.clip(lit, 0, 255).astype(np.uint8), masks

    return make


def _infrared(frame: np.ndarray, field: np.ndarray, time: int) -> np.ndarray:
    glow = 12 * np.sqrt(np.abs(frame @ [[1.2], [-0.7], [0.5]])) * np.exp(0.3 * field)
    return frame if time < EVENT else glow.repeat(3, axis=2)


def _cut(rng: Rng, shape: Shape) -> Clip:
    parts = render_clip(rng, shape, EVENT), render_clip(rng, shape, LENGTH - EVENT)
    frames, masks = map(np.concatenate, zip(*parts, strict=True))
    return frames, masks


def _make_single_object(
    kind: str, size: float, lefts: np.ndarray, likeness: float = 0
) -> Callable[..., Clip]:
    return lambda rng, shape: add_object(
        rng, render_clip(rng, shape, objects=()), kind, round(size * shape[0]), lefts, likeness
    )


_TIME = np.arange(LENGTH)
_CROSSING = _TIME / LENGTH * 1.3 - 0.3
SCENE_FACTORIES: dict[str, Callable[[Rng, Shape], Clip]] = {
    "shadows": render_clip,
    "foliage and water": lambda rng, shape: render_clip(rng, shape, sway=4, waves=25),
    "snow": lambda rng, shape: render_clip(rng, shape, snow=0.004),
    "rain": lambda rng, shape: render_clip(rng, shape, snow=0.004, streak=16),
    "noise and compression": lambda rng, shape: render_clip(rng, shape, noise=12, quality=25),
    "shake": make_moving_camera(lambda rng, _: (*rng.normal(0, 0.012, 2), 1, rng.normal(0, 0.008))),
    "pan": make_moving_camera(lambda _, time: (0.9 * (time / LENGTH - 0.5), 0, 1, 0)),
    "zoom": make_moving_camera(lambda _, time: (0, 0, 1.1 + 0.4 * np.cos(time / 25), 0)),
    "passing cloud": make_lighting_change(
        lambda frame, field, t: frame * np.exp(t / LENGTH * (field - 1) / 2)
    ),
    "exposure": make_lighting_change(lambda frame, _, t: frame * [1, 0.55, 1.4][t // 20 % 3]),
    "lamp": make_lighting_change(
        lambda frame, field, t: frame * np.exp((t < EVENT) * (0.5 * field - 0.8))
    ),
    "infrared": make_lighting_change(_infrared),
    "cut": _cut,
    "stops": _make_single_object("vehicle", 0.2, np.minimum((_TIME - 65) / 40, 0.4)),
    "leaves": _make_single_object("vehicle", 0.2, np.maximum((_TIME - 15) / 200, 0) + 0.1),
    "crowd": lambda rng, shape: render_clip(rng, shape, objects=("walker", "blob", "leaves") * 8),
    "camouflage": _make_single_object("walker", 0.35, _CROSSING, likeness=0.7),
    "small": _make_single_object("blob", 0.03, _CROSSING),
    "large": _make_single_object("vehicle", 0.85, _TIME / 50 - 2),
    "low frame rate": lambda rng, shape: tuple(part[::12] for part in render_clip(rng, shape, 480)),
    "six frames": lambda rng, shape: tuple(part[::25] for part in render_clip(rng, shape)),
}


def make_scene(name: str, seed: int, shape: Shape = (240, 320)) -> Scene:
    frames, masks = SCENE_FACTORIES[name](np.random.default_rng([seed, *name.encode()]), shape)
    first = EVENT + SECOND if name in ("lamp", "infrared", "cut") else max(len(frames) // 6, 1)
    return Scene(name, list(frames), [None] * first + list(masks[first:]))
