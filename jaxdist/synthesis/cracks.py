"""Synthetic cracks with exact masks. Labels drawn by people are too loose to teach widths."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from jaxdist.io.images import Frame
from jaxdist.synthesis.textures import (
    FloatPlane,
    make_fractal_noise,
    make_smooth_noise,
    sample_colour,
    sample_log_uniform,
)

_FINE = 4
"""Cracks are drawn this many times larger, for smooth edges."""


def draw_crack(rng: np.random.Generator, side: int) -> FloatPlane:
    """How much of each pixel of a square a crack covers: straight or jagged, perhaps branched."""
    canvas = Image.new("L", (_FINE * side,) * 2)
    draw = ImageDraw.Draw(canvas)
    width, angle = sample_log_uniform(rng, 1.3, 28), rng.uniform(0, 2 * np.pi)
    if rng.random() < 0.15:
        angle = rng.integers(4) * np.pi / 2
    rough, bend = rng.uniform(0, 0.7, 2) * (rng.random(2) < 0.7)
    middle, length = rng.uniform(0.2, 0.8, 2) * side, int(side * rng.uniform(0.5, 2))

    def draw_random_walk(scale: float) -> np.ndarray:
        return make_smooth_noise(rng, (1, length), scale)[0]

    for branch in range(rng.choice([1, 2, 3], p=[0.65, 0.25, 0.1])):
        heading = angle + bend * draw_random_walk(60) + rough * draw_random_walk(3 + width / 2)
        path = np.cumsum([np.cos(heading), np.sin(heading)], axis=1).T
        path += middle - (0 if branch else path[length // 2])
        radii = np.maximum(width / 2 * np.exp(0.5 * rough * draw_random_walk(8 + width)), 0.6)
        path, radii = _FINE * path, _FINE * radii - 0.5
        for start, end, radius in zip(path[:-1], path[1:], radii, strict=False):
            for x, y in (start, (start + end) / 2):
                draw.ellipse((x - radius, y - radius, x + radius, y + radius), 255)
        middle, width = path[rng.integers(length)] / _FINE, width * rng.uniform(0.3, 0.8)
        angle += rng.choice([-1, 1]) * rng.uniform(0.4, 1.5)
    cover = np.asarray(canvas.reduce(_FINE), np.float32) / 255
    return cover.round() if rng.random() < 0.2 else cover


def render_crack(rng: np.random.Generator, image: np.ndarray, cover: FloatPlane) -> np.ndarray:
    """Sink a crack into a float image. It is deep enough to show against the surface's grain."""
    grey = image[::2, ::2, 1]
    grain = np.abs(grey[2:] - grey[:-2]).mean() / (grey.mean() + 8)
    depth = rng.uniform(min(0.13 + 3.5 * grain, 0.75), 0.95) if rng.random() < 0.6 else 0
    depth = depth or min(rng.uniform(0.13, 0.35) + 3.5 * grain, 0.9)
    shade = depth * (
        1 + rng.uniform(0, 0.2) * make_smooth_noise(rng, cover.shape, rng.uniform(3, 40))
    )
    blurred = ndimage.gaussian_filter(cover, sample_log_uniform(rng, 0.2, 1))
    return image * (1 - np.clip(shade, 0, 1) * blurred)[..., None]


def draw_plain_surface(rng: np.random.Generator, side: int) -> Frame:
    """A wall or a slab with no crack: grain, stains, pits, and the edge of a shadow or of paint."""
    shape = side, side
    shade = 1 + sample_log_uniform(rng, 0.003, 0.14) * make_fractal_noise(rng, shape)
    for size, level, most in ((rng.uniform(2, 7), 1.9, 0.7), (rng.uniform(50, 200), 0.3, 0.5)):
        if rng.random() < 0.35:
            patches = np.clip(
                (make_smooth_noise(rng, shape, size) - level) * size / rng.uniform(1, 8), 0, 1
            )
            shade = shade * (1 - rng.uniform(-0.3, most) * patches)
    colour = 60 + 0.7 * sample_colour(rng)[:, 0, 0]
    return np.clip(shade[..., None] * colour, 0, 255).astype(np.uint8)
