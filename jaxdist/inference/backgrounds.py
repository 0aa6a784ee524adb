"""Backgrounds for a clip on disk, in bounded memory."""

import math
from collections.abc import Iterator
from functools import cached_property

import jax
import numpy as np
from jaxtyping import UInt8
from scipy import ndimage
from skimage.filters import threshold_otsu

from jaxdist.config.models import BACKGROUND_SAMPLE_COUNT
from jaxdist.inference.compilation import bind_model
from jaxdist.io.images import Frame, Mask, get_channel_max, resize_image
from jaxdist.models.code_tracking import jit_model_method
from jaxdist.models.default.background import compute_cellwise_median
from jaxdist.models.glbm import Glbm
from jaxdist.models.ops.refinement import REFINEMENTS
from jaxdist.sampling import get_uniform_indices
from jaxdist.video.frames import Gap, Recording, require_no_gaps
from jaxdist.video.recordings import prefetch_frames, read_samples

_MAX_SAMPLE_BYTES = 400 * 2**20
_MIN_SAMPLE_COUNT = 15
_MIN_THRESHOLD_LEVELS = 20
_MATCH_TOLERANCE_LEVELS = 12
_RATIO_OFFSET = 8
"""Added to both sides of a ratio of grey levels, to stabilise it in dark regions."""


def read_background_samples(
    clip: Recording,
) -> tuple[UInt8[np.ndarray, "time height width 3"], list[Gap]]:
    """Full-size frames from all over the clip, 200 or as many as fit in 400 MiB; and its gaps."""
    shape, gaps = (*clip.read_first_frame().image.shape, 3), list(clip.container_gaps)
    count = min(
        BACKGROUND_SAMPLE_COUNT, max(_MAX_SAMPLE_BYTES // math.prod(shape), _MIN_SAMPLE_COUNT)
    )
    samples, filled = np.empty((count, *shape), np.uint8), 0
    for item in read_samples(clip, count, shape=shape[:2]):
        if isinstance(item, Gap):
            gaps.append(item)
        else:
            samples[filled], filled = item.render_frame(), filled + 1
    if not filled:
        require_no_gaps(clip.path, gaps)
    return samples[:filled], gaps


class GlbmBackgroundEstimator:
    """A fitted G-LBM's backgrounds for one clip, at the clip's own size.

    The network runs at low resolution. A full-size reference image supplies the detail: the median
    of the samples that best match the network's output. Each background is that reference, times
    the smooth gain that makes it match the output.
    """

    def __init__(self, model: Glbm, clip: Recording) -> None:
        self._clip, self._size = clip, model.config.size
        self._decode = bind_model(_decode_frame, model)
        self._samples, self.gaps = read_background_samples(clip)
        small = np.stack([resize_image(frame, self._size) for frame in self._samples])
        self._decoded_median = np.median([self._decode(frame) for frame in small], axis=0)
        errors = ndimage.uniform_filter(
            np.abs(small - self._decoded_median).max(axis=-1), (1, 3, 3)
        )
        is_match = errors <= errors.min(axis=0) + _MATCH_TOLERANCE_LEVELS
        self._reference = np.asarray(compute_cellwise_median(self._samples, is_match))
        self._small_reference = _smooth(resize_image(self._reference, self._size))

    def estimate_single(self) -> Frame:
        """The median of the frames' backgrounds."""
        return self._apply_lighting(self._decoded_median)

    def estimate_per_frame(self) -> Iterator[tuple[int, Frame, Frame]]:
        """Each frame's number, the frame, and its background."""
        frames = prefetch_frames(self._clip, "Decoding")
        return ((number, frame, self._estimate(frame)) for number, frame in frames)

    def subtract(self, frame: Frame, refinement: str | None = None) -> Mask:
        """Foreground is what differs from its background by more than Otsu's threshold."""
        mask = _compute_distance(frame, self._estimate(frame)) > self._threshold
        refine = REFINEMENTS.get(refinement or "none")
        return np.asarray(refine(frame, mask) if refine else mask) * np.uint8(255)

    @cached_property
    def _threshold(self) -> float:
        samples = self._samples[get_uniform_indices(len(self._samples), 24)]
        distances = np.stack([_compute_distance(frame, self._estimate(frame)) for frame in samples])
        return max(threshold_otsu(distances.ravel()), _MIN_THRESHOLD_LEVELS)

    def _estimate(self, frame: Frame) -> Frame:
        return self._apply_lighting(self._decode(resize_image(frame, self._size)))

    def _apply_lighting(self, decoded: np.ndarray) -> Frame:
        gains = np.moveaxis(_smooth(decoded) / self._small_reference, -1, 0)
        gain = np.stack([resize_image(x, self._reference.shape[:2]) for x in gains], axis=-1)
        image = (self._reference + np.float32(_RATIO_OFFSET)) * gain - _RATIO_OFFSET
        return np.clip(image + 0.5, 0, 255).astype(np.uint8)


@jit_model_method
def _decode_frame(model: Glbm, frame: jax.Array) -> jax.Array:
    return 255 * model(frame[None] / 255)[0]


def _smooth(small: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(np.asarray(small, np.float32), (1.5, 1.5, 0)) + _RATIO_OFFSET


def _compute_distance(frame: Frame, background: Frame) -> Mask:
    return get_channel_max(np.maximum(frame, background) - np.minimum(frame, background))
