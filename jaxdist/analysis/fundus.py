"""Find the circular field of view in a fundus photograph, and the scale that it implies."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool
from scipy import ndimage

from jaxdist.config.models import FUNDUS_DIAMETER_PIXELS

_THUMBNAIL_PIXELS = 700
_MAX_BLACK_LEVEL, _MIN_WHITE_LEVEL = 45, 235
_MIN_CONTRAST_LEVELS, _MIN_CONTRAST_FRACTION = 10, 0.08
_MIN_AREA_FRACTION = 0.05


class FieldOfView(NamedTuple):
    inside: Bool[np.ndarray, "_ _"]
    """Subsampled by `step`."""
    step: int
    diameter: float | None
    """In pixels. None if no surround is visible, as in a crop."""

    def get_mask(self, shape: tuple[int, ...]) -> Bool[np.ndarray, "height width"]:
        upscaled = self.inside.repeat(self.step, axis=0).repeat(self.step, axis=1)
        return upscaled[: shape[0], : shape[1]]


def find_field_of_view(image: np.ndarray) -> FieldOfView:
    """The largest region that differs from a black or white surround, concavities filled."""
    step = max(1, round(max(image.shape[:2]) / _THUMBNAIL_PIXELS))
    rows, columns = (
        np.minimum(np.arange(0, side, step) + step // 2, side - 1) for side in image.shape[:2]
    )
    thumbnail = image[np.ix_(rows, columns)]
    full_field = FieldOfView(np.ones(thumbnail.shape[:2], bool), step, None)
    edge = np.r_[: max(min(thumbnail.shape[:2]) // 25, 1)]
    corners = thumbnail[np.ix_(np.r_[edge, -1 - edge], np.r_[edge, -1 - edge])]
    surround = np.median(corners, axis=(0, 1))
    if surround.max() > _MAX_BLACK_LEVEL and surround.min() < _MIN_WHITE_LEVEL:
        return full_field
    planes = np.moveaxis(thumbnail, -1, 0)
    contrast = np.abs(planes - surround.astype(np.float32)[:, None, None]).max(axis=0)
    threshold = _MIN_CONTRAST_FRACTION * np.quantile(contrast[::4, ::4], 0.9)
    labels, _ = ndimage.label(
        ndimage.uniform_filter(contrast, 3) > max(threshold, _MIN_CONTRAST_LEVELS)
    )
    areas = np.bincount(labels.ravel(), minlength=2)[1:]
    if areas.max() < _MIN_AREA_FRACTION * labels.size:
        return full_field
    inside = labels == areas.argmax() + 1
    for lines in (inside, inside.T):
        forward, backward = (np.logical_or.accumulate(x, axis=1) for x in (lines, lines[:, ::-1]))
        lines[:] = forward & backward[:, ::-1]
    # The box filter dilated the region by one pixel.
    inside = ndimage.binary_erosion(inside, border_value=1)
    # Many cameras crop the top and bottom, so use the longer extent.
    return FieldOfView(inside, step, float(step * max(inside.any(axis=k).sum() for k in (0, 1))))


def compute_working_scale(field: FieldOfView, shape: tuple[int, ...]) -> float:
    """The resize factor to the models' scale; 1 if within 10%, since resampling blurs."""
    diameter = field.diameter or max(0.96 * min(shape[:2]), FUNDUS_DIAMETER_PIXELS)
    scale = FUNDUS_DIAMETER_PIXELS / diameter
    return 1.0 if 0.9 < scale < 1.1 else min(scale, 4.0)
