"""The frame source of a job, and its implementation for recordings."""

import math
import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, Protocol

from jaxdist.errors import JaxdistError
from jaxdist.video.frames import DecodedFrame, Gap, Recording, Shape
from jaxdist.video.recordings import read_samples
from jaxdist.video.timeline import FileSpan


class SourceInfo(NamedTuple):
    name: str
    shape: Shape
    fps: float
    """After the stride."""
    sample_aspect_ratio: Fraction
    fingerprint: object
    """Changes when the input does. It holds only tuples, lists, bytes and scalars."""
    is_live: bool = False
    start: float = 0
    end: float | None = None
    """The time range in seconds. A live source has no known end."""
    frame_count: int | None = None
    spans: Sequence[FileSpan] = ()
    """A recording's files, with their start times."""


class ResumePoint(NamedTuple):
    """The last frame that a job has processed, and the Unix time at which the job began."""

    number: int
    time: float
    job_timestamp: float


class SourceFailure(JaxdistError):
    """Ends `read_frames` early. The job writes its outputs before it reports this."""


class FrameSource(Protocol):
    info: SourceInfo

    def read_frames(self, after: ResumePoint | None = None) -> Iterator[DecodedFrame | Gap]:
        """The frames within the range and the stride, and a `Gap` for each missing interval."""

    def sample_frames(self, sample_count: int) -> Iterator[DecodedFrame]:
        """Up to `sample_count` frames from the whole range. A live source has none."""


class RecordedSource:
    """A `FrameSource` for a video file, a TIFF stack, a directory of frames or a concatenation."""

    def __init__(
        self,
        recording: Recording,
        name: str = "",
        time_range: tuple[float, float] = (0, math.inf),
        stride: int = 1,
        spans: Sequence[FileSpan] = (),
    ) -> None:
        self.recording, self._time_range, self._stride = recording, time_range, stride
        self._indices = indices = recording.get_index_range(*time_range)
        if not indices:
            duration = recording.times[-1]
            raise JaxdistError(
                f"{recording.path}: has no frames in that range; it lasts {duration:.2f} s"
            )
        self.first_frame = recording.read_first_frame(indices)
        self.info = SourceInfo(
            name,
            self.first_frame.image.shape,
            recording.fps / stride,
            recording.sample_aspect_ratio,
            fingerprint=[get_fingerprint(path) for path in recording.get_paths() if path.exists()],
            start=float(recording.times[indices.start]),
            end=float(recording.times[indices.stop]),
            frame_count=len(indices[::stride]),
            spans=spans,
        )

    def read_frames(self, after: ResumePoint | None = None) -> Iterator[DecodedFrame | Gap]:
        indices, (start, end) = self._indices[:: self._stride], self._time_range
        if after:
            get_number = self.recording.get_frame_numbers().__getitem__
            indices = indices[bisect_right(indices, after.number, key=get_number) :]
        yield from self.recording.read(indices, self.info.shape)
        gaps = self.recording.container_gaps
        yield from (x for x in gaps if (x.end > start or x.start == start) and x.start < end)

    def sample_frames(self, sample_count: int) -> Iterator[DecodedFrame]:
        items = read_samples(self.recording, sample_count, self._indices, self.info.shape)
        frames = (item for item in items if isinstance(item, DecodedFrame))
        yield next(frames, self.first_frame)
        yield from frames


def get_fingerprint(path: Path) -> tuple[bytes, int, int]:
    status = path.stat()
    return os.fsencode(path.name), status.st_size, status.st_mtime_ns
