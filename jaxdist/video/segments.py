"""Write a video as MP4 segments, so that a crash loses only the open segment."""

import math
from bisect import bisect_right
from contextlib import ExitStack
from itertools import accumulate, pairwise
from pathlib import Path

from jaxdist.io.images import Frame
from jaxdist.video.encoding import VideoEncoder, concatenate_videos, open_encoder
from jaxdist.video.sources import SourceInfo


class SegmentedVideoWriter:
    """A segment is named by its start in microseconds. Any after `resume_time` is deleted."""

    def __init__(self, directory: Path, info: SourceInfo, resume_time: float) -> None:
        self._directory, self._info, self._exit_stack = directory, info, ExitStack()
        self._encoder: VideoEncoder | None = None
        self._span_starts = [span.start for span in info.spans]
        breaks = (later.start - earlier.end for earlier, later in pairwise(info.spans))
        self._break_seconds = [0.0, *accumulate(breaks, initial=0.0)]
        resume_time = self._remove_breaks(resume_time)
        directory.mkdir(exist_ok=True)
        self._starts = sorted(int(path.stem) / 10**6 for path in directory.glob("[0-9]*.mp4"))
        while self._starts and self._starts[-1] > resume_time:
            self._get_path(self._starts.pop()).unlink()

    def add_frame(self, time: float, frame: Frame) -> None:
        time = self._remove_breaks(time)
        if self._encoder is None:
            self._starts.append(time)
            encoder = open_encoder(
                self._get_path(time), self._info.fps, self._info.sample_aspect_ratio
            )
            self._encoder = self._exit_stack.enter_context(encoder)
        self._encoder.add_frame(time, frame)

    def finish_segment(self) -> None:
        self._encoder = None
        self._exit_stack.close()

    def discard_open_segment(self) -> None:
        self._exit_stack.__exit__(GeneratorExit, GeneratorExit(), None)

    def has_frames_before(self, time: float) -> bool:
        return bool(self._starts) and self._starts[0] < time

    def export(self, path: Path, start: float = 0, end: float = math.inf) -> None:
        """Concatenate the finished segments that overlap these seconds."""
        starts = self._starts[self._count_ended_by(start) :]
        concatenate_videos(path, [(time, self._get_path(time)) for time in starts if time < end])

    def delete_before(self, time: float) -> None:
        for _ in range(self._count_ended_by(time)):
            self._get_path(self._starts.pop(0)).unlink()

    def _remove_breaks(self, time: float) -> float:
        """Hours may pass between the files of a concatenation, and the video omits them."""
        return round(time - self._break_seconds[bisect_right(self._span_starts, time)], 6)

    def _count_ended_by(self, time: float) -> int:
        return max(bisect_right(self._starts, time) - 1, 0)

    def _get_path(self, start: float) -> Path:
        return self._directory / f"{round(start * 10**6):016d}.mp4"
