"""What a job knows about one frame."""

from functools import cached_property

import numpy as np

from jaxdist.analysis.detection import Detector
from jaxdist.analysis.objects import Object, find_objects
from jaxdist.analysis.tracking.tracker import TrackedObject, Tracker
from jaxdist.inference.streaming import Prediction
from jaxdist.io.images import Frame, resize_image


class FrameResult:
    """Properties are computed on first use, so a job pays only for what its writers read.

    Attributes:
        frame: its `number` and `time`.
        probability_map: from 0 to 255.
        mask: 0 or 255. Both have the input's size if any writer `needs_full_size`.
    """

    def __init__(self, prediction: Prediction, detector: Detector, tracker: Tracker) -> None:
        self.frame, self._working_image, self._detector = *prediction[:2], detector
        self._tracker = tracker
        self.probability_map = resize_image(prediction.probability_map, detector.shape)
        self.mask = detector.compute_mask(self.probability_map)
        self.foreground_fraction = round(np.count_nonzero(self.mask) / self.mask.size, 6)

    @cached_property
    def image(self) -> Frame:
        """The frame in RGB, at the input's size."""
        is_full_size = self._working_image.shape[:2] == self.frame.image.shape
        return self._working_image if is_full_size else self.frame.render_frame()

    @cached_property
    def objects(self) -> list[Object]:
        return find_objects(self.mask) if self.foreground_fraction else []

    @cached_property
    def tracks(self) -> list[TrackedObject]:
        """Reading this advances the tracker, so a writer must read it for every frame or none."""
        return self._tracker.update(self._working_image, self.mask, self.frame.time)

    def get_motion_start(self, trigger: str) -> float | None:
        """When the motion in this frame began, or None if it shows none."""
        if trigger == "presence":
            return self.frame.time if self._detector.has_large_object(self.mask) else None
        _ = self.tracks
        return self._tracker.motion_start
