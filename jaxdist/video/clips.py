"""Cut clips from a recording, by stream copy where browsers can play the result."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from jaxdist.io.images import Frame
from jaxdist.io.prefetch import prefetch_items
from jaxdist.progress import report_progress
from jaxdist.video.audio import AudioTrack, ClipPart
from jaxdist.video.concatenation import Concatenation
from jaxdist.video.encoding import TIME_BASE, create_mp4, open_encoder
from jaxdist.video.frames import DecodedFrame, FrameIndices, LazyImage, Recording, Shape
from jaxdist.video.packet_reader import REPLAY_SECONDS, PacketReader
from jaxdist.video.video_file import VideoFile

_MAX_LEAD_IN_SECONDS = REPLAY_SECONDS - 2
"""The frames from the keyframe to the start are stored, but an edit list hides them."""

OpenPath = Callable[[str], AbstractContextManager[Path]]


class _CopyPlan(NamedTuple):
    part: ClipPart
    packet_indices: np.ndarray


def export_clips(
    recording: Recording,
    shape: Shape,
    intervals: Mapping[str, tuple[float, float]],
    open_path: OpenPath,
) -> None:
    """Write each named interval to the path that `open_path(name)` yields.

    The intervals are disjoint and ascending. Each file is demuxed at most four times in all.
    """
    ranges = {name: recording.get_index_range(*times) for name, times in intervals.items()}
    uncopied = {}
    with closing(PacketReader("video")) as video, closing(PacketReader("audio")) as audio:
        for name, indices in report_progress(ranges.items(), "Copying clips", len(ranges)):
            if plans := _plan_copy(_split_clip(recording, indices), video):
                with open_path(name) as path:
                    _copy_clip(path, plans, video, audio)
            elif indices:
                uncopied[name] = indices
    if uncopied:
        _encode_clips(recording, shape, uncopied, open_path)


def join_videos(paths: Sequence[Path], name: str, open_path: OpenPath) -> None:
    """Write these videos one after another, at the first one's size."""
    recording = _LetterboxedConcatenation(Path(name), [VideoFile(path) for path in paths])
    export_clips(recording, recording.shape, {name: (0, math.inf)}, open_path)


def _split_clip(recording: Recording, indices: range) -> list[ClipPart]:
    parts = recording.split_range(indices) if indices else ()
    return [ClipPart(x, y, start - recording.times[indices.start]) for x, y, start in parts]


def _plan_copy(parts: Sequence[ClipPart], reader: PacketReader) -> list[_CopyPlan]:
    """The packets to copy from each part, or nothing if the clip must be encoded."""
    plans = []
    for part in parts:
        file = part.file
        if not (isinstance(file, VideoFile) and file.copy_format):
            return []
        packet_indices = _select_packets(file, part.indices)
        if file.copy_format != parts[0].file.copy_format or not len(packet_indices):
            return []
        plans.append(_CopyPlan(part, packet_indices))
    return plans if plans and _starts_with_intra_frame(plans[0], reader) else []


def _select_packets(file: VideoFile, indices: range) -> np.ndarray:
    """The packets from the previous keyframe on, if they are intact and give consecutive frames."""
    packets, (start, end) = file.packets, file.times[[indices.start, indices.stop]]
    frame_indices, nothing = packets.frame_indices, np.zeros(0, int)
    keyframes = packets.keyframes[frame_indices[packets.keyframes] <= indices.start]
    if not (packets.has_frame_order and len(keyframes)) or frame_indices[keyframes[-1]] < 0:
        return nothing
    first, first_frame, stop_frame = keyframes[-1], frame_indices[keyframes[-1]], indices.stop
    key_time = file.times[first_frame]
    is_damaged = any(gap.start < end and gap.end > key_time for gap in file.container_gaps)
    if is_damaged or start - key_time > _MAX_LEAD_IN_SECONDS:
        return nothing
    later = frame_indices[first:]
    while True:  # B-frames refer to later frames, which the clip must then include.
        window = later[: np.flatnonzero((later >= 0) & (later < stop_frame))[-1] + 1]
        if window.max() < stop_frame:
            break
        stop_frame = window.max() + 1
    if (window < 0).any() or packets.undecodable[first : first + len(window)].any():
        return nothing
    return first + np.flatnonzero(window >= first_frame)  # Without an open GOP's leading frames.


def _starts_with_intra_frame(plan: _CopyPlan, reader: PacketReader) -> bool:
    """A packet is also flagged as a keyframe if it only starts an intra refresh."""
    file, index = plan.part.file, plan.packet_indices[0]
    template = reader.open_stream(file).cctx
    decoder = av.CodecContext.create(template.codec)
    decoder.extradata, frames = template.extradata, []
    with suppress(av.FFmpegError):
        for item in reader.read(file, index, index + 1):
            frames = decoder.decode(item.packet) + decoder.decode(None)
    return any(x.pict_type == av.video.frame.PictureType.I and not x.is_corrupt for x in frames)


def _copy_clip(
    path: Path, plans: Sequence[_CopyPlan], video_reader: PacketReader, audio_reader: PacketReader
) -> None:
    times = np.concatenate(
        [x.file.times[x.file.packets.frame_indices[indices]] + x.shift for x, indices in plans]
    )
    order, ranks = np.argsort(times, kind="stable"), np.arange(len(times))
    ticks = np.maximum.accumulate(np.rint(times[order] / float(TIME_BASE)) - ranks) + ranks
    durations = np.diff(ticks, append=ticks[-1] + round(1 / plans[-1].part.file.fps / TIME_BASE))
    pts, durations = ticks[np.argsort(order)], durations[np.argsort(order)]
    dts = ticks - (ticks - pts).max()
    with create_mp4(path) as output:
        template = video_reader.open_stream(plans[0].part.file)
        stream = output.add_stream_from_template(template, True)
        stream.time_base = TIME_BASE
        if template.sample_aspect_ratio:
            stream.cctx.sample_aspect_ratio = template.sample_aspect_ratio
        audio = AudioTrack(output, audio_reader, [plan.part for plan in plans], -times[0])
        sources = chain.from_iterable(_read_packets(plan, video_reader) for plan in plans)
        for index, source in enumerate(sources):
            packet = av.Packet(bytes(source))
            packet.stream, packet.time_base = stream, TIME_BASE
            packet.pts, packet.dts = int(pts[index]), int(dts[index])
            packet.duration, packet.is_keyframe = int(durations[index]), source.is_keyframe
            output.mux(packet)
            audio.write_until(times[index])
        audio.write_until(math.inf)


def _read_packets(plan: _CopyPlan, reader: PacketReader) -> Iterator[av.Packet]:
    indices, selected = plan.packet_indices, set(plan.packet_indices.tolist())
    items = reader.read(plan.part.file, indices[0], indices[-1] + 1)
    return (item.packet for item in items if item.position in selected)


def _encode_clips(
    recording: Recording, shape: Shape, ranges: Mapping[str, range], open_path: OpenPath
) -> None:
    names, indices = (
        list(ranges),
        np.concatenate([np.arange(x.start, x.stop) for x in ranges.values()]),
    )
    start_times = recording.times[[x.start for x in ranges.values()]]
    items = prefetch_items(recording.read(indices, shape))
    frames = (
        item
        for item in report_progress(items, "Encoding clips", len(indices))
        if isinstance(item, DecodedFrame)
    )
    with closing(PacketReader("audio")) as reader:
        for number, clip in groupby(frames, lambda x: start_times.searchsorted(x.time, "right")):
            name, first = names[number - 1], next(clip)
            first_index = recording.get_index_range(first.time, math.inf).start
            parts = _split_clip(recording, range(first_index, ranges[name].stop))
            with (
                open_path(name) as path,
                open_encoder(path, recording.fps, recording.sample_aspect_ratio) as encoder,
            ):
                audio = AudioTrack(encoder.container, reader, parts)
                for frame in chain([first], clip):
                    encoder.add_frame(frame.time, frame.render_frame())
                    audio.write_until(frame.time - first.time)
                audio.write_until(math.inf)


class _LetterboxedConcatenation(Concatenation):
    """Fits every frame inside the first one's shape."""

    def __init__(self, path: Path, parts: Sequence[Recording]) -> None:
        super().__init__(path, parts)
        self.shape = parts[0].read_first_frame().image.shape

    def _read_images(self, indices: FrameIndices) -> Iterator[tuple[int, LazyImage | str]]:
        for index, image in super()._read_images(indices):
            if isinstance(image, LazyImage) and image.shape != self.shape:
                image = LazyImage(self.shape, partial(_letterbox_image, image))
            yield index, image


def _letterbox_image(image: LazyImage, shape: Shape) -> Frame:
    scale = min(np.divide(shape, image.shape))
    inner_shape = tuple(max(round(side * scale), 1) for side in image.shape)
    margins = [(x // 2, x - x // 2) for x in np.subtract(shape, inner_shape)]
    return np.pad(image.render(inner_shape), [*margins, (0, 0)])
