"""Decide the order, numbers and times of the images in a frame directory."""

import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxdist.config.models import DEFAULT_FPS
from jaxdist.io.directories import parse_trailing_number
from jaxdist.io.timestamps import parse_name_times, read_capture_times

_MIN_ROLLOVER_GAP_RATIO = 10
"""At a rollover, the unused counter values exceed the other steps by at least this factor."""
_MAX_WRAP_FRACTION = 0.02
"""At a rollover, at most this fraction of the counter's range is skipped."""
_MAX_CLOCK_CHANGE_FRACTION = 0.1
"""If the clock steps back between more frames than this, the counter is not in time order."""


class FrameOrder(NamedTuple):
    files: dict[int, Path]
    """By frame number, ascending."""
    seconds: np.ndarray | None
    """Strictly increasing; None if the frames have no timestamps."""


def order_frames(paths: list[Path]) -> FrameOrder:
    """Order by the timestamps in the names, or else by EXIF time, or else by number.

    `paths` are in natural order, which decides ties.
    """
    numbers = {path: parse_trailing_number(path) for path in paths}
    seconds = None
    if name_times := parse_name_times(paths):
        order = np.argsort(name_times.seconds, kind="stable")
        paths, seconds = [paths[index] for index in order], name_times.seconds[order]
        if not (name_times.has_time_of_day or np.diff(seconds).all()):
            seconds = None
    elif decimals := _parse_decimal_names(paths):
        paths = [decimals[value] for value in sorted(decimals)]
    elif counters := _unwrap_counters(numbers):
        paths, numbers = sorted(paths, key=counters.__getitem__), {**counters}

    has_name_times = seconds is not None and name_times and name_times.has_time_of_day
    if not has_name_times and (capture_times := read_capture_times(paths)) is not None:
        order, seconds = _order_by_capture_time(capture_times, [numbers[path] for path in paths])
        paths = [paths[index] for index in order]

    kept = [number for path in paths if (number := numbers[path]) is not None]
    is_ascending = len(kept) == len(paths) and all(a < b for a, b in pairwise(kept))
    keeps_numbers = is_ascending and kept[-1] <= np.iinfo(np.int64).max
    files = dict(zip(kept, paths, strict=True) if keeps_numbers else enumerate(paths, start=1))
    return FrameOrder(files, None if seconds is None else _separate_ties(seconds))


def _parse_decimal_names(paths: list[Path]) -> dict[float, Path] | None:
    """Index names such as `t_0.5` and `t_1.25` by value, if they have one prefix and all differ."""
    decimals, prefixes = {}, set()
    for path in paths:
        if not (match := re.fullmatch(r"(.*?)(\d+(?:\.\d+)?)\D*", path.stem)):
            return None
        decimals[float(match[2])] = path
        prefixes.add(match[1])
        if len(prefixes) > 1:
            return None
    # In `cam1.9` and `cam1.10`, the digits after the point are a counter.
    is_decimal = len(set(map(int, decimals))) > 1 and any(value % 1 for value in decimals)
    return decimals if is_decimal and len(decimals) == len(paths) else None


def _unwrap_counters(numbers: dict[Path, int | None]) -> dict[Path, int] | None:
    """Continue the count after a rollover: 9999, 1 become 9999, 10001. None if not all unique."""
    counters = {path: number for path, number in numbers.items() if number is not None}
    values = sorted(set(counters.values()))
    if len(values) < len(numbers):
        return None
    steps = [b - a for a, b in pairwise(values)]
    digit_count = len(str(values[-1]))
    # A clock time of HHMMSS wraps at 240000. A three-digit range is easily filled without wrapping.
    for modulus in (2**16, 240_000, 10 ** max(digit_count, 3)):
        wrap_step, gap = values[0] + modulus - values[-1], max(steps, default=0)
        if not (values[-1] < modulus and wrap_step <= modulus * _MAX_WRAP_FRACTION):
            continue
        usual_step = max(wrap_step, sorted([wrap_step, *steps])[len(steps) // 2])
        min_gap = modulus / (2 if digit_count == 3 else 10)
        if gap >= max(min_gap, _MIN_ROLLOVER_GAP_RATIO * usual_step):
            last = values[steps.index(gap)]
            return {path: n + modulus * (n <= last) for path, n in counters.items()}
    return counters


def _order_by_capture_time(
    seconds: np.ndarray, numbers: list[int | None]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the order and the sorted times. A frame without a time stays after its predecessor."""
    indices = np.arange(len(seconds))
    known = np.flatnonzero(~np.isnan(seconds))
    steps = np.diff(seconds[known]) / np.diff(known)
    interval = np.median(steps[steps > 0]) if (steps > 0).any() else 1 / DEFAULT_FPS
    reversals = [known[index : index + 2] for index in np.flatnonzero(steps < 0)]
    is_counter_reliable = None not in numbers and all(
        (numbers[after] or 0) - (numbers[before] or 0) == after - before
        for before, after in reversals
    )
    if is_counter_reliable and len(reversals) <= max(1, _MAX_CLOCK_CHANGE_FRACTION * len(steps)):
        # Consecutive photographs with a step back in time: the clock was changed or reset.
        order, seconds = indices, seconds.copy()
        for before, after in reversals:
            seconds[after:] += seconds[before] + interval * (after - before) - seconds[after]
    else:
        predecessors = known[np.maximum(np.searchsorted(known, indices, "right") - 1, 0)]
        order = np.argsort(seconds[predecessors], kind="stable")
        seconds = seconds[order]
        known = np.flatnonzero(~np.isnan(seconds))
    outside = indices - indices.clip(known[0], known[-1])
    return order, np.interp(indices, known, seconds[known]) + interval * outside


def _separate_ties(seconds: np.ndarray) -> np.ndarray:
    """Spread frames with equal times over the clock's resolution, or at `DEFAULT_FPS` if longer."""
    values, starts, counts = np.unique(seconds, return_index=True, return_counts=True)
    resolution = 1 if (values % 60).any() else 60
    durations = np.minimum(
        np.diff(values, append=np.inf), np.maximum(resolution, counts / DEFAULT_FPS)
    )
    ranks = np.arange(len(seconds)) - starts.repeat(counts)
    return seconds - seconds[0] + ranks * (durations / counts).repeat(counts)
