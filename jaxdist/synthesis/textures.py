"""Random images that share the statistics of real ones. Colours are floats from 0 to 255."""

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw

from jaxdist.io.images import resize_image

FloatPlane = Float[np.ndarray, "height width"]
FloatImage = Float[np.ndarray, "3 height width"]


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def resize_planes(
    planes: np.ndarray, height: int, width: int
) -> Float[np.ndarray, "_ height width"]:
    return np.stack([resize_image(plane.astype(np.float32), (height, width)) for plane in planes])


def make_smooth_noise(
    rng: np.random.Generator, shape: tuple[int, ...], scale: float, stretch: float = 1
) -> FloatPlane:
    """Noise of about unit size, in blobs `scale` pixels tall and `stretch` times as wide."""
    height, width = shape
    coarse = rng.standard_normal((int(height / scale) + 2, int(width / scale / stretch) + 2))
    image = Image.fromarray(coarse.astype(np.float32))
    return np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))


def make_fractal_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> FloatPlane:
    slope = rng.uniform(0, 0.7)
    weights = {scale: scale**slope for scale in (1, 2, 4, 8, 16, 32)}
    octaves = [weight * make_smooth_noise(rng, shape, scale) for scale, weight in weights.items()]
    return np.sum(octaves, axis=0) / float(np.linalg.norm(list(weights.values())))


def sample_colour(rng: np.random.Generator) -> Float[np.ndarray, "3 1 1"]:
    """A random colour, usually of low saturation."""
    grey = rng.uniform(10, 245)
    colour = grey + rng.standard_normal((3, 1, 1)) * sample_log_uniform(rng, 2, 70)
    return np.clip(colour, 0, 255).astype(np.float32)


def draw_clutter(rng: np.random.Generator, shape: tuple[int, ...], shape_count: int) -> FloatImage:
    """Overlapping boxes, discs and lines of every size, with grain."""
    height, width = shape
    canvas = Image.new("RGB", (2 * width, 2 * height), _sample_rgb(rng))
    draw = ImageDraw.Draw(canvas)
    for _ in range(shape_count):
        x, y = rng.uniform(0, 2 * width), rng.uniform(0, 2 * height)
        half_width, half_height = (sample_log_uniform(rng, 1, max(shape) / 2 + 1) for _ in range(2))
        box = (x - half_width, y - half_height, x + half_width, y + half_height)
        kind = rng.random()
        if kind < 0.2:
            draw.line(box, _sample_rgb(rng), int(rng.integers(1, 6)))
        else:
            (draw.rectangle if kind < 0.65 else draw.ellipse)(box, _sample_rgb(rng))
    image = np.moveaxis(np.asarray(canvas.reduce(2), np.float32), -1, 0)
    return image * (1 + sample_log_uniform(rng, 0.01, 0.2) * make_fractal_noise(rng, shape))


def _sample_rgb(rng: np.random.Generator) -> tuple[int, ...]:
    return tuple(int(level) for level in sample_colour(rng).flat)
