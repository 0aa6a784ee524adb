"""Objects, with their shadows, to paste into scenes."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image, ImageDraw
from scipy import ndimage

from jaxdist.io.labels import FOREGROUND
from jaxdist.synthesis.textures import (
    FloatImage,
    FloatPlane,
    draw_clutter,
    make_fractal_noise,
    make_smooth_noise,
    resize_planes,
    sample_colour,
    sample_log_uniform,
)

_CANVAS = 128


class Sprite(NamedTuple):
    """Pasting turns each pixel behind it into `pixel * transmittance + colour`."""

    colour: UInt8[np.ndarray, "3 height width"]
    transmittance: Float[np.ndarray, "_ height width"]
    label: UInt8[np.ndarray, "height width"]

    def paste(
        self, images: np.ndarray, top: int, left: int, label: np.ndarray | None = None
    ) -> None:
        """Draw onto planar `images` in place, and mark the object in `label`."""
        (height, width), (rows, columns) = self.label.shape, images.shape[-2:]
        y0, y1, x0, x1 = (
            max(top, 0),
            min(top + height, rows),
            max(left, 0),
            min(left + width, columns),
        )
        if y0 >= y1 or x0 >= x1:
            return
        target = np.s_[..., y0:y1, x0:x1]
        source = np.s_[..., y0 - top : y1 - top, x0 - left : x1 - left]
        images[target] = images[target] * self.transmittance[source] + self.colour[source]
        if label is not None:
            np.maximum(label[target], self.label[source], out=label[target])


def make_sprite(
    rng: np.random.Generator,
    image: FloatImage,
    alpha: FloatPlane,
    *,
    shadow: bool,
    blur: float = 0.4,
) -> Sprite:
    """Soften an object's outline, and cast its shadow in a random direction."""
    height, width = alpha.shape
    margin = int(3 * blur + 1 + shadow * 0.8 * max(height, width))
    alpha = np.pad(alpha.astype(np.float32), margin)
    colour = np.pad(np.clip(image, 0, 255), [(0, 0), (margin, margin), (margin, margin)]) * alpha
    alpha = ndimage.gaussian_filter(alpha, blur).clip(0, 1)
    colour = ndimage.gaussian_filter(colour, (0, blur, blur))
    transmittance = 1 - alpha[None]
    if shadow:
        tint = np.clip(1 + 0.06 * rng.standard_normal((3, 1, 1)), 0.85, 1.15).astype(np.float32)
        transmittance = transmittance * (
            1 - rng.uniform(0.12, 0.8) * tint * _cast_shadow(rng, alpha, height)
        )
    rows, columns = (
        ndimage.find_objects((transmittance[0] < 0.995).astype(int), 1)[0] or np.s_[:, :]
    )
    label = (alpha > 0.5).astype(np.uint8) * FOREGROUND
    return Sprite(
        *(
            part[..., rows, columns].copy()
            for part in (colour.astype(np.uint8), transmittance, label)
        )
    )


def _cast_shadow(rng: np.random.Generator, alpha: FloatPlane, height: int) -> FloatPlane:
    if rng.random() < 0.7:  # Lying on the ground, from the object's foot.
        foot = (len(alpha) + height) / 2 - 0.05 * height
        length, lean = rng.choice([-1, 1]) * rng.uniform(0.08, 0.55), rng.uniform(-0.9, 0.9)
        matrix = np.array([[1 / length, 0], [-lean / length, 1]])
        cast = ndimage.affine_transform(alpha, matrix, [foot, 0] - matrix @ [foot, 0], order=0)
    else:
        cast = ndimage.shift(alpha, rng.uniform(-0.35, 0.35, 2) * height, order=0)
    return ndimage.gaussian_filter(cast, sample_log_uniform(rng, 0.5, 1 + height / 14))


def draw_object(rng: np.random.Generator, kind: str, height: int) -> tuple[FloatImage, FloatPlane]:
    """A "walker", "vehicle", "blob" or "leaves": its image and its alpha."""
    parts = _SHAPES[kind](rng)
    aspect = {"walker": 0.45, "vehicle": rng.uniform(0.9, 2.2)}.get(
        kind, sample_log_uniform(rng, 0.5, 2)
    )
    shape = (height, max(3, round(height * aspect)))
    palette = np.stack([sample_colour(rng)[:, 0, 0] for _ in range(parts.max() + 1)], axis=1)
    if kind == "leaves":
        palette = palette[:, :1] * np.float32(rng.uniform(0.6, 1.3, palette.shape[1]))
    image = resize_planes(palette[:, parts], *shape)
    image *= 1 + sample_log_uniform(rng, 0.02, 0.25) * make_fractal_noise(rng, shape)
    if kind == "blob" and rng.random() < 0.6:
        image = draw_clutter(rng, shape, int(rng.integers(2, 25)))
    return image, resize_planes((parts > 0)[None], *shape)[0]


def _draw_walker(rng: np.random.Generator) -> np.ndarray:
    canvas = Image.new("L", (_CANVAS, _CANVAS))
    draw = ImageDraw.Draw(canvas)
    for side in (-1, 1):
        stride, swing = 64 + side * rng.uniform(14, 48), 64 + side * rng.uniform(36, 56)
        draw.polygon([(64, 62), (64 + side * 30, 62), (stride + 11, 127), (stride - 11, 127)], 1)
        draw.line([(64 + side * 26, 26), (swing, 66)], 2, 14)
    draw.rounded_rectangle((32, 20, 96, 70), 12, 2)
    draw.ellipse((46, 0, 82, 21), 3)
    return np.asarray(canvas)


def _draw_vehicle(rng: np.random.Generator) -> np.ndarray:
    canvas = Image.new("L", (_CANVAS, _CANVAS))
    draw = ImageDraw.Draw(canvas)
    back, front, waist = rng.uniform(2, 35), rng.uniform(85, 120), rng.uniform(35, 60)
    draw.polygon([(back + 12, 0), (front - 16, 0), (front, waist), (back, waist)], 1)
    draw.polygon([(back + 17, 9), (front - 20, 9), (front - 9, waist), (back + 9, waist)], 2)
    draw.rounded_rectangle((0, waist, 127, 108), 12, 1)
    for left in (14, 88):
        draw.ellipse((left, 84, left + 26, 127), 3)
    return np.asarray(canvas)


def _draw_blob(rng: np.random.Generator) -> np.ndarray:
    radius = np.hypot(*(np.indices((_CANVAS, _CANVAS)) / 64 - 1))
    wobble = rng.uniform(0.03, 0.25) * make_smooth_noise(rng, radius.shape, rng.uniform(10, 50))
    return ((radius + wobble < 0.75) & (radius < 1)).astype(np.uint8)


def _draw_leaves(rng: np.random.Generator) -> np.ndarray:
    canvas = Image.new("L", (_CANVAS, _CANVAS))
    draw = ImageDraw.Draw(canvas)
    for index in range(1, int(rng.integers(4, 30))):
        centre, half = rng.uniform(20, 108, 2), rng.uniform(4, 20, 2)
        draw.line([(64, 127), tuple(centre)], index, 2)
        draw.ellipse((*(centre - half), *(centre + half)), index)
    return np.asarray(canvas)


_SHAPES = {
    "walker": _draw_walker,
    "vehicle": _draw_vehicle,
    "blob": _draw_blob,
    "leaves": _draw_leaves,
}
OBJECT_KINDS = tuple(_SHAPES)
