"""Photometric and optical augmentation of a crop.

A crop's images are the `HISTORY`, then the `PREVIOUS` frame, then the `FRAME`.
"""

import numpy as np
from scipy import ndimage

from jaxdist.synthesis.textures import make_smooth_noise, sample_log_uniform

HISTORY, RECENT, PREVIOUS, FRAME = np.s_[:-2], np.s_[-2:], -2, -1


def augment_crop(rng: np.random.Generator, images: np.ndarray, noise: np.ndarray) -> None:
    """Change the light, the focus and the sensor, in place."""
    if rng.random() < 0.2:
        misalign_history(rng, images)
    if rng.random() < 0.12:
        blur_recent(rng, images)
    gains, haze = np.ones((len(images), 3, 1, 1), np.float32), 0.0
    if rng.random() < 0.5:
        gains *= sample_log_uniform(rng, 0.4, 1.6) * (1 + 0.1 * rng.standard_normal((3, 1, 1)))
    if rng.random() < 0.3:
        gains *= np.exp(
            sample_log_uniform(rng, 0.01, 0.08) * rng.standard_normal((len(images), 1, 1, 1))
        )
    if rng.random() < 0.3:
        change = rng.standard_normal() + 0.15 * rng.standard_normal((3, 1, 1))
        gains[RECENT if rng.random() < 0.8 else FRAME] *= np.exp(0.12 * change)
    if rng.random() < 0.15:
        gains *= (contrast := rng.uniform(0.3, 0.9))
        haze = (1 - contrast) * rng.uniform(20, 255)
    if rng.random() < 0.3:
        images[RECENT] = np.minimum(images[RECENT] * sample_light_gain(rng, images[0]), 255)
    if rng.random() < 0.06:
        _add_glare(rng, images)
    grey, noise_std = rng.random() < 0.12, sample_log_uniform(rng, 0.5, 7) * (rng.random() < 0.6)
    # One image at a time stays in the cache.
    for image, gain in zip(images, gains, strict=True):
        values = image.astype(np.float32)
        values *= gain
        if noise_std:
            start = rng.integers(noise.size - image.size)
            values += noise_std * noise[start : start + image.size].reshape(image.shape)
        values += haze + 0.5
        image[:] = values.clip(0, 255, out=values)[1 if grey else ...]


def misalign_history(rng: np.random.Generator, images: np.ndarray) -> None:
    """Displace and blur the history, as repeated warping does."""
    history, shape = images[HISTORY], images.shape[2:]
    amplitude, size = sample_log_uniform(rng, 0.3, 1.6), sample_log_uniform(rng, 40, 200)
    offsets = [
        amplitude * make_smooth_noise(rng, shape, size) + rng.uniform(-0.5, 0.5) for _ in "yx"
    ]
    positions = tuple(np.rint(np.indices(shape) + offsets).astype(int))
    sources = np.ravel_multi_index(positions, shape, mode="clip").ravel()
    history[:] = history.reshape(len(history), 3, -1).take(sources, axis=2).reshape(history.shape)
    for _ in range(rng.choice(5, p=[0.3, 0.25, 0.2, 0.15, 0.1])):
        for lines in (history, history.swapaxes(2, 3)):
            lines[:, :, 1:-1] = _average_bytes(
                _average_bytes(lines[:, :, :-2], lines[:, :, 2:]), lines[:, :, 1:-1]
            )


def _average_bytes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first & second) + ((first ^ second) >> 1)


def blur_recent(rng: np.random.Generator, images: np.ndarray) -> None:
    """Blur the recent frames, as camera motion or defocus does."""
    for image in images[RECENT]:
        if rng.random() < 0.35:
            image[:] = ndimage.uniform_filter(image, (1, *[2 * rng.integers(1, 4) + 1] * 2))
            continue
        path = (
            np.linspace(-1, 1, 7)[:, None]
            * rng.standard_normal(2)
            * sample_log_uniform(rng, 0.7, 4)
        )
        corners, (_, height, width) = 8 + np.rint(path).clip(-8, 8).astype(int), image.shape
        padded = np.pad(image, [(0, 0), (8, 8), (8, 8)], "edge").astype(np.uint16)
        image[:] = sum(padded[:, y : y + height, x : x + width] for y, x in corners) // len(corners)


def sample_light_gain(rng: np.random.Generator, scene: np.ndarray) -> np.ndarray:
    """A gain for each pixel, as when a lamp is lit or a cloud covers the sun."""
    light = make_smooth_noise(rng, scene.shape[1:], sample_log_uniform(rng, 30, 150))
    if rng.random() < 0.55:
        # Only some surfaces were in the sun, so the change follows the scene's own outlines.
        surfaces = ndimage.gaussian_filter(scene[rng.integers(3)].astype(np.float32), 1)
        sunlit = np.tanh((surfaces - np.quantile(surfaces, rng.uniform(0.1, 0.9))) / 15)
        light = 0.4 * light + rng.choice([-1, 1]) * (rng.uniform(0, 0.8) + 0.7 * sunlit)
    tint = 1 + 0.2 * rng.standard_normal((3, 1, 1), np.float32)
    return np.exp(sample_log_uniform(rng, 0.06, 0.6) * tint * light)


def _add_glare(rng: np.random.Generator, images: np.ndarray) -> None:
    """A pool of light that sweeps over the scene, as from headlamps."""
    positions, centre = np.indices(images.shape[2:], np.float32), rng.uniform(0, images.shape[2:])
    radii, colour = rng.uniform(8, 40, (2, 1, 1)), rng.uniform(0.75, 1, (3, 1, 1))
    lighting, veil = rng.uniform(0.2, 1.5), rng.uniform(0, 50)
    for image in images[RECENT]:
        centre = centre + 3 * rng.standard_normal(2)
        pool = colour * np.exp(-(((positions - centre[:, None, None]) / radii) ** 2).sum(axis=0))
        image[:] = np.minimum(image * (1 + lighting * pool) + veil * pool, 255)
