"""Segment vessels or cracks in an image of any size."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool
from PIL import Image
from scipy import ndimage

from jaxdist.analysis.fundus import compute_working_scale, find_field_of_view
from jaxdist.inference.tiling import predict_tiled
from jaxdist.io.images import Frame, Mask, resize_image
from jaxdist.models.images.base import StillModel

_COARSE_FACTOR, _MIN_COARSE_PASS_PIXELS = 6, 1500
_MIN_LENGTH_PIXELS = 36
"""Half the shortest crack in the tuning images."""
_WIDE_CRACK_PIXELS = 11
"""In the coarse pass, a crack of this width is too wide to be detected at full size."""


class ImageSegmentation(NamedTuple):
    probability: Mask
    """From 0 to 255."""
    field: Bool[np.ndarray, "height width"] | None = None

    @property
    def mask(self) -> Bool[np.ndarray, "height width"]:
        return self.probability > 127


def segment_image(model: StillModel, image: Frame) -> ImageSegmentation:
    segment = _segment_vessels if model.config.task == "vessels" else _segment_cracks
    return segment(model, image)


def _segment_vessels(model: StillModel, image: Frame) -> ImageSegmentation:
    """The field of view is cropped, and resized to the scale that the model was trained at."""
    field = find_field_of_view(image)
    inside, scale = field.get_mask(image.shape), compute_working_scale(field, image.shape)
    rows, columns = (
        _get_span(np.flatnonzero(inside.any(axis=axis)), round(8 / scale)) for axis in (1, 0)
    )
    crop = image[rows, columns]
    shape = tuple(max(round(side * scale), 1) for side in crop.shape[:2])
    predicted = predict_tiled(model, resize_image(crop, shape, Image.Resampling.BICUBIC), scale)
    probability = np.zeros(inside.shape, np.uint8)
    probability[rows, columns] = resize_image(predicted, crop.shape, Image.Resampling.BICUBIC)
    return ImageSegmentation(probability * inside, inside)


def _get_span(indices: np.ndarray, margin: int) -> slice:
    return slice(max(indices[0] - margin, 0), indices[-1] + 1 + margin)


def _segment_cracks(model: StillModel, image: Frame) -> ImageSegmentation:
    """A full-size pass finds thin cracks. A downscaled pass adds those that are too wide for it."""
    probability = predict_tiled(model, image)
    if min(probability.shape) >= _MIN_COARSE_PASS_PIXELS:
        small = resize_image(image, tuple(side // _COARSE_FACTOR for side in probability.shape))
        wide = ndimage.grey_opening(predict_tiled(model, small), _WIDE_CRACK_PIXELS)
        np.maximum(probability, resize_image(wide, probability.shape), out=probability)
    _remove_short_components(probability)
    return ImageSegmentation(probability)


def _remove_short_components(probability: Mask) -> None:
    """Pits and grains are as dark as cracks, but short."""
    components, _ = ndimage.label(probability > 127, np.ones((3, 3)))
    for number, box in enumerate(ndimage.find_objects(components), start=1):
        if math.hypot(*components[box].shape) < _MIN_LENGTH_PIXELS:
            probability[box][components[box] == number] = 127
