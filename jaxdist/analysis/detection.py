"""Threshold a probability map into the mask that the options describe."""

import math

import numpy as np
from PIL import Image

from jaxdist.analysis.objects import get_largest_area, remove_small_objects
from jaxdist.analysis.regions import build_region_mask
from jaxdist.config.jobs import DetectionConfig
from jaxdist.io.images import Mask, resize_image

_THRESHOLD_LOGIT_RANGE = 11
"""How far the threshold's logit moves between sensitivities 0 and 1."""
_MIN_OBJECT_FRACTION = 0.0005
"""Without a `min_size`, an object must fill this fraction of the frame to count for an event."""


class Detector:
    """For frames of `frame_shape`. Probability maps and masks have `shape`, if it is given."""

    def __init__(
        self,
        config: DetectionConfig,
        frame_shape: tuple[int, ...],
        shape: tuple[int, ...] | None = None,
    ) -> None:
        self.region_mask = build_region_mask(config.watch, config.ignore, frame_shape)
        self.shape = shape or frame_shape
        logit = _THRESHOLD_LOGIT_RANGE * (config.sensitivity - 0.5)
        self._threshold = int(255 / (1 + math.exp(logit)))
        self.min_size = (config.min_size or 0) * math.prod(self.shape) / math.prod(frame_shape)
        self._resized_region = None
        if self.region_mask is not None:
            region = self.region_mask * np.uint8(255)
            self._resized_region = resize_image(region, self.shape, Image.Resampling.NEAREST)

    def compute_mask(self, probability_map: Mask) -> Mask:
        mask = np.greater(probability_map, self._threshold).view(np.uint8)
        np.negative(mask, out=mask)  # 1 becomes 255.
        if self._resized_region is not None:
            mask &= self._resized_region
        if self.min_size > 1:
            remove_small_objects(mask, self.min_size)
        return mask

    def has_large_object(self, mask: Mask) -> bool:
        if self.min_size:
            return bool(mask.any())
        min_area = _MIN_OBJECT_FRACTION * mask.size
        return int(np.count_nonzero(mask)) >= min_area and get_largest_area(mask) >= min_area
