"""The distance and speed of a track."""

import math
from collections.abc import Iterable
from typing import NamedTuple

_MIN_STEP_SECONDS, _MIN_STEP_PIXELS = 0.2, 1.0
"""A path is measured in steps of at least this size, so that jitter adds no distance."""


class TrajectorySummary(NamedTuple):
    first_time: float
    last_time: float
    distance: float
    mean_speed: float
    peak_speed: float


def summarise_trajectory(
    points: Iterable[tuple[float, float, float]], pixel_size: float = 1
) -> TrajectorySummary:
    """Measure a path given as (time, x, y), in units of `pixel_size` and seconds.

    >>> summarise_trajectory([(0, 0, 0), (1, 3, 4), (2, 3, 4)], pixel_size=2)
    TrajectorySummary(first_time=0, last_time=2, distance=10.0, mean_speed=5.0, peak_speed=10.0)
    """
    iterator = iter(points)
    first_time, *anchor = last = next(iterator)
    anchor_time, distance, peak_speed = first_time, 0.0, 0.0
    for last in iterator:
        seconds, step = last[0] - anchor_time, math.dist(anchor, last[1:])
        if seconds >= _MIN_STEP_SECONDS - 1e-6:
            anchor_time = last[0]
            if step >= _MIN_STEP_PIXELS:
                anchor, distance = list(last[1:]), distance + step
                peak_speed = max(peak_speed, step / seconds)
    distance += math.dist(anchor, last[1:])
    mean_speed = distance / (last[0] - first_time) if last[0] > first_time else 0
    lengths = distance, mean_speed, max(peak_speed, mean_speed)
    return TrajectorySummary(
        first_time, last[0], *(float(f"{x * pixel_size:.6g}") for x in lengths)
    )
