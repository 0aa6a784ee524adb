"""Stream selection and frame conversion, for video files and live streams."""

import threading
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from jaxdist.config.limits import MAX_FRAME_PIXELS, check_pixel_limit
from jaxdist.errors import JaxdistError
from jaxdist.io.depth import IntensityRange
from jaxdist.io.images import Frame
from jaxdist.video.colour import prepare_for_scaler
from jaxdist.video.frames import LazyImage, Shape

DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS)}
# FFmpeg demuxes any text file as ANSI art.
_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")
_BROWSER_CODECS, _BROWSER_PIXEL_FORMATS = ("h264", "vp9", "av1"), ("yuv420p", "yuvj420p")


class AudioFormat(NamedTuple):
    codec: str
    channel_count: int


def select_video_stream(name: object, container: InputContainer) -> av.VideoStream:
    cover_art = av.stream.Disposition.attached_pic
    streams = [stream for stream in container.streams.video if not stream.disposition & cover_art]
    if not streams or container.format.name in _TEXT_FORMATS:
        raise JaxdistError(f"{name}: not a video (it has no video stream)")
    decoder = streams[0].cctx
    if decoder is None:
        raise JaxdistError(f"{name}: FFmpeg has no decoder for its codec")
    check_pixel_limit(name, (decoder.height, decoder.width), MAX_FRAME_PIXELS)
    decoder.options = dict(DECODER_OPTIONS)
    return streams[0]


def get_copy_format(stream: av.VideoStream) -> tuple | None:
    """What streams must share to be copied into one MP4; None if browsers could not play it."""
    codec = stream.cctx
    name, is_interlaced = codec.codec.canonical_name, codec.field_order > 1
    if name not in _BROWSER_CODECS or codec.pix_fmt not in _BROWSER_PIXEL_FORMATS or is_interlaced:
        return None
    matrix = _parse_display_matrix(codec.coded_side_data.get("display_matrix")).tolist()
    return name, codec.extradata, codec.width, codec.height, matrix


def get_audio_format(container: InputContainer) -> AudioFormat | None:
    """The format of the first audio stream, if FFmpeg can decode it."""
    codec = container.streams.audio[0].cctx if container.streams.audio else None
    if codec is None or not (codec.sample_rate and codec.channels):
        return None
    return AudioFormat(codec.codec.canonical_name, codec.channels)


def get_sample_aspect_ratio(stream: av.VideoStream) -> Fraction:
    """A pixel's displayed width divided by its displayed height, after rotation."""
    stored = stream.sample_aspect_ratio
    ratio = Fraction(stored.num, stored.den) if stored else Fraction(1)
    signs = _parse_display_matrix(stream.cctx.coded_side_data.get("display_matrix"))
    return 1 / ratio if signs[0, 0] == 0 else ratio


def get_display_matrix(frame: av.VideoFrame) -> np.ndarray:
    """The signs of the 2x2 rotation and reflection in the frame's display matrix."""
    return _parse_display_matrix(frame.side_data.get("DISPLAYMATRIX"))


def _parse_display_matrix(matrix: Any) -> np.ndarray:
    if matrix is None:
        return np.eye(2, dtype=int)
    linear = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]
    return np.sign(linear) * (np.abs(linear) > np.abs(linear).max() / 2)


def apply_display_matrix(
    frame: av.VideoFrame, signs: np.ndarray, intensity_range: IntensityRange | None = None
) -> LazyImage:
    get_source = prepare_for_scaler(frame, intensity_range)
    transposed = signs[0, 0] == 0
    column_step, row_step = (int(sign) or 1 for sign in np.sign(signs.sum(axis=0)))

    def render(shape: Shape) -> Frame:
        height, width = shape[::-1] if transposed else shape
        interpolation = None if (height, width) == (frame.height, frame.width) else "AREA"
        converted = _get_reformatter(threading.get_ident(), shape).reformat(
            get_source(), width, height, "rgb24", interpolation=interpolation, threads=1
        )
        pixels = converted.to_ndarray().swapaxes(0, int(transposed))
        return np.ascontiguousarray(pixels[::row_step, ::column_step])

    return LazyImage((frame.height, frame.width)[:: -1 if transposed else 1], render)


@lru_cache(16)
def _get_reformatter(thread_id: int, shape: Shape) -> VideoReformatter:
    """A reformatter caches its tables between frames, and is not thread-safe."""
    return VideoReformatter()
