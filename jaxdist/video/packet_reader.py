"""Read the packets of many intervals in one pass over each file."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any, Literal, NamedTuple

import av
from av.container import InputContainer

from jaxdist.video.video_file import VideoFile

REPLAY_SECONDS = 12
"""An interval may begin this long before the end of the previous one."""
_MIN_REPLAY_COUNT = 64
"""Reading looks ahead by a few packets, which at a low frame rate exceed `REPLAY_SECONDS`."""
_MIN_RESET_SECONDS = 0.5


class TimedPacket(NamedTuple):
    position: float
    """A video packet's index, or an audio packet's `time`."""
    time: float
    """On the scale of `VideoFile.times`."""
    packet: av.Packet


class PacketReader:
    """Reads one kind of stream. Only the current file is open."""

    def __init__(self, kind: Literal["video", "audio"]) -> None:
        self._kind, self._exit_stack = kind, ExitStack()
        self._file: VideoFile | None = None
        self._history: deque[TimedPacket] = deque()

    def open_stream(self, file: VideoFile) -> Any:
        if file is not self._file:
            self.close()
            container, video = self._exit_stack.enter_context(file.open_stream())
            self._stream = video if self._kind == "video" else container.streams.audio[0]
            self._file, self._packets = file, _demux(file, container, video, self._stream)
        return self._stream

    def read(self, file: VideoFile, start: float, stop: float) -> Iterator[TimedPacket]:
        """The packets with `start <= position < stop`. The caller must not modify them."""
        self.open_stream(file)
        history = self._history
        yield from [item for item in history if start <= item.position < stop]
        while not (history and history[-1].position >= stop):
            if (item := next(self._packets, None)) is None:
                return
            history.append(item)
            while len(history) > _MIN_REPLAY_COUNT and history[0].time < item.time - REPLAY_SECONDS:
                history.popleft()
            if start <= item.position < stop:
                yield item

    def close(self) -> None:
        self._file = None
        self._history.clear()
        self._exit_stack.close()


def _demux(
    file: VideoFile, container: InputContainer, video: av.VideoStream, stream: Any
) -> Iterator[TimedPacket]:
    """Audio times follow the nearest video packet, since a file's clock may be reset."""
    frame_indices = file.packets.frame_indices
    has_pts = file.packets.has_frame_order and container.format.name != "avi"
    index, time, next_stamp = 0, 0.0, 0.0
    offsets: list[float] = []  # From timestamps to times: before the last reset, and now.
    pending: deque[tuple[float, av.Packet]] = deque()
    with suppress(av.FFmpegError):  # The job has reported the damage.
        for packet in container.demux():
            if not packet.size:
                continue
            time_base = float(packet.time_base or 0)
            if packet.stream_index == video.index and index < len(frame_indices):
                if frame_indices[index] >= 0:
                    time = float(file.times[frame_indices[index]])
                    stamps = (packet.pts, packet.dts)[:: 1 if has_pts else -1]
                    stamp = next((x * time_base for x in stamps if x is not None), time)
                    is_reset = offsets and abs(time - stamp - offsets[-1]) > _MIN_RESET_SECONDS
                    offsets = [*(offsets[-1:] if is_reset else offsets[:-1]), time - stamp]
                if stream is video:
                    yield TimedPacket(index, time, packet)
                index += 1
            elif packet.stream_index == stream.index:
                stamp = next_stamp if packet.pts is None else packet.pts * time_base
                next_stamp = stamp + (packet.duration or 0) * time_base
                pending.append((stamp, packet))
            while pending and offsets:
                stamp, audio_packet = pending.popleft()
                audio_time = time + min((stamp + offset - time for offset in offsets), key=abs)
                yield TimedPacket(audio_time, audio_time, audio_packet)
