"""Events, from the intervals in which frames show motion."""

from typing import NamedTuple

from jaxdist.config.jobs import EventsConfig

_TOLERANCE_SECONDS = 1e-4


class Event(NamedTuple):
    """Times are in seconds."""

    start: float
    end: float
    peak: float
    """The time of the largest foreground fraction, `peak_share`."""
    peak_frame: int
    peak_share: float


class EventDetector:
    """Groups intervals across short gaps, drops groups with too little motion, and pads the rest.

    Events that then overlap are merged. Each call costs the same however many events there are.

    >>> detector = EventDetector(EventsConfig(min_length=0.5, gap=2, padding=1.5), start_time=0)
    >>> for values in (1, 2, 1, 25, 0.1), (3, 4, 3, 75, 0.2), (9, 9.1, 9, 225, 0.5):
    ...     detector.add_interval(Event(*values))
    >>> detector.get_events(end_time=10)
    [Event(start=0, end=5.5, peak=3, peak_frame=75, peak_share=0.2)]
    """

    def __init__(self, config: EventsConfig, start_time: float) -> None:
        self._config, self._start_time = config, start_time
        self._events: list[Event] = []
        self._open_group: Event | None = None
        self._motion_seconds = 0.0

    def add_interval(self, interval: Event) -> None:
        group = self._open_group
        if group and interval.start <= group.end + self._config.gap + _TOLERANCE_SECONDS:
            self._open_group = merge_events(group, interval)
        else:
            self._append_open_group(self._events)
            self._open_group, self._motion_seconds = interval, 0
        self._motion_seconds += interval.end - interval.start

    def get_events(self, end_time: float, first_index: int = 0) -> list[Event]:
        """The events so far, from `first_index` on. None ends after `end_time`."""
        offset = min(first_index, self.final_count)
        events = self._events[offset:]
        self._append_open_group(events)
        events[-1:] = [x._replace(end=round(min(x.end, end_time), 6)) for x in events[-1:]]
        return events[first_index - offset :]

    @property
    def motion_end(self) -> float:
        """The end of the last interval."""
        return self._open_group.end if self._open_group else self._start_time

    @property
    def final_count(self) -> int:
        """How many of the first events no later interval can change."""
        return max(len(self._events) - 1, 0)

    def get_settled_time(self, now: float) -> float:
        """An event that ends before this time is complete, and no new event will start earlier."""
        group = self._open_group
        is_open = group and group.end + self._config.gap + _TOLERANCE_SECONDS >= now
        return (min(group.start, now) if group and is_open else now) - self._config.padding

    def _append_open_group(self, events: list[Event]) -> None:
        group, padding = self._open_group, self._config.padding
        if group and self._motion_seconds >= self._config.min_length - _TOLERANCE_SECONDS:
            start, end = max(group.start - padding, self._start_time), group.end + padding
            event = group._replace(start=round(start, 6), end=round(end, 6))
            if events and event.start <= events[-1].end + _TOLERANCE_SECONDS:
                event = merge_events(events.pop(), event)
            events.append(event)


def merge_events(earlier: Event, later: Event) -> Event:
    peak = max(earlier, later, key=lambda event: event.peak_share)
    return peak._replace(start=earlier.start, end=later.end)
