"""Write H.264 MP4 files that browsers play."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
from av.container import OutputContainer
from av.video.reformatter import VideoReformatter

from jaxdist.errors import translate_errors
from jaxdist.io.atomic import write_atomically
from jaxdist.io.images import Frame

TIME_BASE = Fraction(1, 90_000)
_BT601_COLOUR_MATRIX = 5
# Without B-frames, segments can be concatenated at any timestamps.
_X264_OPTIONS = {"crf": "20", "preset": "superfast", "bf": "0"}


class VideoEncoder:
    """Encodes timestamped frames. The first frame's time becomes 0."""

    def __init__(self, path: Path, stream: av.VideoStream, fps: float) -> None:
        self._path, self._stream, self._reformatter = path, stream, VideoReformatter()
        self.container = cast(OutputContainer, stream.container)
        self._start_time, self._last_pts = 0.0, -1
        self._frame_duration = round(1 / fps / TIME_BASE)

    def add_frame(self, time: float, frame: Frame) -> None:
        codec = self._stream.cctx
        if self._last_pts < 0:
            self._start_time = time
            # 4:2:0 needs even dimensions. Players guess an untagged colour matrix from the size.
            codec.height, codec.width = (side + side % 2 for side in frame.shape[:2])
            codec.colorspace = _BT601_COLOUR_MATRIX
        yuv_frame = av.VideoFrame.from_ndarray(frame, format="rgb24")
        yuv_frame = self._reformatter.reformat(yuv_frame, codec.width, codec.height, "yuv420p")
        self._last_pts = max(round((time - self._start_time) / TIME_BASE), self._last_pts + 1)
        yuv_frame.pts, yuv_frame.time_base = self._last_pts, TIME_BASE
        self.encode_frame(yuv_frame)

    def encode_frame(self, yuv_frame: av.VideoFrame | None) -> None:
        with translate_errors(self._path, "cannot be written", av.FFmpegError):
            for packet in self._stream.encode(yuv_frame):
                packet.duration = self._frame_duration
                self.container.mux(packet)


@contextmanager
def create_mp4(path: Path) -> Iterator[OutputContainer]:
    with (
        write_atomically(path) as temp_path,
        translate_errors(path, "cannot be written", av.FFmpegError),
        av.open(f"file:{temp_path}", "w", "mp4", options={"movflags": "faststart"}) as container,
    ):
        yield container


@contextmanager
def open_encoder(
    path: Path, fps: float, sample_aspect_ratio: Fraction = Fraction(1)
) -> Iterator[VideoEncoder]:
    rate = Fraction(fps).limit_denominator(1001)
    with create_mp4(path) as container:
        stream = container.add_stream("libx264", rate, options=_X264_OPTIONS, time_base=TIME_BASE)
        stream.cctx.sample_aspect_ratio = sample_aspect_ratio
        yield (encoder := VideoEncoder(path, stream, fps))
        encoder.encode_frame(None)


def write_video(path: Path, frames: Iterable[Frame], fps: float) -> None:
    with open_encoder(path, fps) as encoder:
        for index, frame in enumerate(frames):
            encoder.add_frame(index / fps, frame)


def concatenate_videos(path: Path, segments: Iterable[tuple[float, Path]]) -> None:
    """Stream-copy `(start_time, path)` segments from `VideoEncoder` into one file."""
    output_stream: Any = None
    with create_mp4(path) as container:
        for start, segment_path in segments:
            with av.open(f"file:{segment_path}") as source:
                stream = source.streams.video[0]
                if output_stream is None:
                    output_stream = container.add_stream_from_template(stream)
                    origin, last_pts = start, -1
                offset = round((start - origin) / TIME_BASE)
                for packet in source.demux(stream):
                    if packet.pts is not None:
                        packet.pts = packet.dts = last_pts = max(packet.pts + offset, last_pts + 1)
                        packet.stream = output_stream
                        container.mux(packet)
