"""Draw masks, heat maps, tracks and shapes over frames."""

import colorsys
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw, ImageFont

from jaxdist.analysis.tracking.tracker import TrackedObject
from jaxdist.io.images import Frame, Mask, resize_image

PINK, CYAN, YELLOW = (255, 40, 90), (0, 235, 255), (255, 230, 0)
_GOLDEN_RATIO = 0.618034
_HEAT_COLOURS = np.array([(90, 0, 140), PINK, (255, 160, 0), (255, 255, 200)])


def draw_overlay(frame: Frame, mask: Mask, colour: tuple[int, int, int] = PINK) -> Frame:
    """Tint the foreground, and outline it."""
    foreground, tint = mask > 0, np.array(colour, np.uint8)
    padded = np.pad(foreground, 1)
    dilated = padded[:-2, 1:-1] | padded[2:, 1:-1] | padded[1:-1, :-2] | padded[1:-1, 2:]
    pixels, indices = frame.copy().reshape(-1, 3), np.flatnonzero(foreground)
    pixels[indices] = pixels[indices] // 3 * 2 + tint // 3
    pixels[np.flatnonzero(dilated & ~foreground)] = tint
    return pixels.reshape(frame.shape)


def draw_heatmap(frame: Frame, heat: Float[np.ndarray, "rows columns"]) -> Frame:
    """The frame in grey, blended with a colour map of `heat`."""
    intensity = np.sqrt(resize_image(np.asarray(heat / (heat.max() or 1), np.float32), frame.shape))
    stops = np.linspace(0, 1, len(_HEAT_COLOURS))
    colours = np.stack([np.interp(intensity, stops, channel) for channel in _HEAT_COLOURS.T], -1)
    alpha, grey = np.minimum(3 * intensity, 0.85)[..., None], frame.mean(axis=-1, keepdims=True)
    return (0.7 * grey * (1 - alpha) + colours * alpha).astype(np.uint8)


class Canvas:
    """Draws on a copy of a frame. Coordinates are multiplied by `scale`."""

    def __init__(self, frame: Frame, scale: float = 1) -> None:
        self.image, self._scale = Image.fromarray(frame), scale
        self._draw = ImageDraw.Draw(self.image)
        self._line_width = max(round(min(frame.shape[:2]) / 300), 1)
        self._font_size = max(min(frame.shape[:2]) // 32, 10)

    def draw_path(self, track: int, points: Any) -> None:
        self._draw_line(points, _get_track_colour(track))

    def draw_box(self, found: TrackedObject) -> None:
        colour = _get_track_colour(found.track)
        corners = found.x, found.y, found.x + found.width - 1, found.y + found.height - 1
        self._draw.rectangle(
            [self._scale * x for x in corners], outline=colour, width=self._line_width
        )
        self._draw_label((found.x, found.y), str(found.track), colour)

    def draw_shape(self, points: Sequence[tuple[float, float]], label: str) -> None:
        self._draw_line([*points, points[0]], YELLOW)
        self._draw_label(points[0], label, YELLOW)

    def _draw_line(self, points: Any, colour: tuple[int, ...]) -> None:
        self._draw.line((self._scale * np.ravel(points)).tolist(), colour, self._line_width)

    def _draw_label(self, point: tuple[float, float], text: str, colour: tuple[int, ...]) -> None:
        label = _render_label(text, self._font_size, colour)
        corner = np.multiply(point, self._scale) - (0, label.height)
        x, y = np.clip(corner, 0, np.maximum(np.subtract(self.image.size, label.size), 0))
        self.image.paste(label, (int(x), int(y)))


def _get_track_colour(track: int) -> tuple[int, ...]:
    return tuple(round(255 * x) for x in colorsys.hsv_to_rgb(track * _GOLDEN_RATIO % 1, 0.65, 1))


@lru_cache(256)
def _render_label(text: str, font_size: int, colour: tuple[int, ...]) -> Image.Image:
    font, text = _load_font(font_size), " ".join(text.split())
    label = Image.new("RGB", (int(font.getlength(text)) + 4, font_size + 3), colour)
    ImageDraw.Draw(label).text((2, 0), text, "black", font)
    return label


_load_font = cache(ImageFont.load_default)
