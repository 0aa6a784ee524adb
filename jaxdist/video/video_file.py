"""Video files, through PyAV."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from jaxdist.errors import translate_errors
from jaxdist.io.depth import IntensityRange
from jaxdist.video import colour, decoding
from jaxdist.video.frames import FrameIndices, LazyImage, Recording
from jaxdist.video.packets import index_packets

_INTENSITY_SAMPLE_COUNT = 16
_MAX_REORDERED_FRAMES = 16
_IN_BAND_FORMAT_FLAGS = (av.format.Flags.ts_discont | av.format.Flags.no_timestamps).value
_REFRESH_GOP_COUNT = 2
"""With B-frames, an intra refresh can last slightly longer than one keyframe interval."""

_Decoded = tuple[int, av.VideoFrame | None]
_Result = tuple[int, av.VideoFrame | str]


class VideoFile(Recording):
    """Frames are numbered from 1, with the display matrix applied."""

    def __init__(self, path: Path, fps: float | None = None) -> None:
        self.path, self._preroll_gop_count = path, 0
        with self.open_stream() as (container, stream):
            self.packets = index_packets(path, container, stream, fps)
            self.sample_aspect_ratio = decoding.get_sample_aspect_ratio(stream)
            codec = stream.cctx
            # In other streams, a packet without a frame may be a filler or one interlaced field.
            self._one_frame_per_packet = codec.name in ("h264", "hevc") and codec.field_order < 2
            self.metadata = {key.lower(): text for key, text in container.metadata.items()}
            self.copy_format = decoding.get_copy_format(stream)
            self.audio_format = decoding.get_audio_format(container)
        self.times, self.container_gaps = self.packets.times, self.packets.container_gaps
        self.keyframe_indices = self.packets.frame_indices[self.packets.keyframes].tolist()

    def _read_images(self, indices: FrameIndices) -> Iterator[tuple[int, LazyImage | str]]:
        matrix = None
        for index, frame in self._read_frames(indices):
            if isinstance(frame, str):
                yield index, frame
                continue
            matrix = decoding.get_display_matrix(frame) if matrix is None else matrix
            is_deep = frame.format.components[0].bits > 8
            intensity_range = self._intensity_range if is_deep else None
            yield index, decoding.apply_display_matrix(frame, matrix, intensity_range)

    @cached_property
    def _intensity_range(self) -> IntensityRange | None:
        """The same for every frame, whichever frames are requested."""

        def read_frames(indices: Sequence[int]) -> Iterator[av.VideoFrame]:
            items = self._read_frames(np.unique(indices))
            return (frame for _, frame in items if not isinstance(frame, str))

        first = next(read_frames(range(self.length)), None)
        if first is None or not colour.may_need_stretching(first):
            return None
        indices = self.select_sample_indices(_INTENSITY_SAMPLE_COUNT, range(self.length))
        frames = (x for x in read_frames(indices) if x.format.name == first.format.name)
        return colour.estimate_stretch_range(first, frames)

    @cached_property
    def _lead_in_count(self) -> int:
        """The number of initial frames that refer to frames from before the start of the file.

        A stream copy or a capture may begin in mid-GOP, in an open GOP, or in an intra refresh.
        """
        packets = self.packets
        items = self._decode_packets(np.arange(self.length), preroll=0)
        index, frame = next(items, (0, None))
        if frame is None or not (index == 0 or packets.refresh_end or self._has_intact_start()):
            return 0
        decoded = [index, *(index for index, _ in islice(items, _MAX_REORDERED_FRAMES + 1))]
        skipped = np.setdiff1d(np.arange(max(decoded[:2])), decoded)
        return int(np.count_nonzero(packets.frame_indices[skipped] >= 0))

    def _has_intact_start(self) -> bool:
        """Whether the first packet decodes, if only in part. Damage can clear `is_keyframe`."""
        with self.open_stream() as (container, stream):
            stream.cctx.options["flags2"] = "showall"
            # In these formats, the parameter sets may arrive only with the first keyframe.
            is_in_band = container.format.flags & _IN_BAND_FORMAT_FLAGS
            index = min(self.packets.keyframes, default=0) if is_in_band else 0
            stored = (packet for packet in container.demux(stream) if packet.size)
            packet = av.Packet(bytes(next(islice(stored, index, None))))  # Without `is_discard`.
            decoded = _decode_packet(stream.cctx, packet, 0) + _decode_packet(stream.cctx, None, 0)
        return any(frame for _, frame in decoded)

    def _read_frames(self, indices: FrameIndices) -> Iterator[_Result]:
        """Yield each requested frame or the cause of its loss, except in the lead-in."""
        preroll = self._preroll_gop_count
        for index, frame in self._match_frames(indices, preroll):
            is_lost = isinstance(frame, str)
            if is_lost and index < self._lead_in_count:
                continue
            if is_lost and not preroll and self.packets.has_frame_order:
                # A keyframe may only start an intra refresh, so retry from an earlier one.
                self._preroll_gop_count = _REFRESH_GOP_COUNT
                yield from self._read_frames(indices[indices >= index])
                return
            # Where timestamps tie, the first decodable frame is sorted into the lead-in.
            if not (is_lost and 0 < index == self._lead_in_count):
                yield index, frame

    def _match_frames(self, indices: FrameIndices, preroll: int) -> Iterator[_Result]:
        done_count, damaged, has_frames = 0, self._one_frame_per_packet, False
        for frame_index, frame in self._decode_valid_frames(indices, preroll):
            if frame is None:
                damaged = True
                continue
            reached = int(np.searchsorted(indices, frame_index))
            yield from ((int(lost), "damaged") for lost in indices[done_count:reached] if damaged)
            if done_count <= reached < len(indices) and indices[reached] == frame_index:
                yield frame_index, frame
                reached, has_frames = reached + 1, True
            done_count, damaged = max(done_count, reached), self._one_frame_per_packet
            if done_count == len(indices):
                return
        if damaged or not has_frames:
            yield from ((int(lost), "damaged, or cut short") for lost in indices[done_count:])

    def _decode_valid_frames(self, indices: FrameIndices, preroll: int) -> Iterator[_Decoded]:
        """Yield frames with their indices; None from a decoding error to the next keyframe."""
        packets, keyframes = self.packets, set(self.packets.keyframes.tolist())
        count, error_index = min(keyframes, default=0), None
        if self._one_frame_per_packet and not packets.has_frame_order:
            count = self._lead_in_count
        # After an HEVC intra refresh, FFmpeg flags every frame until a keyframe as corrupt.
        flags_start = min(keyframes, default=math.inf) if packets.refresh_end else 0
        for index, frame in self._decode_packets(indices, preroll):
            if frame is None or (frame.is_corrupt and index >= flags_start):
                error_index = max(index, error_index or 0)
            elif index in keyframes and (
                self._one_frame_per_packet if error_index is None else index > error_index
            ):
                error_index, count = None, max(count, int(packets.frame_indices[index]))
            frame_index = int(packets.frame_indices[index]) if packets.has_frame_order else count
            count += frame is not None
            yield frame_index, frame if error_index is None else None

    def _decode_packets(self, indices: FrameIndices, preroll: int) -> Iterator[_Decoded]:
        """Yield each decoded frame, or None for an error, with the index of its packet."""
        packets = self.packets
        requested = np.isin(packets.frame_indices, indices) | (not packets.has_frame_order)
        needed = self._select_packets(requested, preroll)
        submitted = np.append(needed & ~packets.undecodable, False)
        if len(packets.keyframes) and not packets.refresh_end:
            submitted[: packets.keyframes[0]] = False
        with self.open_stream() as (container, stream), suppress(av.FFmpegError):
            decoder = stream.cctx
            # With several threads, corruption in a raw stream's last frames can go unflagged.
            decoder.thread_type, decoder.thread_count = "AUTO", 0 if packets.has_frame_order else 1
            if decoder.name == "mjpeg":  # It conceals errors by default.
                decoder.options["err_detect"] = "explode"
            if packets.refresh_end:
                decoder.options["flags"] = "output_corrupt"
            stored = (packet for packet in container.demux(stream) if packet.size)
            for index, packet in zip(range(len(np.trim_zeros(needed, "b"))), stored, strict=False):
                if submitted[index]:
                    packet.pts = packet.dts = index
                    # Skipping delays the frame at which FFmpeg considers a refresh complete.
                    decoder.skip_frame = "DEFAULT" if requested[index] or preroll else "NONREF"
                    decoded = _decode_packet(decoder, packet, index)
                    if not submitted[index + 1]:
                        decoded += _decode_packet(decoder, None, index)
                        decoder.flush_buffers()
                    yield from (item for item in decoded if item[0] >= packets.refresh_end)
                elif needed[index] and packets.undecodable[index]:
                    yield index, None

    def _select_packets(self, requested: np.ndarray, preroll: int) -> np.ndarray:
        """Select each requested packet, those from its keyframe on, and `preroll` earlier GOPs."""
        frame_indices = self.packets.frame_indices
        keyframes = np.union1d([0], self.packets.keyframes)
        last = np.flatnonzero(requested)
        key = np.searchsorted(keyframes, last, "right") - 1
        # The leading frames of an open GOP also refer to the previous GOP.
        key -= frame_indices[last] < frame_indices[keyframes[key]]
        edges = np.zeros(len(requested) + 1, int)
        np.add.at(edges, keyframes[np.maximum(key - preroll, 0)], 1)
        np.add.at(edges, last + 1, -1)
        return edges.cumsum()[:-1] > 0

    @contextmanager
    def open_stream(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        with translate_errors(self.path, "not a video, or cut short", av.FFmpegError, OSError):
            # The whitelist stops a playlist from making network requests.
            options = {**decoding.DECODER_OPTIONS, "protocol_whitelist": "file"}
            container = av.open(f"file:{self.path}", options=options)
        with container:
            yield container, decoding.select_video_stream(self.path, container)


def _decode_packet(
    decoder: av.VideoCodecContext, packet: av.Packet | None, index: int
) -> list[_Decoded]:
    try:
        return [(index if x.pts is None else x.pts, x) for x in decoder.decode(packet)]
    except av.FFmpegError:
        # Frame threading delays an error by `thread_count - 1` packets.
        is_delayed = packet is not None and decoder.active_thread_type.name == "FRAME"
        return [(max(index - is_delayed * (decoder.thread_count - 1), 0), None)]
