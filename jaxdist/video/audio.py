"""The audio track of a clip."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import OutputContainer

from jaxdist.video.packet_reader import PacketReader
from jaxdist.video.video_file import VideoFile

_MAX_CHANNEL_COUNT = 2
_SAMPLE_RATE, _BITS_PER_CHANNEL_SECOND = 48_000, 96_000
_PREROLL_SECONDS = 1
"""Decoding starts earlier than the clip, since a packet is long or depends on earlier ones."""
_MAX_DRIFT_SAMPLES = 960
"""Smaller errors in timestamps are jitter. Correcting them would add clicks."""


class ClipPart(NamedTuple):
    """The frames that a clip takes from one file."""

    file: Any
    indices: range
    shift: float
    """Added to the file's times to give the clip's."""

    def get_time_range(self) -> tuple[float, float]:
        return self.file.times[self.indices.start], self.file.times[self.indices.stop]


class AudioTrack:
    """Copies the audio of one file if it is AAC, and otherwise encodes it as AAC.

    Audio from several files is encoded too, since their packets would not join at the boundaries.
    """

    def __init__(
        self,
        output: OutputContainer,
        reader: PacketReader,
        parts: Sequence[ClipPart],
        lead_in_seconds: float = 0,
    ) -> None:
        self._output, self._reader, self._time = output, reader, -math.inf
        audible = [x for x in parts if isinstance(x.file, VideoFile) and x.file.audio_format]
        self._packets: Iterator[av.Packet] = iter(())
        if not audible:
            return
        codec, channel_count = audible[0].file.audio_format
        if len(parts) == 1 and codec == "aac":
            stream = output.add_stream_from_template(reader.open_stream(parts[0].file), True)
            self._packets = self._copy_packets(stream, parts[0], lead_in_seconds)
        else:
            channel_count = min(channel_count, _MAX_CHANNEL_COUNT)
            stream = output.add_stream("aac", _SAMPLE_RATE)
            stream.cctx.layout = "mono" if channel_count == 1 else "stereo"
            stream.cctx.bit_rate = _BITS_PER_CHANNEL_SECOND * channel_count
            self._packets = self._encode_packets(stream, audible)

    def write_until(self, time: float) -> None:
        while self._time < time and (packet := next(self._packets, None)) is not None:
            self._time = (packet.pts or 0) * float(packet.time_base)
            self._output.mux(packet)

    def _copy_packets(self, stream: Any, part: ClipPart, lead_in: float) -> Iterator[av.Packet]:
        (start, end), last_pts = part.get_time_range(), -math.inf
        rate = self._reader.open_stream(part.file).cctx.sample_rate
        for item in self._reader.read(part.file, start - max(lead_in, _PREROLL_SECONDS), end):
            if (pts := round((item.time + part.shift) * rate)) > last_pts:
                packet = av.Packet(bytes(item.packet))
                packet.stream, packet.time_base = stream, Fraction(1, rate)
                packet.pts = packet.dts = last_pts = pts
                packet.duration = round((item.packet.duration or 0) * item.packet.time_base * rate)
                packet.is_keyframe = True
                yield packet

    def _encode_packets(self, stream: Any, parts: Sequence[ClipPart]) -> Iterator[av.Packet]:
        layout, position = stream.cctx.layout, 0
        for block in self._align_samples(parts, layout):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block), "fltp", layout.name)
            frame.sample_rate, frame.time_base = _SAMPLE_RATE, Fraction(1, _SAMPLE_RATE)
            frame.pts, position = position, position + frame.samples
            yield from stream.encode(frame)
        yield from stream.encode(None)

    def _align_samples(self, parts: Sequence[ClipPart], layout: Any) -> Iterator[np.ndarray]:
        """Contiguous blocks from the clip's time 0. Overlaps are cut, and holes are silent."""
        position = 0
        for part in parts:
            first, stop = (round((x + part.shift) * _SAMPLE_RATE) for x in part.get_time_range())
            tolerance = 0
            for time, block in self._decode_samples(part, layout):
                start = round((time + part.shift) * _SAMPLE_RATE)
                start = position if abs(start - position) <= tolerance else start
                block = block[:, max(position - start, first - start, 0) : max(stop - start, 0)]
                if not block.size:
                    continue
                while (silent_count := min(max(start, first) - position, _SAMPLE_RATE)) > 0:
                    yield np.zeros((len(block), silent_count), np.float32)
                    position += silent_count
                yield block
                position, tolerance = position + block.shape[1], _MAX_DRIFT_SAMPLES

    def _decode_samples(self, part: ClipPart, layout: Any) -> Iterator[tuple[Any, np.ndarray]]:
        start, end = part.get_time_range()
        resampler = av.AudioResampler("fltp", layout, _SAMPLE_RATE)
        # With a new decoder, a clip is the same whichever clips were written before it.
        with part.file.open_stream() as (container, _):
            decoder = container.streams.audio[0].cctx
            for _, time, packet in self._reader.read(
                part.file, start - _PREROLL_SECONDS, end + 0.1
            ):
                with suppress(av.FFmpegError, ValueError):  # A damaged packet is silent.
                    for frame in decoder.decode(packet):
                        frame.time_base = Fraction(1, frame.sample_rate)
                        frame.pts = round(time * frame.sample_rate)
                        time += frame.samples / frame.sample_rate
                        yield from ((x.time, x.to_ndarray()) for x in resampler.resample(frame))
        yield from ((x.time, x.to_ndarray()) for x in resampler.resample(None))
