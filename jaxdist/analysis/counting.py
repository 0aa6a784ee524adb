"""Count the tracks that cross a line or enter a zone. Each counter's `state` is JSON."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxdist.analysis.regions import build_region_mask
from jaxdist.analysis.tracking.tracker import TrackedObject
from jaxdist.config.shapes import NamedShape
from jaxdist.errors import JaxdistError


class Crossing(NamedTuple):
    time: float
    frame: int
    line: str
    direction: str
    track: int
    x: float
    y: float


class ZoneVisit(NamedTuple):
    zone: str
    track: int
    entries: int
    seconds: float
    first_time: float
    last_time: float


class LineCounter:
    """A centroid's crossing counts once the box is clear of the line, or the track has ended.

    So an object that hovers on the line counts once, or not at all if it turns back.

    Attributes:
        directions: "left" and "right" for a line that is nearer vertical, else "up" and "down".
    """

    def __init__(self, line: NamedShape, frame_shape: tuple[int, ...], state: Any = None) -> None:
        (x1, y1), (x2, y2) = line.points
        if not _intersects_frame(line, frame_shape):
            height, width = frame_shape
            raise JaxdistError(f"line {line.name!r}: lies outside the {width}x{height} frame")
        self.name, self._origin, self._length = line.name, (x1, y1), math.dist(*line.points)
        self._tangent = (x2 - x1) / self._length, (y2 - y1) / self._length
        normal = self._tangent[1], -self._tangent[0]
        axis = int(abs(normal[1]) >= abs(normal[0]))
        self._normal = tuple(math.copysign(1, normal[axis]) * value for value in normal)
        self.directions = (("left", "right"), ("up", "down"))[axis]
        self.state: dict[str, Any] = state or {}
        """For each track: its last time, position and signed distance, and a pending crossing."""

    def update(
        self, frame_number: int, time: float, objects: Sequence[TrackedObject]
    ) -> list[Crossing]:
        crossings = []
        for found in objects:
            key, position = str(found.track), (found.centroid_x, found.centroid_y)
            distance = self._project(position, self._normal)
            previous, pending = self.state.get(key) or ((time, *position, distance), None)
            if (distance >= 0) != (previous[3] >= 0):
                fraction = previous[3] / (previous[3] - distance)
                at, x, y = (
                    a + fraction * (b - a)
                    for a, b in zip(previous, (time, *position), strict=False)
                )
                if 0 <= self._project((x, y), self._tangent) <= self._length:
                    direction = self.directions[distance >= 0]
                    crossing = Crossing(
                        round(at, 4),
                        frame_number,
                        self.name,
                        direction,
                        found.track,
                        round(x, 1),
                        round(y, 1),
                    )
                    pending = None if pending and pending[3] != direction else crossing
            extent = abs(self._normal[0]) * found.width + abs(self._normal[1]) * found.height
            if pending and abs(distance) > extent / 2:
                crossings.append(Crossing(*pending))
                pending = None
            self.state[key] = (time, *position, distance), pending
        return crossings

    def get_open_rows(self, keys: Collection[str] | None = None) -> list[Crossing]:
        """The pending crossings of these tracks: by default, of all."""
        entries = (self.state[key] for key in (self.state if keys is None else keys))
        return [Crossing(*pending) for _, pending in entries if pending]

    def _project(self, point: Sequence[float], axis: Sequence[float]) -> float:
        return (point[0] - self._origin[0]) * axis[0] + (point[1] - self._origin[1]) * axis[1]


class ZoneCounter:
    """An object is inside while its centroid is. To enter again, its whole box must first leave."""

    def __init__(self, zone: NamedShape, frame_shape: tuple[int, ...], state: Any = None) -> None:
        try:
            self._mask: Any = build_region_mask([zone.points], (), frame_shape)
        except JaxdistError as error:
            raise JaxdistError(f"zone {zone.name!r}:{str(error).partition(':')[2]}") from None
        self.name, self.occupancy = zone.name, 0
        self.state: dict[str, Any] = state or {}
        """For each track: its visit so far, its last time, and whether it is still touching."""

    def update(
        self, frame_number: int, time: float, objects: Sequence[TrackedObject]
    ) -> list[ZoneVisit]:
        """Visits are complete only when their tracks end, so this returns none."""
        self.occupancy, (height, width) = 0, self._mask.shape
        for found in objects:
            key = str(found.track)
            values, previous_time, is_touching = self.state.get(key) or (None, time, False)
            row = min(max(round(found.centroid_y), 0), height - 1)
            if self._mask[row, min(max(round(found.centroid_x), 0), width - 1)]:
                visit = ZoneVisit(*values or (self.name, found.track, 0, 0, time, time))
                values = visit._replace(
                    entries=visit.entries + (not is_touching),
                    seconds=round(visit.seconds + time - previous_time, 6),
                    last_time=time,
                )
                self.occupancy, is_touching = self.occupancy + 1, True
            elif is_touching:
                rows = slice(max(found.y, 0), found.y + found.height)
                is_touching = bool(self._mask[rows, max(found.x, 0) : found.x + found.width].any())
            self.state[key] = values, time, is_touching
        return []

    def get_open_rows(self, keys: Collection[str] | None = None) -> list[ZoneVisit]:
        entries = (self.state[key] for key in (self.state if keys is None else keys))
        return [ZoneVisit(*values) for values, *_ in entries if values]


def _intersects_frame(line: NamedShape, shape: tuple[int, ...]) -> bool:
    points = np.linspace(line.points[0], line.points[1], round(math.dist(*line.points)) + 1)
    return bool(((points >= 0) & (points <= shape[::-1])).all(axis=1).any())
