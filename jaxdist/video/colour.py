"""Conversions that FFmpeg's scaler lacks: rare colour matrices, and narrow-range deep samples."""

from collections.abc import Callable, Iterable

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange
from jaxtyping import Float

from jaxdist.io.depth import IntensityRange, convert_to_8_bit, estimate_intensity_range

Planes = Float[np.ndarray, "3 height width"]

# Matrix coefficient codes of ITU-T H.273.
_BT709, _UNSPECIFIED, _YCGCO, _BT2020, _BT2020_CL = 1, 2, 8, 9, 10
_DERIVED, _DERIVED_CL, _ICTCP = 12, 13, 14
_SCALER_MATRICES = (0, 1, 2, 4, 5, 6, 7, 9)
_MATRIX_BY_PRIMARIES: dict[int, int] = {
    ColorPrimaries.BT709: _BT709,
    ColorPrimaries.BT2020: _BT2020,
}

_MAX_MONOCHROME_SPREAD_LEVELS = 8
_MAX_NIGHT_FLOOR_FRACTION = 1 / 8
"""Footage whose darkest values are this near to black is dark, not offset."""


def prepare_for_scaler(
    frame: av.VideoFrame, intensity_range: IntensityRange | None = None
) -> Callable[[], av.VideoFrame]:
    """Retag `frame` if the scaler rejects its matrix. The result returns the scaler's input."""
    matrix = frame.colorspace
    if matrix in (_DERIVED, _DERIVED_CL):
        frame.colorspace = _MATRIX_BY_PRIMARIES.get(frame.color_primaries, _UNSPECIFIED)
    elif matrix not in _SCALER_MATRICES:
        frame.colorspace = _UNSPECIFIED

    def convert_frame() -> av.VideoFrame:
        if intensity_range:
            return av.VideoFrame.from_ndarray(
                convert_to_8_bit(_get_samples(frame), intensity_range)
            )
        if matrix not in _CONVERTERS or not frame.format.name.startswith("yuv"):
            return frame
        rgb = _CONVERTERS[matrix](_get_normalised_planes(frame)).clip(0, 1)
        return av.VideoFrame.from_ndarray(np.dstack(np.rint(255 * rgb).astype(np.uint8)))

    return convert_frame


def may_need_stretching(frame: av.VideoFrame) -> bool:
    """Whether `frame` has deep integer samples, and is not ordinary colour footage."""
    bit_count, format_name = frame.format.components[0].bits, frame.format.name
    if not 8 < bit_count <= 16 or "f16" in format_name:
        return False
    if bit_count > 12 and not format_name.startswith("yuv"):
        return True
    rgb = prepare_for_scaler(frame)().to_ndarray(format="rgb24", width=32, height=32)
    return bool(np.ptp(rgb, axis=-1).max() <= _MAX_MONOCHROME_SPREAD_LEVELS)


def estimate_stretch_range(
    first: av.VideoFrame, frames: Iterable[av.VideoFrame]
) -> IntensityRange | None:
    """The range of a video in `first`'s format, or None if the format's own range is right."""
    bit_count, is_grey = first.format.components[0].bits, first.format.name.startswith("gray")
    white = 2**bit_count
    floors = []

    def measure_floor(frame: av.VideoFrame) -> np.ndarray:
        samples = _get_samples(frame)
        floors.append(np.percentile(samples[::4, ::4], 2))
        return samples

    estimate = estimate_intensity_range(map(measure_floor, frames))
    if not floors or estimate.white - estimate.black >= white:
        return None
    # Cameras for ordinary footage fill their format's range, however dark the scene is.
    if bit_count > (10 if is_grey else 12):
        return estimate
    is_limited = first.format.name.startswith("yuv") and first.color_range != ColorRange.JPEG
    floor_fraction = np.median(floors) / white - is_limited / 16
    return estimate if estimate.black and floor_fraction > _MAX_NIGHT_FLOOR_FRACTION else None


def _get_samples(frame: av.VideoFrame) -> np.ndarray:
    """The unscaled values of a deep frame: its luma, or else its RGB."""
    if not frame.format.name.startswith(("gray", "yuv")):
        shift = 16 - frame.format.components[0].bits
        return np.right_shift(frame.to_ndarray(format="rgb48le"), shift)
    plane = np.frombuffer(bytes(frame.planes[0]), ">u2" if frame.format.is_big_endian else "<u2")
    return plane.reshape(frame.height, -1)[:, : frame.width]


def _get_normalised_planes(frame: av.VideoFrame) -> Planes:
    """Luma in [0, 1] and both chroma planes in [-0.5, 0.5], at full resolution."""
    upsampled = frame.to_ndarray(format="yuv444p16le", channel_last=True)
    is_full = frame.color_range == ColorRange.JPEG
    offsets, scales = ([0, 128, 128], [255] * 3) if is_full else ([16, 128, 128], [219, 224, 224])
    normalised = (upsampled / np.float32(256) - np.array(offsets, "f")) / np.array(scales, "f")
    return np.moveaxis(normalised, -1, 0)


def _convert_ycgco(planes: Planes) -> Planes:
    y, cg, co = planes
    return np.stack([y - cg + co, y + cg, y - cg - co])


def _convert_constant_luminance(planes: Planes) -> Planes:
    """ITU-R BT.2020, table 4: green follows from the luminance, in linear light."""
    y, cb, cr = planes
    blue = y + cb * np.where(cb <= 0, np.float32(1.9404), np.float32(1.5816))
    red = y + cr * np.where(cr <= 0, np.float32(1.7184), np.float32(0.9936))
    coded = np.stack([y, red, blue]).clip(0, 1)
    linear = np.where(coded < 0.081, coded / 4.5, ((coded + 0.099) / 1.099) ** (1 / 0.45))
    green = ((linear[0] - 0.2627 * linear[1] - 0.0593 * linear[2]) / 0.678).clip(0, 1)
    return np.stack([red, np.where(green < 0.018, 4.5 * green, 1.099 * green**0.45 - 0.099), blue])


def _convert_ictcp(planes: Planes) -> Planes:
    """ITU-R BT.2100 with the PQ transfer function, which the result keeps."""
    lms_to_ictcp = np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]) / 4096
    rgb_to_lms = np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) / 4096
    m1, m2, c1, c2, c3 = 2610 / 16384, 2523 / 32, 3424 / 4096, 2413 / 128, 2392 / 128
    coded = np.tensordot(np.linalg.inv(lms_to_ictcp), planes, 1).clip(0, 1) ** (1 / m2)
    lms = (np.maximum(coded - c1, 0) / (c2 - c3 * coded)) ** (1 / m1)
    rgb = np.tensordot(np.linalg.inv(rgb_to_lms), lms, 1).clip(0, 1) ** m1
    return ((c1 + c2 * rgb) / (1 + c3 * rgb)) ** m2


_CONVERTERS: dict[int, Callable[[Planes], Planes]] = {
    _YCGCO: _convert_ycgco,
    _BT2020_CL: _convert_constant_luminance,
    _ICTCP: _convert_ictcp,
}
