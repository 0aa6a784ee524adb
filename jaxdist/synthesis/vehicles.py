"""Vehicles at night, with their lamps and the light that these cast."""

import numpy as np
from numpy.typing import ArrayLike

from jaxdist.synthesis.sprites import Sprite, draw_object, make_sprite
from jaxdist.synthesis.textures import FloatPlane, make_smooth_noise, sample_log_uniform

_MAX_MARGIN_PIXELS = 80


def make_night_vehicle(rng: np.random.Generator, height: int) -> Sprite:
    """A dim vehicle with lamps. Their bloom, beam and reflections are labelled background."""
    image, alpha = draw_object(rng, "vehicle" if rng.random() < 0.7 else "blob", height)
    image = image * sample_log_uniform(rng, 0.08, 0.7) + rng.uniform(0, 50)
    blur = rng.uniform(0.4, 0.8 + height / 25)
    body = make_sprite(rng, image, alpha, shadow=rng.random() < 0.25, blur=blur)
    margin = min(5 * height, _MAX_MARGIN_PIXELS)
    colour, transmittance, label = (
        np.pad(part, [(0, 0)] * (part.ndim - 2) + [(margin, margin)] * 2, constant_values=fill)
        for part, fill in zip(body, (0, 1, 0), strict=True)
    )
    shape, size = label.shape, np.array(alpha.shape)
    is_front, headlight = rng.random() < 0.6, _sample_headlight_tint(rng) * rng.uniform(0.4, 1.3)
    tail_light = np.array([1, *rng.uniform(0.2, 0.8, 2)]) * rng.uniform(0.15, 0.9)
    angle = rng.normal(0, 0.45) if rng.random() < 0.7 else rng.uniform(-1.6, 1.6)
    facing = np.array([np.cos(angle), np.sin(angle)])
    centre = np.argwhere(label == label.max()).mean(axis=0)
    bumper = centre + size * [rng.uniform(0.05, 0.3), 0.3 * facing[1]]
    lamps, reflection = np.zeros((2, *shape), np.float32)
    radius, bloom = height * rng.uniform(0.06, 0.2) + 0.5, sample_log_uniform(rng, 15, 130)
    drop, streak = height * rng.uniform(0.6, 1.8), height * rng.uniform([0.15, 0.12], [1.2, 0.4])
    for side in -1, 1:
        lamp = bumper + np.array([0, side * 0.28 * size[1] * max(facing[0], 0.3)])
        lamps += 300 * _make_spot(shape, lamp, radius)
        lamps += bloom * _make_spot(shape, lamp, 3.5 * radius)
        reflection += _make_spot(shape, lamp + drop * facing, streak, facing[1])
    reach = rng.uniform(0.7, 2.2) * height * (1 if is_front else -1.2)
    beam = _make_spot(shape, bumper + reach * facing, margin * rng.uniform(0.15, 0.5, 2), facing[1])
    roughness = 1 + rng.uniform(0, 0.3) * make_smooth_noise(rng, shape, 2 + height / 5)
    tint, headlight = (x[:, None, None] for x in (headlight if is_front else tail_light, headlight))
    ground = rng.uniform(-0.3, 1) * tint * reflection
    ground = np.maximum(ground, 0) + rng.uniform(0.05, 0.8 if is_front else 0.5) * headlight * beam
    # The light fades to nothing at the sprite's border.
    window = np.outer(*(np.minimum(3 * np.hanning(side), 1) for side in shape))
    ground *= np.maximum(roughness, 0) * transmittance[0] * window
    colour = colour + tint * lamps * window + rng.uniform(30, 180) * ground
    transmittance = transmittance + rng.uniform(0, 1.3) * ground
    return Sprite(
        np.asarray(colour.clip(0, 255), np.uint8), np.asarray(transmittance, np.float32), label
    )


def _sample_headlight_tint(rng: np.random.Generator) -> np.ndarray:
    """From halogen yellow to the blue that white lamps have under sodium light."""
    return np.power([0.75, 0.85, 1.2], rng.uniform(-0.8, 2.2)) * rng.uniform(0.9, 1.1, 3)


def _make_spot(
    shape: tuple[int, ...], centre: np.ndarray, radii: ArrayLike, shear: float = 0
) -> FloatPlane:
    """A Gaussian with a peak of 1. `centre` and `radii` are (y, x)."""
    (dy, dx), (y_radius, x_radius) = (
        np.indices(shape) - centre[:, None, None],
        np.broadcast_to(radii, 2),
    )
    return np.exp(-((dy / y_radius) ** 2) - ((dx - shear * dy) / x_radius) ** 2).astype(np.float32)
