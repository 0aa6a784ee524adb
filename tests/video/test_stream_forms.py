"""Intact streams are not reported as damaged, and yield the right frames at the right times."""

import io

import av
import numpy as np
import pytest

from jaxdist import JaxdistError
from jaxdist.video.encoding import write_video
from jaxdist.video.recordings import open_recording
from tests.helpers import encode_video

FRAME_COUNT = 80
INTRA_REFRESH = {"x264-params": "intra-refresh=1:keyint=10:scenecut=0:bframes=0"}
GOP_STRUCTURES = {
    "intra refresh": ("libx264", INTRA_REFRESH),
    "intra refresh, B-frames": ("libx264", {"x264-params": "intra-refresh=1:keyint=10:bframes=2"}),
    "open H.264": ("libx264", {"x264-params": "open-gop=1:keyint=10:scenecut=0:b-adapt=0"}),
    "open HEVC": ("libx265", {"x265-params": "keyint=10:scenecut=0:b-adapt=0:log-level=none"}),
    "open MPEG-2": ("mpeg2video", {"g": "12", "bf": "2"}),
    "HEVC intra refresh": (
        "libx265",
        {"x265-params": "intra-refresh=1:keyint=10:bframes=0:log-level=none"},
    ),
}


@pytest.fixture(scope="module")
def frames():
    """A static texture with a bar that moves, so that each frame is different."""
    texture = np.random.default_rng(0).integers(40, 140, (8, 16, 1), np.uint8)
    frames = np.tile(texture.repeat(8, axis=0).repeat(8, axis=1), (FRAME_COUNT, 1, 1, 3))
    for index, frame in enumerate(frames):
        frame[16:48, index : index + 24] = 230
    return frames


def read_frames(path, indices=None):
    return dict(open_recording(path).read_numbered_frames(indices))


def identify_frame(frame, frames):
    errors = np.abs(frames[..., 1].astype(np.int16) - frame[..., 1]).mean(axis=(1, 2))
    assert errors.min() < 4
    return int(errors.argmin())


def remux_video(source, target, transform_packets, **options):
    with av.open(source) as reader, av.open(target, "w", **options) as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        for packet in transform_packets([x for x in reader.demux(video=0) if x.size]):
            packet.stream = stream
            writer.mux(packet)
    return target


@pytest.mark.parametrize("structure", GOP_STRUCTURES)
@pytest.mark.parametrize("suffix", [".mp4", ".ts"])
def test_seeking_equals_sequential_decoding(tmp_path, frames, structure, suffix):
    codec, settings = GOP_STRUCTURES[structure]
    path = encode_video(tmp_path / f"a{suffix}", frames, codec, settings=settings)
    expected = np.stack(list(read_frames(path).values()))
    samples = open_recording(path).select_sample_indices(6, range(FRAME_COUNT))
    for indices in (range(0, FRAME_COUNT, 5), range(41, FRAME_COUNT), samples, [70]):
        np.testing.assert_array_equal(list(read_frames(path, indices).values()), expected[indices])


@pytest.mark.parametrize("structure", GOP_STRUCTURES)
@pytest.mark.parametrize("at_keyframe", [False, True])
def test_undecodable_leading_frames_are_skipped(tmp_path, frames, structure, at_keyframe):
    def drop_leading_packets(packets):
        keyframes = (index for index in range(5, 30) if packets[index].is_keyframe)
        return packets[next(keyframes, 10) if at_keyframe else 15 :]

    codec, settings = GOP_STRUCTURES[structure]
    source = encode_video(tmp_path / "a.ts", frames, codec, settings=settings)
    path = remux_video(source, tmp_path / "cut.ts", drop_leading_packets)
    recording, decoded = open_recording(path), read_frames(path)
    source_indices = [identify_frame(frame, frames) for frame in decoded.values()]
    assert source_indices == list(range(source_indices[0], FRAME_COUNT))
    assert source_indices[0] <= 40
    assert list(decoded) == list(range(min(decoded), recording.length + 1))
    strided = read_frames(path, range(0, recording.length, 3))
    assert list(strided) == [number for number in decoded if number % 3 == 1]


def test_raw_stream_that_starts_in_an_open_gop_has_consecutive_frames(tmp_path, frames):
    codec, settings = GOP_STRUCTURES["open H.264"]
    path = encode_video(tmp_path / "a.h264", frames, codec, settings=settings)
    path.write_bytes(path.read_bytes()[path.stat().st_size // 3 :])
    length = open_recording(path).length
    offsets = {identify_frame(x, frames) - number for number, x in read_frames(path).items()}
    assert offsets == {FRAME_COUNT - 1 - length}


@pytest.mark.parametrize("structure", ["open H.264", "open HEVC", "intra refresh"])
def test_corrupt_first_keyframe_is_reported(tmp_path, frames, structure):
    codec, settings = GOP_STRUCTURES[structure]
    path = encode_video(tmp_path / "a.mp4", frames, codec, settings=settings)
    with av.open(path) as container:
        packet = next(container.demux(video=0))
    content = bytearray(path.read_bytes())
    content[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    path.write_bytes(content)
    with pytest.raises(JaxdistError, match=r"missing 0\.00 s to .* \(damaged\)"):
        read_frames(path)


@pytest.mark.parametrize("suffix", [".wmv", ".flv", ".avi", ".ts"])
@pytest.mark.parametrize("audio_seconds", [4, 9])
def test_longer_audio_is_not_truncation(tmp_path, frames, suffix, audio_seconds):
    codec = "wmv2" if suffix == ".wmv" else "libx264"
    path = encode_video(tmp_path / f"a{suffix}", frames, codec, audio_seconds=audio_seconds)
    assert len(read_frames(path)) == FRAME_COUNT


@pytest.mark.parametrize("kept_fraction", [0.3, 0.55, 0.8, 0.97])
def test_truncated_wmv_is_reported(tmp_path, frames, kept_fraction):
    path = encode_video(tmp_path / "a.wmv", frames, "wmv2")
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(JaxdistError, match="cut short"):
        read_frames(path)


class Pipe(io.RawIOBase):
    """An output that cannot seek."""

    def __init__(self):
        self.content = bytearray()

    def writable(self):
        return True

    def write(self, data):
        self.content += data
        return len(data)


@pytest.mark.parametrize(
    ("suffix", "codec"), [("avi", "mpeg4"), ("ivf", "libvpx"), ("asf", "wmv2"), ("flv", "flv")]
)
def test_piped_output_is_truncated_only_if_a_packet_is(tmp_path, frames, suffix, codec):
    path = encode_video(tmp_path / f"a.{suffix}", frames, codec)
    path.write_bytes(remux_video(path, Pipe(), list, format=suffix).content)
    assert len(read_frames(path)) == FRAME_COUNT
    with av.open(path) as container:
        keyframes = [x for x in container.demux(video=0) if x.is_keyframe]
    path.write_bytes(path.read_bytes()[: keyframes[-1].pos + keyframes[-1].size // 2])
    with pytest.raises(JaxdistError, match="cut short"):
        read_frames(path)


def test_avi_with_an_unfinished_header_is_read(tmp_path, frames):
    path = encode_video(tmp_path / "a.avi", frames, "mpeg4")
    content = bytearray(path.read_bytes().partition(b"idx1")[0])
    for tag, offset in [(b"RIFF", 4), (b"avih", 24), (b"strh", 40), (b"movi", -4)]:
        start = content.index(tag) + offset
        content[start : start + 4] = bytes(4)
    path.write_bytes(content)
    assert len(read_frames(path)) == FRAME_COUNT


WRAP_MILLISECONDS = 2**33 // 90


@pytest.mark.parametrize("b_frame_counts", [("0", "0"), ("3", "3"), ("3", "0")])
@pytest.mark.parametrize(
    ("start", "step"),
    [(10_000, -step) for step in (40, 80, 200, 5000)]
    + [(500_000, -400_000), (40_000_000, -39_000_000)]
    + [(WRAP_MILLISECONDS - offset, 0) for offset in (1000, 1600, 2500)],
)
def test_clock_that_steps_back_or_wraps_is_continued(tmp_path, frames, start, step, b_frame_counts):
    times = start + 40 * np.arange(FRAME_COUNT) + step * (np.arange(FRAME_COUNT) >= 40)
    content = b""
    for half, count in zip((slice(40), slice(40, None)), b_frame_counts, strict=True):
        if not step and half.start is None:  # A wrap happens within one recording.
            half = slice(None)
        elif not step:
            break
        path = encode_video(
            tmp_path / "a.ts", frames[half], milliseconds=times[half], settings={"bf": count}
        )
        content += path.read_bytes()
    path.write_bytes(content)
    assert [identify_frame(x, frames) for x in read_frames(path).values()] == [*range(FRAME_COUNT)]
    assert open_recording(path).times == pytest.approx(np.arange(FRAME_COUNT + 1) / 25, abs=1e-3)


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 1), (1, 4000), (4000, 2)])
def test_tiny_and_thin_frames_are_encoded_decoded_and_scaled(tmp_path, shape):
    write_video(path := tmp_path / "a.mp4", np.full((3, *shape, 3), 200, np.uint8), 25)
    decoded = open_recording(path).read_first_frame()
    for size in (shape, tuple(-(-side // 8) for side in shape)):
        np.testing.assert_allclose(decoded.render_frame(size), np.full((*size, 3), 200), atol=3)
