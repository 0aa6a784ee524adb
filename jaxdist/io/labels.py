"""Masks as annotation tools save them."""

from pathlib import Path

import numpy as np

from jaxdist.errors import JaxdistError
from jaxdist.io.images import Mask, decode_image, get_channel_max

BACKGROUND, SHADOW, OUTSIDE_ROI, UNKNOWN, FOREGROUND = 0, 50, 85, 170, 255
"""CDnet's label values."""

_CDNET_VALUES = np.array([BACKGROUND, SHADOW, OUTSIDE_ROI, UNKNOWN, FOREGROUND], np.uint8)
_NEAREST_CDNET_VALUE = _CDNET_VALUES[np.abs(np.arange(256)[:, None] - _CDNET_VALUES).argmin(axis=1)]
_MAX_CLASS_COUNT = 32
_MAX_BLACK_LEVEL = 16
_MIN_WHITE_LEVEL, _MIN_WHITE_LEVEL_16_BIT = 250, 60001
_VOC_VOID_COLOUR = (224, 224, 192)


def read_label(path: Path) -> Mask:
    """Convert 0/255, 0/1, class indices, a palette, colours or a layer to CDnet's values."""
    pixels, palette_indices, _ = decode_image(path)
    if pixels.ndim == 2:
        return _convert_grey_label(path, pixels)
    if pixels.dtype == np.uint16 and pixels.max() > 255:
        pixels = pixels >> 8
    colours, alpha = pixels[..., :3].astype(np.uint8, copy=False), pixels[..., 3:]
    # In an alpha layer, opaque black is foreground if no other colour is.
    if alpha.size and not (opaque := alpha[..., 0] > alpha.max() // 2).all():
        colours = colours * opaque[..., None]
        if not colours.any():
            return _encode_label(opaque)
    level = get_channel_max(colours)
    if all(np.array_equal(colours[..., channel], level) for channel in range(3)):
        return _convert_grey_label(path, level)
    if level.min() > 0 and palette_indices is not None:
        return _encode_label(palette_indices > 0)
    if level.min() > _MAX_BLACK_LEVEL and (colours != colours[0, 0]).any():
        raise JaxdistError(f"{path}: has no black, so its background is unclear; paint that black")
    if len(np.unique(level)) > _MAX_CLASS_COUNT:
        return _threshold_soft_label(path, level, level.max() / 4)
    return np.where(
        (colours == _VOC_VOID_COLOUR).all(axis=-1), np.uint8(UNKNOWN), _encode_label(level > 0)
    )


def _convert_grey_label(path: Path, levels: np.ndarray) -> Mask:
    if levels.dtype != np.uint8:
        return _encode_label(
            levels > (levels.max() / 2 if levels.max() >= _MIN_WHITE_LEVEL_16_BIT else 0)
        )
    if np.count_nonzero(levels) == np.count_nonzero(levels == FOREGROUND):
        return levels
    counts = np.bincount(levels.ravel(), minlength=256)
    if 2 * counts[_CDNET_VALUES[1:-1]].sum() >= counts[1:-1].sum():
        return _NEAREST_CDNET_VALUE[levels]
    if levels.max() < _MIN_WHITE_LEVEL and np.count_nonzero(counts) <= _MAX_CLASS_COUNT:
        return _encode_label(levels > 0)
    return _threshold_soft_label(path, levels, 127)


def _threshold_soft_label(path: Path, levels: Mask, threshold: float) -> Mask:
    """Threshold an antialiased or JPEG mask. Refuse one with over 30% of mid-range levels."""
    if np.mean(np.abs(levels - float(threshold)) < 0.7 * threshold) > 0.3:
        raise JaxdistError(f"{path}: looks like a photograph, not a mask of white on black")
    return _encode_label(levels > threshold)


def _encode_label(foreground: np.ndarray) -> Mask:
    return foreground * np.uint8(FOREGROUND)
