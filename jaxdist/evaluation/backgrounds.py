"""SBMnet's six measures of a background image."""

import math

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from jaxdist.io.images import Frame

Plane = Float[np.ndarray, "height width"]

_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])
_ERROR_THRESHOLD_LEVELS = 20
_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)


def compute_background_metrics(image: Frame, truth: Frame) -> dict[str, float]:
    """All but CQM are on grey levels. `peps` and `pceps` are fractions, from 0 to 1."""
    grey, true_grey = np.rint(image @ _LUMA_WEIGHTS), np.rint(truth @ _LUMA_WEIGHTS)
    errors = np.abs(grey - true_grey)
    is_error = errors > _ERROR_THRESHOLD_LEVELS
    y, u, v = map(_compute_psnr, _convert_to_yuv(image), _convert_to_yuv(truth))
    return {
        "age": float(errors.mean()),
        "peps": float(is_error.mean()),
        "pceps": float(ndimage.binary_erosion(is_error).mean()),
        "ms_ssim": compute_ms_ssim(grey, true_grey),
        "psnr": _compute_psnr(grey, true_grey),
        "cqm": 0.9449 * y + 0.0551 * (u + v) / 2,
    }


def compute_ms_ssim(first: Plane, second: Plane) -> float:
    """Wang, Simoncelli and Bovik's five-scale similarity. NaN for an image under 16 pixels."""
    window = min(11, min(first.shape) // 16)
    if window == 0:
        return math.nan
    score = 1.0
    for scale, weight in enumerate(_SCALE_WEIGHTS, start=1):
        luminance, structure = compute_ssim_maps(first, second, window)
        term = structure * luminance if scale == len(_SCALE_WEIGHTS) else structure
        score *= max(float(term.mean()), 0) ** weight
        first, second = (ndimage.uniform_filter(x, 2, origin=-1)[::2, ::2] for x in (first, second))
    return score


def compute_ssim_maps(first: Plane, second: Plane, window: int) -> tuple[np.ndarray, np.ndarray]:
    """SSIM's luminance term and its contrast and structure term, wherever the window fits."""
    taps = np.exp(-((np.arange(window) - (window - 1) / 2) ** 2) / (2 * 1.5**2))

    def blur(x: np.ndarray) -> np.ndarray:
        for axis in (0, 1):
            x = np.lib.stride_tricks.sliding_window_view(x, window, axis) @ (taps / taps.sum())
        return x

    a, b = blur(first), blur(second)
    variances, covariance = blur(first**2 + second**2) - a**2 - b**2, blur(first * second) - a * b
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    return (2 * a * b + c1) / (a**2 + b**2 + c1), (2 * covariance + c2) / (variances + c2)


def _convert_to_yuv(image: Frame) -> tuple[np.ndarray, ...]:
    red, green, blue = np.moveaxis(image.astype(float), -1, 0)
    return (red + 2 * green + blue) // 4, red - green, blue - green


def _compute_psnr(first: np.ndarray, second: np.ndarray) -> float:
    error = float(np.mean((first - second) ** 2))
    return 10 * math.log10(255**2 / error) if error else math.inf
