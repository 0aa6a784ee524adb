"""Map a job's seconds to a date and time, a file and an offset in that file."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

_TOLERANCE_SECONDS = 1e-5


class StartTime(NamedTuple):
    value: datetime
    """It has a time zone only if its source states one."""
    source: str
    resolution_seconds: float = 1

    def add_seconds(self, seconds: float) -> "StartTime":
        return self._replace(value=self.value + timedelta(seconds=seconds))


class FileSpan(NamedTuple):
    """The seconds of a job that one file covers. Live input has no `name`."""

    name: str | None
    start: float
    end: float
    start_time: StartTime | None


class Location(NamedTuple):
    datetime: str | None
    """In ISO 8601."""
    file: str | None
    offset: float | None
    time_source: str | None


def locate_time(spans: Sequence[FileSpan], time: float) -> Location:
    """A time between two files, as an event's padding may be, is at offset 0 of the later one."""
    index = bisect_right(spans, time + _TOLERANCE_SECONDS, key=lambda span: span.end)
    name, start, _, start_time = spans[min(index, len(spans) - 1)]
    offset = None if name is None else round(max(time - start, 0.0), 6)
    if start_time is None:
        return Location(None, name, offset, None)
    value = start_time.add_seconds(time - start + 0.0005).value  # `isoformat` truncates.
    return Location(value.isoformat(timespec="milliseconds"), name, offset, start_time.source)


def replace_start_time(spans: Sequence[FileSpan], start_time: StartTime) -> list[FileSpan]:
    return [span._replace(start_time=start_time.add_seconds(span.start)) for span in spans]
