"""Whether a region's edges have changed. An object moves them; light only scales their sides."""

import math
from collections.abc import Mapping

import numpy as np
from jaxtyping import Float, UInt8

_THUMBNAIL_PIXEL_COUNT = 30_000
_INTERVAL_SECONDS, _THUMBNAIL_COUNT = 0.24, 12
_DARK_OFFSET_LEVELS = 48
_MIN_EDGE_LEVELS, _NOISE_FACTOR = 7, 2
_MIN_RELATIVE_CHANGE = 0.6
_CLIPPED_LEVEL, _MIN_CLIPPED_EDGE_LEVELS = 245, 50
"""Bright light clips weak edges away, so only strong ones count there."""
_MIN_CHANGED_FRACTION = 0.2
_MIN_CHANGED_SIZES = 0.5


class FrameHistory:
    """Thumbnails of the last few seconds, oldest first."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._thumbnails: list[np.ndarray] = []

    def add_frame(self, frame: UInt8[np.ndarray, "height width channels"], time: float) -> None:
        if not self._times or time - self._times[-1] >= _INTERVAL_SECONDS:
            self._times = [*self._times[1 - _THUMBNAIL_COUNT :], time]
            self._thumbnails = [*self._thumbnails[1 - _THUMBNAIL_COUNT :], _subsample(frame).copy()]

    def has_changed(
        self,
        frame: UInt8[np.ndarray, "height width channels"],
        box: Float[np.ndarray, " 4"],
        area: float,
        time: float,
    ) -> bool:
        """Compare with the frame at `time`. `box` and the object's `area` are frame fractions."""
        if not self._times:
            return False
        earlier = self._thumbnails[max(int(np.searchsorted(self._times, time, "right")) - 1, 0)]
        height, width = earlier.shape[:2]
        left, top, right, bottom = (box * (width, height, width, height)).astype(int).tolist()
        window = (
            slice(max(top - 2, 0), max(bottom + 3, 0)),
            slice(max(left - 2, 0), max(right + 3, 0)),
        )
        changed_count, edge_count = _count_edges(
            np.stack([earlier[window], _subsample(frame)[window]])
        )
        min_count = _MIN_CHANGED_SIZES * math.sqrt(area * height * width)
        return changed_count > max(min_count, _MIN_CHANGED_FRACTION * edge_count)

    def export_state(self) -> dict[str, np.ndarray]:
        return {
            "thumbnail_times": np.array(self._times),
            "thumbnails": np.array(self._thumbnails, np.uint8),
        }

    def import_state(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._times = arrays["thumbnail_times"].tolist()
        self._thumbnails = list(np.array(arrays["thumbnails"]))


def _subsample(frame: np.ndarray) -> np.ndarray:
    step = math.ceil(math.sqrt(frame.shape[0] * frame.shape[1] / _THUMBNAIL_PIXEL_COUNT))
    return frame[::step, ::step]


def _count_edges(images: UInt8[np.ndarray, "2 height width channels"]) -> tuple[int, int]:
    """The pixels whose contrast differs between the images, and those with contrast in either.

    Contrast is a second difference over the local brightness, so a smooth gain leaves it alone.
    """
    if min(images.shape[1:3]) < 3:
        return 0, 0
    planes = images.transpose(0, 3, 1, 2).astype(np.float32, order="C")
    centres = 2 * planes[..., 1:-1, 1:-1]
    above_below = planes[..., :-2, 1:-1] + planes[..., 2:, 1:-1]
    neighbours = np.array([above_below, planes[..., 1:-1, :-2] + planes[..., 1:-1, 2:]])
    sums = neighbours + centres + _DARK_OFFSET_LEVELS
    # In the levels of the darker image, so that its noise is not amplified.
    contrasts = (centres - neighbours) / sums * sums.min(axis=1, keepdims=True)
    before, after = contrasts.swapaxes(0, 1).reshape(2, 2 * planes.shape[1], -1)
    changes = np.abs(after - before).max(axis=0)
    strengths = np.maximum(np.abs(before), np.abs(after)).max(axis=0)
    quartile = np.partition(changes, len(changes) // 4)[len(changes) // 4]
    threshold = _MIN_EDGE_LEVELS + _NOISE_FACTOR * min(float(quartile), _MIN_EDGE_LEVELS)
    is_changed = changes > np.maximum(threshold, _MIN_RELATIVE_CHANGE * strengths)
    is_clipped = (centres >= 2 * _CLIPPED_LEVEL).any(axis=(0, 1)).ravel()
    is_changed &= ~is_clipped | (changes > _MIN_CLIPPED_EDGE_LEVELS)
    return int(np.count_nonzero(is_changed)), int(np.count_nonzero(strengths > threshold))
