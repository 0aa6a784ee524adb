"""The linear mapping from deep samples (16 or 32 bits, signed, floating point) to 8 bits.

Files rarely say how much of their sample type they use. Ordinary cameras fill a *nominal* range,
such as 12 bits. Thermal cameras and microscopes use a narrow range on a high floor, which has to
be stretched.
"""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8

_BLOCK_VALUE_COUNT = 2**16
"""The number of values that are measured in each sample, and converted at a time."""
_OUTLIER_PERCENT = 2
_MIN_NOMINAL_FRACTION = 0.2
"""Data on a high floor is stretched if it spans less than this fraction of its nominal range."""
_HEADROOM_FACTOR = 1.5
"""A stretched range is this much wider than the data, for objects that no sample shows."""
_MAX_NOISE_LEVELS = 6
"""Stretching does not amplify the noise past this standard deviation, in 8-bit levels."""
_MIN_DISTINCT_VALUE_COUNT = 16
"""Fewer values than this may be evenly spaced by chance."""


class IntensityRange(NamedTuple):
    """The interval of sample values that is divided into 256 equal levels."""

    black: float
    white: float


class _SampleStatistics(NamedTuple):
    low: float
    high: float
    """`low` and `high` exclude hot and dead pixels."""
    peak: float
    rows: np.ndarray
    """Evenly spaced rows of the sample."""


def convert_to_8_bit(
    pixels: np.ndarray, intensity_range: IntensityRange
) -> UInt8[np.ndarray, "height width 3"]:
    """Convert grey or RGB `pixels` to RGB. Values saturate, NaN is black, and uint8 is unscaled."""
    levels = pixels
    if pixels.dtype != np.uint8:
        black, white = intensity_range
        levels = np.empty(pixels.shape, np.uint8)
        row_count = math.ceil(_BLOCK_VALUE_COUNT / pixels[0].size)
        dtype = np.float32 if pixels.itemsize <= 2 else np.float64
        for start in range(0, len(pixels), row_count):
            block = np.subtract(pixels[start : start + row_count], black, dtype=dtype)
            block *= 256 / (white - black)
            if pixels.dtype.kind == "f":
                block[np.isnan(block)] = 0
            levels[start : start + row_count] = block.clip(0, 255, out=block)
    return levels if levels.ndim == 3 else np.stack([levels] * 3, axis=-1)


def estimate_intensity_range(samples: Iterable[np.ndarray]) -> IntensityRange:
    """Choose one range for a recording from some of its grey or RGB frames, read one at a time.

    >>> ramp = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    >>> estimate_intensity_range([ramp])
    IntensityRange(black=0, white=4096)
    >>> black, white = estimate_intensity_range([7000 + ramp // 20])
    >>> black < 7000 and white - black == 256
    True
    """
    statistics = [item for item in map(_measure_sample, samples) if item is not None]
    if not statistics:
        return IntensityRange(0, 256)
    lows, highs, peaks, rows = zip(*statistics, strict=True)
    low, high = float(np.median(lows)), float(np.median(highs))
    step = _estimate_quantisation_step(np.concatenate(rows, axis=None), min(lows), max(highs))
    min_width = 256 * max(step, _estimate_noise(rows) / _MAX_NOISE_LEVELS)
    # An object that few samples show widens the range only so far; beyond that it saturates.
    margin = max(high - low, min_width) or math.inf
    low, high = max(min(lows), low - margin), min(max(highs), high + margin)
    span = high - low

    peak = min(max(peaks), max(*highs, 255 * step))
    is_signed = low < -0.1 * abs(high)
    if is_signed:
        half_width = _get_nominal_white(2 * max(-low - 1, peak)) // 2
        nominal = IntensityRange(-half_width, half_width)
    else:
        nominal = IntensityRange(0, 1 if not step and peak <= 1 else _get_nominal_white(peak))
    nominal_width = nominal.white - nominal.black

    fits_8_bits = span < 256 * step
    width = min_width if fits_8_bits else max(_HEADROOM_FACTOR * span, min_width)
    has_low_floor = step and not is_signed and low <= span / 2
    is_wide = not (fits_8_bits or is_signed) and span >= _MIN_NOMINAL_FRACTION * nominal_width
    if not span or has_low_floor or is_wide or width >= nominal_width:
        return nominal
    black = (low + high + step - width) / 2
    black = math.floor(black) if step else black
    return IntensityRange(black, black + width)


def _get_nominal_white(peak: float) -> int:
    """Return 2 to the power of the smallest of 8, 10, 12, ... bits that hold `peak`."""
    return 4 ** max(4, math.ceil(int(max(peak, 0)).bit_length() / 2))


def _measure_sample(pixels: np.ndarray) -> _SampleStatistics | None:
    """Return None if no value is finite."""
    if pixels.dtype.kind == "f" and not (is_finite := np.isfinite(pixels)).all():
        if not is_finite.any():
            return None
        pixels = np.where(is_finite, pixels, np.median(pixels[is_finite]))
    rows = pixels[:: math.ceil(pixels.size / _BLOCK_VALUE_COUNT)].astype(float)
    low, high = np.percentile(rows, [_OUTLIER_PERCENT, 100 - _OUTLIER_PERCENT], method="nearest")
    if min(pixels.shape[:2]) >= 3:  # A small object counts, but a defective pixel or row does not.
        low = min(low, _reduce_3x3(np.maximum, pixels).min())
        high = max(high, _reduce_3x3(np.minimum, pixels).max())
    return _SampleStatistics(float(low), float(high), float(pixels.max()), rows)


def _reduce_3x3(function: np.ufunc, pixels: np.ndarray) -> np.ndarray:
    pixels = function(function(pixels[:-2], pixels[1:-1]), pixels[2:])
    return function(function(pixels[:, :-2], pixels[:, 1:-1]), pixels[:, 2:])


def _estimate_quantisation_step(values: np.ndarray, low: float, high: float) -> int:
    """Return the spacing of the values, such as 16 for 12 left-aligned bits; 0 for non-integers."""
    distinct = np.unique(values[(low <= values) & (values <= high)])
    if (distinct % 1).any() or np.abs(distinct).max() > 2**53:
        return 0
    if len(distinct) < _MIN_DISTINCT_VALUE_COUNT:
        return 1 if (distinct % 257).any() else 257  # 257 converts 8 bits to 16.
    return int(np.gcd.reduce(np.diff(distinct).astype(np.int64)))


def _estimate_noise(samples: Iterable[np.ndarray]) -> float:
    """Return the noise's standard deviation, or 0 for a single sample.

    The difference in time removes texture, and the difference in space removes drift.
    """
    deviations = [
        np.median(np.abs(np.diff(second - first, axis=1)))
        for first, second in pairwise(samples)
        if first.shape == second.shape and first.shape[1] > 1
    ]
    # Each term sums four pixels' noise, and a normal variable's median magnitude is 0.6745.
    return float(np.median(deviations)) / (2 * 0.6745) if deviations else 0
