"""The frame source for a camera or a network stream."""

import logging
import math
import signal
import statistics
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager

from jaxdist.config.jobs import JobConfig
from jaxdist.video.frames import DecodedFrame, Gap
from jaxdist.video.receiver import MAX_DELAY_SECONDS, StreamReceiver
from jaxdist.video.sources import ResumePoint, SourceFailure, SourceInfo

_POLL_SECONDS = 0.25
_MIN_GAP_SECONDS, _MIN_GAP_PERIODS = 1.0, 3
"""An interval between frames is a gap if it exceeds both. The period is the recent median."""
_MAX_SKIPPED_SECONDS = 10
"""A later run skips the frame numbers of up to this much downtime. A killed run may have written
masks after its last checkpoint, and their names must not be used again."""


class LiveSource:
    """A `FrameSource` that drops frames if its reader falls behind. They keep their numbers."""

    def __init__(self, receiver: StreamReceiver, config: JobConfig) -> None:
        self._receiver, self._stride, self._duration = receiver, config.stride, config.time_range[1]
        self.is_interrupted, self.dropped_count = False, 0
        self.info = SourceInfo(
            receiver.name,
            receiver.shape,
            (config.fps or receiver.fps) / config.stride,
            receiver.sample_aspect_ratio,
            # Even a digest of the whole URL would let someone guess at its password.
            fingerprint=(receiver.name, receiver.shape, receiver.is_recording and time.time()),
            is_live=True,
        )

    def read_frames(self, after: ResumePoint | None = None) -> Iterator[DecodedFrame | Gap]:
        next_number, start = 1, 0.0
        if after:
            start = max(round(time.time() - after.job_timestamp, 4), after.time + 1)
            skipped_seconds = min(start - after.time, _MAX_SKIPPED_SECONDS)
            next_number = after.number + round(skipped_seconds * self._receiver.fps) + 1
            yield Gap(after.time, start, "not running")
        for item in self._take_frames(next_number, start):
            if isinstance(item, Gap):
                yield item
            elif item.image.shape != self.info.shape:
                raise SourceFailure(f"{self.info.name}: frames changed size at {item.time:.2f} s")
            elif item.number >= next_number:
                next_number = item.number + self._stride
                yield item

    def sample_frames(self, sample_count: int) -> Iterator[DecodedFrame]:
        return iter(())

    def _take_frames(self, first_number: int, start: float) -> Iterator[DecodedFrame | Gap]:
        """While no frame arrives, the gap is yielded repeatedly, with a later end each time."""
        receiver, end = self._receiver, start + self._duration
        previous, previous_time, time_offset = None, start, start - time.monotonic()
        reported_time, disconnect_count = start, receiver.disconnect_count
        periods: deque[float] = deque(maxlen=9)
        receiver.discard_backlog()
        while not self.is_interrupted:
            frame = receiver.take_frame(_POLL_SECONDS)
            if not frame and receiver.has_ended:
                if not receiver.has_failed:
                    return
                yield Gap(previous_time, math.inf, "connection lost")
                raise SourceFailure(f"{receiver.name}: the connection was lost")
            if not frame and receiver.is_recording:
                continue
            if frame and not previous:
                number_offset = first_number - frame.number
                time_offset = start - frame.time if receiver.is_recording else time_offset
            now = round((frame.time if frame else receiver.get_expected_time()) + time_offset, 4)
            if now < reported_time and (not frame or receiver.is_anchored):
                continue  # It precedes this run, or lies in a reported gap.
            now = max(now, reported_time)
            period = statistics.median_low(periods or [1 / receiver.fps])
            is_late = now - previous_time > max(_MIN_GAP_SECONDS, _MIN_GAP_PERIODS * period)
            cause = None
            if disconnect_count < (frame or receiver).disconnect_count:
                cause = "connection lost"
            elif not frame and receiver.is_anchored and now < end + MAX_DELAY_SECONDS:
                continue  # The frames of this interval may still arrive.
            elif is_late and not receiver.is_recording:
                has_dropped = frame and previous and frame.number > previous.number + 1
                cause = "too slow" if has_dropped else "stalled"
            if cause and now > previous_time:
                reported_time = min(now, end)
                yield Gap(previous_time, reported_time, cause)
            if now >= end:
                return
            if frame:
                if previous and previous.disconnect_count == frame.disconnect_count:
                    periods.append(now - previous_time)
                    self.dropped_count += frame.number - previous.number - 1
                previous, previous_time, reported_time = frame, now, now
                disconnect_count = frame.disconnect_count
                yield DecodedFrame(frame.number + number_offset, now, frame.image)


@contextmanager
def open_live_source(address: str, config: JobConfig) -> Iterator[LiveSource]:
    """Within the block, SIGINT and SIGTERM end `read_frames` between two frames."""
    with closing(StreamReceiver(address, config.reconnect, config.ca_file)) as receiver:
        source = LiveSource(receiver, config)
        is_main_thread = threading.current_thread() is threading.main_thread()
        previous_handlers = {
            number: signal.signal(number, lambda *_: setattr(source, "is_interrupted", True))
            for number in [signal.SIGINT, signal.SIGTERM] * is_main_thread
        }
        try:
            yield source
        finally:
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)
            if source.dropped_count:
                logging.getLogger("jaxdist").warning(
                    f"{receiver.name}: dropped {source.dropped_count} frames, because the job fell "
                    "behind; try --stride, --resolution or --model fast"
                )
