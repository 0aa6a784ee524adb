"""Receive and decode a camera or a network stream on a background thread."""

import itertools
import math
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer

from jaxdist.config.models import DEFAULT_FPS
from jaxdist.errors import JaxdistError
from jaxdist.video.addresses import redact_address
from jaxdist.video.clock import StreamClock
from jaxdist.video.connection import is_device, open_stream
from jaxdist.video.decoding import (
    apply_display_matrix,
    get_display_matrix,
    get_sample_aspect_ratio,
    select_video_stream,
)
from jaxdist.video.frames import LazyImage
from jaxdist.video.tls import select_ca_path

MAX_DELAY_SECONDS = 2.0
"""A frame is dropped if it is not taken this long after it is due."""
_MAX_QUEUE_BYTES = 2**28
_RECORDING_QUEUE_LENGTH = 2
_RETRY_SECONDS, _JOIN_SECONDS = 0.5, 1.0
_MAX_FPS = 120


class ReceivedFrame(NamedTuple):
    number: int
    time: float
    """On the clock of `time.monotonic()`, or a recording's own timestamp."""
    due_time: float
    """When a player would show it, after buffering enough to smooth out the stream's bursts."""
    image: LazyImage
    byte_count: int
    disconnect_count: int


class StreamReceiver:
    """Queues frames, and drops overdue ones. A recording, which has a stated duration, drops none.

    After a lost connection it retries for `reconnect_seconds`, and then sets `has_failed`.
    If `is_anchored`, a `StreamClock` gives the frames' times, and they may arrive well after them.
    """

    def __init__(self, address: str, reconnect_seconds: float, ca_file: str | Path | None) -> None:
        self.name, self._address = redact_address(address), address
        self._reconnect_seconds, self._ca_path = reconnect_seconds, select_ca_path(ca_file)
        self._condition, self._stopped = threading.Condition(), threading.Event()
        self._queue: deque[ReceivedFrame] = deque()
        self._clock, self._numbers = StreamClock(), itertools.count(1)
        self.has_ended = self.has_failed = False
        self.disconnect_count = 0
        container = open_stream(address, self._ca_path)
        self.is_recording = _has_duration(container)
        frames = self._decode(container)
        if (first := next(frames, None)) is None:
            raise JaxdistError(f"{self.name}: sent no frames")
        self.shape = first.image.shape
        self._queue.append(first)
        self._thread = threading.Thread(target=self._receive, args=[frames], daemon=True)
        self._thread.start()

    def take_frame(self, timeout: float) -> ReceivedFrame | None:
        """The oldest frame that is not overdue, or None after `timeout` seconds or the end."""
        with self._condition:
            self._condition.wait_for(lambda: self._queue or self.has_ended, timeout)
            self._drop_frames(time.monotonic() - MAX_DELAY_SECONDS)
            self._condition.notify_all()
            return self._queue.popleft() if self._queue else None

    def discard_backlog(self) -> None:
        """Keep only the newest frame of a live stream."""
        with self._condition:
            self._drop_frames(math.inf)
            self._condition.notify_all()

    def get_expected_time(self) -> float:
        """The time up to which frames would have arrived by now, if the stream were running."""
        return time.monotonic() - self._clock.latency

    def close(self) -> None:
        with self._condition:
            self._stopped.set()
            self._queue.clear()
            self._condition.notify_all()
        self._thread.join(_JOIN_SECONDS)

    def _drop_frames(self, min_due_time: float) -> None:
        while len(self._queue) > 1 and self._queue[0].due_time < min_due_time:
            self._queue.popleft()

    def _put_frame(self, frame: ReceivedFrame) -> None:
        """A full queue pauses reading, if the stream is ahead. Otherwise its oldest frame goes."""
        queue = self._queue
        max_length = max(_MAX_QUEUE_BYTES // frame.byte_count, 1)
        with self._condition:
            self._drop_frames(time.monotonic() - MAX_DELAY_SECONDS)
            if self.is_recording:
                self._condition.wait_for(lambda: len(queue) < _RECORDING_QUEUE_LENGTH)
            elif len(queue) >= max_length:
                timeout = (queue[0].due_time + frame.due_time) / 2 - time.monotonic()
                if timeout > 0:
                    self._condition.wait_for(lambda: len(queue) < max_length, timeout)
                    self._clock.restart_window()
                while len(queue) >= max_length:
                    queue.popleft()
            queue.append(frame)
            self._condition.notify_all()

    def _receive(self, frames: Generator[ReceivedFrame, None, None]) -> None:
        last_arrival = time.monotonic()
        try:
            while not self._stopped.is_set():
                for frame in frames:
                    self._put_frame(frame)
                    last_arrival = time.monotonic()
                    if self._stopped.is_set():
                        return
                if self.is_recording:
                    return
                self.disconnect_count += 1
                if time.monotonic() - last_arrival > self._reconnect_seconds:
                    self.has_failed = True
                    return
                if self._stopped.wait(_RETRY_SECONDS):
                    return
                with suppress(JaxdistError):
                    container = open_stream(self._address, self._ca_path)
                    if _has_duration(container):  # The playlist of a finished stream.
                        container.close()
                    else:
                        frames = self._decode(container)
        finally:
            frames.close()
            with self._condition:
                self.has_ended = True
                self._condition.notify_all()

    def _decode(self, container: InputContainer) -> Generator[ReceivedFrame, None, None]:
        stream = select_video_stream(self.name, container)
        self.fps = min(float(stream.average_rate or stream.guessed_rate or DEFAULT_FPS), _MAX_FPS)
        self.sample_aspect_ratio = get_sample_aspect_ratio(stream)
        is_network_stream = not (self.is_recording or is_device(self._address))
        self.is_anchored = is_network_stream and _has_timestamps(container)
        self._clock.restart()
        return self._assign_times(self._decode_frames(container, stream))

    def _decode_frames(
        self, container: InputContainer, stream: av.VideoStream
    ) -> Iterator[av.VideoFrame]:
        timestamp = 0.0
        stated_end = ((stream.duration or 0) + (stream.start_time or 0)) * (stream.time_base or 0)
        with closing(container):
            try:
                for packet in container.demux(stream):
                    try:
                        frames = packet.decode()
                    except av.InvalidDataError:  # Later packets may be intact.
                        continue
                    for frame in (frame for frame in frames if not frame.is_corrupt):
                        timestamp = frame.time or 0.0
                        yield frame
            except (av.FFmpegError, OSError):
                self.has_failed = self.is_recording
        self.has_failed |= self.is_recording and timestamp < stated_end - 1

    def _assign_times(
        self, frames: Iterator[av.VideoFrame]
    ) -> Generator[ReceivedFrame, None, None]:
        clock, matrix = self._clock, None
        provisional: deque[tuple[int, float, av.VideoFrame]] = deque()
        for frame in frames:
            matrix = get_display_matrix(frame) if matrix is None else matrix
            if (frame_time := self._get_frame_time(frame)) is None:
                continue
            byte_count = sum(plane.buffer_size for plane in frame.planes)
            if provisional and (len(provisional) + 1) * byte_count > _MAX_QUEUE_BYTES:
                provisional.popleft()
            provisional.append((next(self._numbers), frame_time - clock.pause_seconds, frame))
            while provisional and not clock.is_provisional:
                number, frame_time, frame = provisional.popleft()
                frame_time += clock.pause_seconds
                due_time = math.inf if self.is_recording else frame_time + clock.latency
                image = apply_display_matrix(frame, matrix)
                yield ReceivedFrame(
                    number, frame_time, due_time, image, byte_count, self.disconnect_count
                )

    def _get_frame_time(self, frame: av.VideoFrame) -> float | None:
        if self.is_recording:
            return frame.time or 0.0
        if self.is_anchored:
            return self._clock.convert_timestamp(frame.time, time.monotonic(), 1 / self.fps)
        return time.monotonic()


def _has_duration(container: InputContainer) -> bool:
    return bool(container.duration and container.duration > 0)


def _has_timestamps(container: InputContainer) -> bool:
    """FFmpeg invents timestamps, at 25 fps, for MJPEG, raw streams and sequences of images."""
    has_none = container.format.flags & av.format.Flags.no_timestamps.value
    return not has_none and not container.format.name.endswith("pipe")
