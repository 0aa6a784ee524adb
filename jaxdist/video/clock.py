"""Map a live stream's timestamps to the local clock."""

import math

_SETTLE_SECONDS, _MAX_SETTLE_SECONDS, _SETTLE_TOLERANCE_SECONDS = 0.5, 5.0, 0.1
_JUMP_SECONDS = 1.0
_MIN_STEP_SECONDS = 1e-3
_MIN_WINDOW_SECONDS = 5.0
_MAX_LATENCY_SECONDS = 30.0
_SLEW_RATE, _LATENCY_DECAY_RATE = 0.005, 0.02
"""In seconds for each second of the stream."""


class _Backlog:
    """Frames that arrive faster than real time: on connecting, or after a stall."""

    def __init__(self, start_time: float, arrival: float) -> None:
        self.start_time, self.min_latency = start_time, math.inf
        self._end = self._max_end = arrival + _MAX_SETTLE_SECONDS

    def add_frame(self, latency: float, arrival: float) -> bool:
        """Return whether the backlog is over."""
        if latency < self.min_latency - _SETTLE_TOLERANCE_SECONDS:
            self.min_latency, self._end = latency, min(arrival + _SETTLE_SECONDS, self._max_end)
        return arrival >= self._end


class StreamClock:
    """Frames keep the spacing of their timestamps, and the least delayed get their arrival time.

    Attributes:
        latency: the recent maximum of a frame's arrival time minus its time. For HLS it is about
            the duration of a segment.
        pause_seconds: the total by which times were advanced, because the timestamps had paused.
    """

    def __init__(self) -> None:
        self.latency = self.pause_seconds = self._arrival = 0.0
        self._time = -math.inf
        self.restart()

    @property
    def is_provisional(self) -> bool:
        """While true, the times returned must later be advanced by any new `pause_seconds`.

        After a silence, only the following frames show whether the network or the camera paused.
        """
        return self._backlog is not None

    def restart(self) -> None:
        """Call for each new connection."""
        self._backlog: _Backlog | None = None
        self._is_anchored, self._timestamp, self._correction = False, 0.0, 0.0
        self.restart_window()

    def restart_window(self) -> None:
        """Call if arrivals were held up locally, so that the delay is not taken for drift."""
        self._window_start = self._min_latency = math.inf
        self._max_interval = 0.0

    def convert_timestamp(
        self, timestamp: float | None, arrival: float, period: float
    ) -> float | None:
        """A frame's time, or None within the backlog that a server sends to a new connection."""
        timestamp = self._timestamp + period if timestamp is None else timestamp
        step, self._timestamp = timestamp - self._timestamp, timestamp
        interval, self._arrival = arrival - self._arrival, arrival
        if self._is_anchored:
            self._time = max(self._advance(step, period), self._time + _MIN_STEP_SECONDS)
            self._detect_pause()
        else:
            if not self._backlog or step < 0:
                self._backlog = _Backlog(timestamp, arrival)
            if not self._backlog.add_frame(arrival - timestamp, arrival):
                return None
            self._time = max(timestamp + self._backlog.min_latency, self._time + _MIN_STEP_SECONDS)
            self._is_anchored, self._backlog = True, None
        if not self._backlog:
            decayed = self.latency - _LATENCY_DECAY_RATE * interval
            self.latency = min(max(arrival - self._time, decayed, 0), _MAX_LATENCY_SECONDS)
            self._correct_drift(interval)
        return self._time

    def _advance(self, step: float, period: float) -> float:
        max_time = self._arrival + self.latency + _JUMP_SECONDS
        if step <= 0 or self._time + step > max_time:  # The timestamps are discontinuous.
            return max(min(self._time + period, max_time), self._arrival - self.latency)
        max_slew = _SLEW_RATE * step
        slew = min(max(self._correction, -max_slew), max_slew)
        self._correction -= slew
        return self._time + step + slew

    def _detect_pause(self) -> None:
        latency, max_latency = self._arrival - self._time, self.latency + _JUMP_SECONDS
        if not self._backlog and latency > max_latency:
            self._backlog = _Backlog(self._time, self._arrival)
        if (backlog := self._backlog) and backlog.add_frame(latency, self._arrival):
            has_caught_up = backlog.min_latency < self.latency + _JUMP_SECONDS / 2
            pause = 0 if has_caught_up else backlog.min_latency
            self._skip_pause(pause)
            self.latency = max(self.latency, self._arrival - backlog.start_time - pause)
            self._backlog = None
            self.restart_window()

    def _correct_drift(self, interval: float) -> None:
        """The minimum latency should be zero, in a window that is long enough to hold a burst."""
        self._window_start = min(self._window_start, self._arrival)
        self._min_latency = min(self._min_latency, self._arrival - self._time)
        self._max_interval = max(self._max_interval, interval)
        if self._arrival - self._window_start >= max(_MIN_WINDOW_SECONDS, 2 * self._max_interval):
            self._correction = self._min_latency
            if self._correction > self._max_interval + _JUMP_SECONDS:  # Too much to slew.
                self.latency = max(self.latency - self._correction, 0)
                self._skip_pause(self._correction)
            self.restart_window()

    def _skip_pause(self, seconds: float) -> None:
        self._time += seconds
        self.pause_seconds += seconds
        self._correction = 0.0
