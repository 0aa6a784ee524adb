"""Validate and convert the arrays that callers pass as frames."""

import math

import numpy as np
from numpy.typing import ArrayLike

from jaxdist.config.limits import MAX_FRAME_PIXELS, check_pixel_limit
from jaxdist.errors import JaxdistError
from jaxdist.io.depth import IntensityRange, convert_to_8_bit, estimate_intensity_range
from jaxdist.io.images import Frame

_MIN_PEAK_FOR_255_RANGE = 16
"""Floats that peak between 1 and this are ambiguous: their range may be 0-1 or 0-255."""
_MAX_SATURATED_FRACTION = 0.25
"""A bright object saturates; the range changes only if more of a frame than this is outside it."""
_NEW_SCENE_FRACTION = 0.9
"""A narrow range is estimated again if this much of a frame is outside it."""


class FrameConverter:
    """Converts one stream's frames to 8-bit RGB.

    Attributes:
        white: the value of full brightness that the caller gave.
        guess: without `white`, the estimate of it; or `[black, white]` if black is not 0.
    """

    def __init__(self, white: float | None = None) -> None:
        if white is not None and not 0 < white < math.inf:
            raise JaxdistError(f"white must be a positive number, not {white}")
        self.white = None if white is None else float(white)
        self.guess: float | list[float] | None = None

    def __call__(self, frame: ArrayLike) -> Frame:
        if frame is None:
            raise JaxdistError("the frame is None; has the video ended, or failed to open?")
        pixels = np.asarray(frame)
        is_valid_dtype = pixels.dtype.kind == "f" or (
            pixels.dtype.kind in "iu" and pixels.itemsize <= 4
        )
        is_valid_shape = (
            pixels.ndim >= 2 and pixels.size and pixels.shape[2:] in ((), (1,), (3,), (4,))
        )
        if not (is_valid_dtype and is_valid_shape):
            raise JaxdistError(
                "a frame must hold floats or integers of up to 32 bits, shaped (height, width) or "
                f"(height, width, 1, 3 or 4), not {pixels.dtype} {pixels.shape}"
            )
        check_pixel_limit("the frame", pixels.shape, MAX_FRAME_PIXELS)
        pixels = np.atleast_3d(pixels)[..., :3]
        if pixels.dtype != np.uint8 or self.white:
            pixels = self._scale_pixels(pixels)
        return pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels

    def _scale_pixels(self, pixels: np.ndarray) -> np.ndarray:
        low, peak = float(pixels.min()), float(pixels.max())
        if not math.isfinite(low + peak):
            raise JaxdistError("the frame holds values that are not finite")
        estimate = (
            self._estimate_float_white if pixels.dtype.kind == "f" else self._estimate_integer_range
        )
        white = self.white or estimate(pixels, low, peak)
        if isinstance(white, list):
            return convert_to_8_bit(pixels, IntensityRange(*white))
        return np.clip(pixels * np.float32(255 / white) + np.float32(0.5), 0, 255).astype(np.uint8)

    def _estimate_integer_range(
        self, pixels: np.ndarray, low: float, peak: float
    ) -> float | list[float]:
        if self.guess:
            black, white = self.guess if isinstance(self.guess, list) else (0, self.guess)
            is_inside = black <= low and peak <= white
            saturated = 0 if is_inside else np.mean((pixels < black) | (pixels > white))
            if saturated <= _MAX_SATURATED_FRACTION:
                return self.guess
            if isinstance(self.guess, list) and saturated < _NEW_SCENE_FRACTION:
                # Follow drift at the same width: widening for a hot object would lose contrast.
                drift = round(float(np.median(pixels)) - (black + white) / 2)
                if abs(drift) > (white - black) / 4:
                    self.guess = [black + drift, white + drift]
                return self.guess
        black, white = estimate_intensity_range([pixels])
        guess = [black, white] if black else white - 1
        if low < peak:  # A blank frame, as behind a closed shutter, says nothing about the range.
            self.guess = guess
        return guess

    def _estimate_float_white(self, _: np.ndarray, low: float, peak: float) -> float | list[float]:
        if isinstance(self.guess, list):
            return self.guess
        white = self.guess or (1 if peak < _MIN_PEAK_FOR_255_RANGE else 255)
        if low < -0.1 * white or peak > 1.1 * white:
            raise JaxdistError(
                f"the range of these floats is ambiguous: this frame spans {low:g} to {peak:g}; "
                "give frames that start at 0, and pass the value of full brightness as white="
            )
        self.guess = white if peak > 0 else self.guess
        return white
