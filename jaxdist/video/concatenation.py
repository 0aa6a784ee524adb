"""Consecutive files as one recording."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxdist.video.frames import BREAK_CAUSE, FrameIndices, Gap, LazyImage, Recording
from jaxdist.video.timeline import FileSpan, StartTime

_MAX_JITTER_SECONDS = 0.5
"""A recorded start may differ from the previous end by this much more than its resolution."""


class Concatenation(Recording):
    """Each of `parts` begins at its time in `starts`. By default, one follows another."""

    def __init__(
        self, path: Path, parts: Sequence[Recording], starts: Sequence[float] | None = None
    ) -> None:
        self.path, self.parts = path, parts
        self.starts = list(starts or np.cumsum([0, *(part.times[-1] for part in parts[:-1])]))
        self.first_indices = np.cumsum([0, *(part.length for part in parts)])
        times = [part.times[:-1] + start for part, start in zip(parts, self.starts, strict=True)]
        self.times = np.round(np.concatenate([*times, parts[-1].times[-1:] + self.starts[-1]]), 6)
        self.sample_aspect_ratio = parts[0].sample_aspect_ratio
        self.keyframe_indices = [
            first_index + index
            for part, first_index in zip(parts, self.first_indices.tolist(), strict=False)
            for index in part.keyframe_indices
        ]
        self._fps = max(parts, key=lambda part: part.length).fps

    @property
    def fps(self) -> float:
        return self._fps

    def get_paths(self) -> list[Path]:
        return [path for part in self.parts for path in part.get_paths()]

    def split_range(self, indices: range) -> Iterator[tuple[Recording, range, float]]:
        for part_index in range(self._find_part(indices[0]), self._find_part(indices[-1]) + 1):
            part, first_index = self.parts[part_index], int(self.first_indices[part_index])
            start, stop = indices.start - first_index, indices.stop - first_index
            yield part, range(max(start, 0), min(stop, part.length)), self.starts[part_index]

    def _find_part(self, index: int) -> int:
        return int(np.searchsorted(self.first_indices, index, "right")) - 1

    def _read_images(self, indices: FrameIndices) -> Iterator[tuple[int, LazyImage | str]]:
        groups = np.split(indices, np.searchsorted(indices, self.first_indices[1:-1]))
        for part, first, group in zip(self.parts, self.first_indices, groups, strict=False):
            for index, image in part._read_images(group - first) if len(group) else ():
                yield int(first + index), image


def sort_by_start_time(start_times: Sequence[StartTime | None]) -> list[int]:
    """The indices in order of time. Ties keep their order, and None stays after its predecessor."""
    has_zones = all(start_time.value.tzinfo for start_time in start_times if start_time)
    keys: list[tuple] = []
    key: tuple = ()
    for start_time in start_times:
        if start_time:
            key = (start_time.value if has_zones else start_time.value.replace(tzinfo=None),)
        keys.append(key)
    return sorted(range(len(keys)), key=keys.__getitem__)


def arrange_files(
    files: Sequence[tuple[str, Recording | str, StartTime | None]],
) -> tuple[list[FileSpan], list[Gap]]:
    """The span of each readable file, given with its name and recorded start; and all the gaps.

    A file follows its predecessor directly, unless its recorded start is clearly later. An
    unreadable file has an error message in place of a recording.
    """
    spans: list[FileSpan] = []
    gaps: list[Gap] = []
    end, cause, expected, previous = 0.0, BREAK_CAUSE, None, None
    for name, recording, recorded in files:
        if isinstance(recording, str):
            cause = recording if cause == BREAK_CAUSE else f"{cause}; {recording}"
            continue
        start, start_time = end, expected or recorded
        # The files that a tool cuts from one recording may all carry its start.
        if recorded and expected and recorded != previous:
            delay = _subtract_start_times(recorded, expected)
            resolution = max(recorded.resolution_seconds, expected.resolution_seconds)
            if abs(delay) > resolution + _MAX_JITTER_SECONDS:
                start, start_time = round(end + max(delay, 0), 6), recorded
        if is_truncated := bool(gaps) and math.isinf(gaps[-1].end):
            gaps[-1] = gaps[-1]._replace(end=start)
        if (start > end and not is_truncated) or cause != BREAK_CAUSE:
            gaps.append(Gap(end, start, cause))
        own_gaps = recording.container_gaps
        gaps += [Gap(round(start + a, 6), round(start + b, 6), why) for a, b, why in own_gaps]
        duration = max([recording.times[-1], *(x.end for x in own_gaps if x.end < math.inf)])
        end, cause, previous = round(float(start + duration), 6), BREAK_CAUSE, recorded or previous
        expected = start_time and start_time.add_seconds(end - start)
        spans.append(FileSpan(name, start, end, start_time))
    return spans, gaps + [Gap(end, math.inf, cause)] * (cause != BREAK_CAUSE)


def _subtract_start_times(later: StartTime, earlier: StartTime) -> float:
    first, second = later.value, earlier.value
    if not (first.tzinfo and second.tzinfo):
        first, second = first.replace(tzinfo=None), second.replace(tzinfo=None)
    return (first - second).total_seconds()
