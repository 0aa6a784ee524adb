"""Index a video's frames, timestamps and gaps from its packets, without decoding.

Header durations are often absent or wrong, so they are used only to detect truncation.
"""

import math
import re
from array import array
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from jaxtyping import Bool, Float, Int

from jaxdist.config.models import DEFAULT_FPS
from jaxdist.errors import JaxdistError
from jaxdist.video.frames import TRUNCATED_CAUSE, Gap

# These demuxers skip corrupt data silently: more bytes than this between two packets are junk.
_MAX_OVERHEAD_BYTES = {"matroska,webm": 160, "flv": 160, "avi": 160, "asf": 4096}
_MAX_LOST_FRAMES = 100_000
_TS_PACKET_BYTES = (188, 192, 204)
_MPEG_CLOCK_SECONDS = 2**33 / 90_000
_MIN_STEP_FRACTION = 0.75
"""A shorter `dts` step, relative to the frame period, means that two recordings overlap."""
_MIN_PLACEHOLDER_FRAME_COUNT = 2**30
"""Muxers that cannot seek back to the header write this, or more."""
# x265 flags no recovery point, but starts each refresh cycle with a video parameter set.
_HEVC_PARAMETER_SET = b"\x40\x01\x0c\x01\xff\xff"
# A lost disk sector reads as zeros. In Annex B, only a start code may follow zeros.
_ZEROED_BYTES = re.compile(b"\0" * 16 + b"[^\0\1]")


class PacketIndex(NamedTuple):
    """Packets are in decoding order."""

    frame_indices: Int[np.ndarray, " packets"]
    """The presentation index of each packet, or -1 if an edit list discards it."""
    keyframes: Int[np.ndarray, " keyframes"]
    undecodable: Bool[np.ndarray, " packets"]
    """True from a corrupt packet to the next keyframe."""
    refresh_end: int
    """The packet after the first refresh cycle, if HEVC starts in an intra refresh; else 0."""
    has_frame_order: bool
    """If False, `frame_indices` is approximate: decode from the start and count the frames."""
    times: Float[np.ndarray, " edges"]
    container_gaps: list[Gap]


def index_packets(
    path: Path, container: InputContainer, stream: av.VideoStream, fps: float | None
) -> PacketIndex:
    """`fps` is used only if the video has no timestamps."""
    table, truncated = _read_packet_table(container, stream)
    if not len(table):
        raise JaxdistError(f"{path}: contains no frames; it may be cut short")
    pts, dts, duration, is_key, discarded, corrupt, after_junk, starts_refresh = table.T
    format_name = container.format.name
    times: np.ndarray = np.array(np.where(np.isnan(pts), dts, pts))
    is_raw = container.format.flags & av.format.Flags.no_timestamps.value
    has_timestamps = not is_raw and not np.isnan(times).any()
    has_frame_order = not stream.cctx.has_b_frames or (
        has_timestamps and not np.isnan(pts).any() and format_name != "avi"
    )
    nominal_fps = stream.guessed_rate or stream.average_rate or DEFAULT_FPS
    period = 1 / float(fps if fps and not has_timestamps else nominal_fps)
    if has_timestamps:
        times = times if has_frame_order or np.isnan(dts).any() else dts
        times, resets = _remove_clock_resets(times, dts, is_key, period, format_name)
        # Where recordings were concatenated, the demuxer flags the preceding packets.
        corrupt = corrupt * (np.convolve(resets, np.ones(4))[3:] == 0)
    else:
        times = np.arange(len(table)) * period
    if len(times) > 1:
        period = float(np.median(np.diff(np.sort(times)))) or period

    truncated |= format_name == "asf" and _is_asf_truncated(path)
    # These headers give every stream the duration of the longest, which may be the audio.
    has_duration = has_timestamps and (truncated or format_name not in ("asf", "wtv"))
    declared_end = _get_declared_end(container, stream) if has_duration else None
    end = np.max(times + np.maximum(duration, period))
    shortfall = declared_end - end if declared_end and end < declared_end - 1.5 * period else 0
    is_avi = format_name == "avi"
    # Frequent junk is padding, as is junk in an AVI that has all its declared frames.
    is_complete_avi = is_avi and declared_end and not shortfall
    after_junk = after_junk * (after_junk.mean() < 0.1 and not is_complete_avi)
    if is_avi and after_junk.any():  # AVI timestamps only count packets.
        times, shortfall = times + shortfall * (after_junk.cumsum() > 0), 0
    jumps = np.diff(np.maximum.accumulate(times), prepend=np.inf) > 1.5 * period
    errors = (corrupt > 0) | ((after_junk > 0) & jumps)

    times = times - times[discarded == 0].min(initial=np.inf)
    # Packets may be lost after a corrupt packet, or before one that follows junk.
    spans = (times[max(i - 1, 0) : i + 1 + 2 * int(corrupt[i])] for i in np.flatnonzero(errors))
    gaps = [Gap(round(max(x.min(), 0), 6), round(max(x.max(), 0), 6), "damaged") for x in spans]
    frame_indices, frame_times = _build_timeline(times, discarded == 0, gaps, period)
    if shortfall:
        gaps.append(Gap(frame_times[-1], round(frame_times[-1] + shortfall, 6), TRUNCATED_CAUSE))
    elif truncated:
        gaps.append(Gap(frame_times[-1], math.inf, TRUNCATED_CAUSE))
    if format_name == "apng":  # It flags frames that overwrite only a part of the canvas.
        is_key = np.arange(len(table)) == 0
    valid_keyframes = (is_key > 0) & (corrupt == 0)
    undecodable = _find_last_true(errors) > _find_last_true(valid_keyframes)
    keyframes, refreshes = np.flatnonzero(valid_keyframes), np.flatnonzero(starts_refresh)
    refresh_end = int(refreshes[1]) if len(refreshes) > 1 else 0
    return PacketIndex(
        frame_indices, keyframes, undecodable, refresh_end, has_frame_order, frame_times, gaps
    )


def _remove_clock_resets(
    times: np.ndarray, dts: np.ndarray, is_key: np.ndarray, period: float, format_name: str
) -> tuple[np.ndarray, np.ndarray]:
    """Make `times` continuous where the clock steps back or wraps, and flag those packets."""
    known = np.flatnonzero(~np.isnan(dts))
    steps = np.diff(dts[known])
    is_mpeg = format_name in ("mpegts", "mpeg")
    if is_mpeg:  # FFmpeg takes a large step back for a wrap, and adds the clock's range.
        wrap_counts = np.rint(steps / _MPEG_CLOCK_SECONDS)
        steps = steps - wrap_counts * _MPEG_CLOCK_SECONDS
        offsets = np.zeros(len(times))
        offsets[known[1:]] = wrap_counts * _MPEG_CLOCK_SECONDS
        delays = np.nan_to_num(np.rint((times - dts) / _MPEG_CLOCK_SECONDS))
        times = times - offsets.cumsum() - delays * _MPEG_CLOCK_SECONDS
    if (steps > 0).any():
        period = float(np.median(steps[steps > 0]))
    # Other containers have jitter and repeated timestamps, but no overlapping recordings.
    is_reset = steps <= 0 if is_mpeg else steps < -period
    resets, shifts = np.zeros(len(times), bool), np.zeros(len(times))
    resets[known[1:]] = is_reset
    shifts[resets] = period - steps[is_reset]
    times = times + shifts.cumsum()
    # `dts` lags by a delay that may change between recordings, so align each at its keyframe.
    if is_mpeg:
        resets[1:] |= (is_key[1:] > 0) & (times[1:] <= np.maximum.accumulate(times)[:-1])
    edges, shifts = np.r_[0, np.flatnonzero(resets & (is_key > 0))], np.zeros(len(times))
    overlaps = np.maximum.reduceat(times, edges)[:-1] - np.minimum.reduceat(times, edges)[1:]
    shifts[edges[1:]] = overlaps + period
    resets[known[1:]] |= is_mpeg & (steps < _MIN_STEP_FRACTION * period)
    return times + shifts.cumsum(), resets


def _build_timeline(
    times: np.ndarray, visible: np.ndarray, gaps: list[Gap], period: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each packet's frame index, and each frame's time. Frames lost in `gaps` keep an index."""
    order = np.flatnonzero(visible)[np.argsort(times[visible], kind="stable")]
    starts = times[order]
    in_gap = np.zeros(len(starts), bool)
    for gap in gaps:  # Decoding order differs from presentation order by a few frames.
        in_gap |= (starts >= gap.start - 4 * period) & (starts < gap.end)
    steps = np.rint(np.diff(starts, append=starts[-1:]) / period).astype(int)
    counts = np.where(in_gap & (steps < _MAX_LOST_FRAMES), np.maximum(steps, 1), 1)
    frame_indices = np.full(len(times), -1)
    frame_indices[order] = indices = counts.cumsum() - counts
    starts = (starts - indices * period).repeat(counts) + np.arange(counts.sum()) * period
    return frame_indices, np.round(np.append(starts, starts[-1:].sum() + period), 6) + 0.0


def _read_packet_table(
    container: InputContainer, stream: av.VideoStream
) -> tuple[np.ndarray, bool]:
    """A row for each video packet, and whether the file is visibly truncated."""
    format_name, time_base = container.format.name, float(stream.time_base or 0)
    rows, end_offset, junk, last = array("d"), 0, False, None
    is_annex_b = format_name in ("h264", "hevc")
    awaits_keyframe, ends_in_packet = stream.cctx.name == "hevc", False
    try:
        for packet in container.demux():
            if packet.size:
                ends_in_packet = packet.is_corrupt
            if packet.pos is not None:
                junk |= 0 < end_offset < packet.pos - _MAX_OVERHEAD_BYTES.get(format_name, math.inf)
                end_offset = max(end_offset, packet.pos) + packet.size  # Lacing repeats `pos`.
            if packet.stream_index == stream.index and packet.size:
                timestamps = packet.pts, packet.dts, packet.duration or 0
                rows.extend(math.nan if x is None else x * time_base for x in timestamps)
                corrupt = packet.is_corrupt or (is_annex_b and _ZEROED_BYTES.search(bytes(packet)))
                awaits_keyframe = awaits_keyframe and not packet.is_keyframe
                refresh = awaits_keyframe and _HEVC_PARAMETER_SET in bytes(packet)
                rows.extend([packet.is_keyframe, packet.is_discard, bool(corrupt), junk, refresh])
                junk, last = False, packet
    except av.FFmpegError:
        truncated = True
    else:
        file_size = container.size or 0
        truncated = format_name == "mpegts" and all(file_size % n for n in _TS_PACKET_BYTES)
        if format_name == "gif" and last:
            truncated = not bytes(last).endswith(b"\0;")
        truncated |= ends_in_packet and not _get_declared_end(container, stream)
    return np.frombuffer(rows).reshape(-1, 8), truncated


def _is_asf_truncated(path: Path) -> bool:
    """An ASF file is a header object and a data object. Each has a 16-byte GUID, then its size."""
    with path.open("rb") as file:
        header_size = int.from_bytes(file.read(24)[16:], "little")
        file.seek(min(header_size, file_size := path.stat().st_size))
        return header_size + int.from_bytes(file.read(24)[16:], "little") > file_size


def _find_last_true(flags: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1))


def _get_declared_end(container: InputContainer, stream: av.VideoStream) -> float | None:
    """The video stream's end time in seconds, according to the header. Audio may end later."""
    if stream.frames >= _MIN_PLACEHOLDER_FRAME_COUNT:
        return None
    if container.format.name == "avi" and stream.time_base:
        return float(stream.frames * stream.time_base)
    if container.duration_estimation_method in ("pts", "bitrate"):
        return None
    if stream.duration and stream.time_base:
        return float(((stream.start_time or 0) + stream.duration) * stream.time_base)
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        return int(tag[1]) * 3600 + int(tag[2]) * 60 + float(tag[3])
    if container.duration and len(container.streams) == 1:
        return container.duration / av.time_base
    return None
