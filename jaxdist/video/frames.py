"""Decoded frames, gaps, and the interface of a seekable recording."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxdist.errors import JaxdistError
from jaxdist.io.images import Frame
from jaxdist.sampling import get_uniform_indices

Shape = tuple[int, ...]
FrameIndices = Int[np.ndarray, " frames"]
"""Zero-based and ascending."""

TRUNCATED_CAUSE = "cut short"
BREAK_CAUSE = "not recorded"
"""The cause of a gap between two files. It is not damage."""
_GAP_MERGE_SECONDS = 1e-3
_TIME_TOLERANCE_SECONDS = 1e-5
_MAX_LISTED_GAPS = 5
# In a long range, a few keyframes are preferred to more samples that need a full decode.
_LONG_RANGE_FRAME_COUNT, _MIN_SAMPLE_KEYFRAMES = 4000, 20


class LazyImage(NamedTuple):
    """Defers colour conversion until the output shape is known."""

    shape: Shape
    render: Callable[[Shape], Frame]


class DecodedFrame(NamedTuple):
    number: int
    time: float
    """Seconds from the first frame."""
    image: LazyImage

    def render_frame(self, shape: Shape | None = None) -> Frame:
        return self.image.render(shape or self.image.shape)


class Gap(NamedTuple):
    """An unreadable interval, in seconds. `end` is infinite if the duration is unknown."""

    start: float
    end: float
    cause: str

    def __str__(self) -> str:
        if math.isinf(self.end):
            return f"from {self.start:.2f} s on ({self.cause})"
        return f"{self.start:.2f} s to {self.end:.2f} s ({self.cause})"


def merge_gaps(gaps: Iterable[Gap]) -> list[Gap]:
    """Sort `gaps`, and merge those that overlap or touch. A break never hides damage."""
    merged: list[Gap] = []
    for gap in sorted(gaps):
        touches = merged and gap.start <= merged[-1].end + _GAP_MERGE_SECONDS
        if touches and (gap.cause == BREAK_CAUSE) == (merged[-1].cause == BREAK_CAUSE):
            # Corruption directly before a truncation is a symptom of it.
            cause = gap.cause if gap.cause == TRUNCATED_CAUSE else merged[-1].cause
            merged[-1] = Gap(merged[-1].start, max(gap.end, merged[-1].end), cause)
        else:
            merged.append(gap)
    return merged


def describe_gaps(name: object, gaps: Iterable[Gap]) -> str:
    merged = merge_gaps(gaps)
    suffix = f", and {len(merged) - _MAX_LISTED_GAPS} more" if merged[_MAX_LISTED_GAPS:] else ""
    return f"{name}: missing {', '.join(map(str, merged[:_MAX_LISTED_GAPS]))}{suffix}"


def require_no_gaps(name: object, gaps: Sequence[Gap]) -> None:
    if gaps:
        raise JaxdistError(describe_gaps(name, gaps))


class Recording(ABC):
    path: Path
    times: Float[np.ndarray, " edges"]
    """The start time of each frame, then the end time of the last."""
    container_gaps: Sequence[Gap] = ()
    """Intervals whose frames are absent from the file."""
    sample_aspect_ratio = Fraction(1)
    """A pixel's displayed width divided by its displayed height."""
    keyframe_indices: Sequence[int] = ()
    """The frames of a video that decode without other frames."""
    metadata: Mapping[str, str] = {}
    """The container's tags."""

    @property
    def length(self) -> int:
        return len(self.times) - 1

    @property
    def fps(self) -> float:
        """The median frame rate: `times` gives the last frame the median duration."""
        return round(1 / max(float(self.times[-1] - self.times[-2]), 1e-6), 3) or 1e-3

    def get_paths(self) -> list[Path]:
        """The files that contain the frames."""
        return [self.path]

    def get_index_range(self, start: float, end: float) -> range:
        """The indices of the frames with `start <= time < end`."""
        bounds = np.subtract([start, end], _TIME_TOLERANCE_SECONDS)
        return range(*np.searchsorted(self.times[:-1], bounds))

    def get_frame_numbers(self) -> Sequence[int]:
        return range(1, self.length + 1)

    def select_sample_indices(self, count: int, within: range) -> Sequence[int]:
        """Up to `count` indices, evenly spread over `within` and cheap to decode."""
        keyframes = [index for index in self.keyframe_indices if index in within]
        min_count = _MIN_SAMPLE_KEYFRAMES if len(within) > _LONG_RANGE_FRAME_COUNT else count / 2
        candidates = within if len(keyframes) < min_count else keyframes
        return [candidates[index] for index in get_uniform_indices(len(candidates), count)]

    def split_range(self, indices: range) -> Iterator[tuple["Recording", range, float]]:
        """Each part that holds some of these frames, their indices in it, and its start time."""
        yield self, indices, 0.0

    def read(
        self, indices: Iterable[int] | None = None, shape: Shape | None = None
    ) -> Iterator[DecodedFrame | Gap]:
        """Yield each requested frame or, if it is unreadable, a gap up to the next requested one.

        A frame is unreadable if its shape is not `shape`, which defaults to the first frame's.
        """
        unique = np.unique(np.fromiter(range(self.length) if indices is None else indices, int))
        requested = unique[(unique >= 0) & (unique < self.length)]
        numbers = self.get_frame_numbers()
        for index, image in self._read_images(requested) if len(requested) else ():
            start = float(self.times[index])
            if isinstance(image, LazyImage):
                shape = shape or image.shape
                if image.shape == shape:
                    yield DecodedFrame(numbers[index], start, image)
                    continue
                actual, expected = (f"{width}x{height}" for height, width in (image.shape, shape))
                image = f"frame {numbers[index]} is {actual}, but earlier frames are {expected}"
            following = requested[np.searchsorted(requested, index) + 1 :][:1]
            yield Gap(start, float(self.times[max([index + 1, *following])]), image)

    def read_numbered_frames(
        self, indices: Iterable[int] | None = None
    ) -> Iterator[tuple[int, Frame]]:
        """Yield the number and pixels of each readable frame, then raise if there were gaps."""
        return ((item.number, item.render_frame()) for item in self._read_strictly(indices))

    def read_first_frame(self, indices: Iterable[int] | None = None) -> DecodedFrame:
        """The first readable frame among `indices`."""
        for item in self._read_strictly(indices):
            return item
        raise JaxdistError(f"{self.path}: contains no frames")

    def _read_strictly(self, indices: Iterable[int] | None) -> Iterator[DecodedFrame]:
        gaps = list(self.container_gaps)
        for item in self.read(indices):
            if isinstance(item, DecodedFrame):
                yield item
            else:
                gaps.append(item)
        require_no_gaps(self.path, gaps)

    @abstractmethod
    def _read_images(self, indices: FrameIndices) -> Iterator[tuple[int, LazyImage | str]]:
        """Yield each index with its image, or with the cause of the failure to read it."""
