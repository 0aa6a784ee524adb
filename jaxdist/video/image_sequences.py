"""Recordings that are stored as still images."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

from jaxdist.config.limits import MAX_FRAME_PIXELS
from jaxdist.config.models import DEFAULT_FPS
from jaxdist.errors import JaxdistError
from jaxdist.io.depth import IntensityRange, convert_to_8_bit, estimate_intensity_range
from jaxdist.io.directories import list_images
from jaxdist.io.images import Frame, decode_image, drop_alpha, resize_image
from jaxdist.sampling import get_uniform_indices
from jaxdist.video.frame_order import order_frames
from jaxdist.video.frames import FrameIndices, LazyImage, Recording

_RANGE_SAMPLE_COUNT = 16


class ImageSequence(Recording):
    """A given `fps` replaces the timestamps in `seconds`."""

    def __init__(
        self, path: Path, length: int, fps: float | None, seconds: np.ndarray | None
    ) -> None:
        if fps or seconds is None or length < 2:
            times = np.arange(length + 1) / (fps or DEFAULT_FPS)
        else:
            times = np.append(seconds, seconds[-1] + np.median(np.diff(seconds))) - seconds[0]
        self.path, self.times = path, np.round(times, 6)
        self._intensity_ranges: dict[int, IntensityRange] = {}

    def _read_images(self, indices: FrameIndices) -> Iterator[tuple[int, LazyImage | str]]:
        requested = indices.tolist()
        for index, pixels in zip(requested, self._read_pixels(requested), strict=True):
            if isinstance(pixels, str):
                yield index, pixels
            else:
                frame = self._convert_frame(pixels)
                render = partial(resize_image, frame, method=Image.Resampling.BOX)
                yield index, LazyImage(frame.shape[:2], render)

    def _convert_frame(self, channels: list[np.ndarray]) -> Frame:
        """Show two channels as magenta and green, and more as red, green and blue in turn."""
        frames = [self._convert_channel(*item) for item in enumerate(channels)]
        if len(frames) == 1:
            return frames[0]
        planes = [frame.max(axis=-1) for frame in frames + frames[: len(frames) == 2]]
        return np.stack([np.max(planes[offset::3], axis=0) for offset in range(3)], axis=-1)

    def _convert_channel(self, channel: int, pixels: np.ndarray) -> Frame:
        if pixels.dtype == np.uint8:
            return convert_to_8_bit(pixels, IntensityRange(0, 256))
        if channel not in self._intensity_ranges:
            indices = get_uniform_indices(self.length, _RANGE_SAMPLE_COUNT)
            frames = (item for item in self._read_pixels(indices) if not isinstance(item, str))
            samples = (frame[channel] for frame in frames if frame[channel].dtype != np.uint8)
            first = next(samples, pixels)
            self._intensity_ranges[channel] = estimate_intensity_range(chain([first], samples))
        return convert_to_8_bit(pixels, self._intensity_ranges[channel])

    @abstractmethod
    def _read_pixels(self, indices: Iterable[int]) -> Iterator[list[np.ndarray] | str]:
        """Yield each frame's grey or RGB channels at their stored depth, or an error message."""


class FrameDirectory(ImageSequence):
    """One image file for each frame."""

    def __init__(self, path: Path, fps: float | None = None) -> None:
        if not (images := list_images(path)):
            raise JaxdistError(f"{path}: the directory holds no images")
        self.files, seconds = order_frames(images)
        super().__init__(path, len(images), fps, seconds)

    def get_frame_numbers(self) -> list[int]:
        return list(self.files)

    def get_paths(self) -> list[Path]:
        return list(self.files.values())

    def _read_pixels(self, indices: Iterable[int]) -> Iterator[list[np.ndarray] | str]:
        paths = self.get_paths()
        for path in (paths[index] for index in indices):
            try:
                image = decode_image(path, MAX_FRAME_PIXELS)
                if image.is_stack:
                    raise JaxdistError(f"{path}: is a stack of frames; name it as an input")
                yield [drop_alpha(image.pixels)]
            except JaxdistError as error:
                yield str(error)
