import socket

import numpy as np
import pytest

from jaxdist import JaxdistError
from jaxdist.video.encoding import write_video
from jaxdist.video.frames import DecodedFrame
from jaxdist.video.recordings import open_recording
from tests.helpers import encode_video

VIDEOS = {
    "plain.mp4": {"movflags": "faststart"},
    "plain.mkv": {},
    "long audio.mkv": {"audio_seconds": 4},
    "long audio é 100%d.mp4": {"audio_seconds": 4, "movflags": "faststart"},
    "mpeg4.avi": {"codec": "mpeg4"},
    "mjpeg.avi": {"codec": "mjpeg", "pixels": "yuvj420p"},
    "vp9.webm": {"codec": "libvpx-vp9"},
}
WITHOUT_DURATION = {"raw.h264": {}, "stream.ts": {}}


def read_video(path):
    numbers, frames = zip(*open_recording(path).read_numbered_frames(), strict=True)
    return list(numbers), np.stack(frames)


@pytest.mark.parametrize("name", VIDEOS | WITHOUT_DURATION)
def test_intact_video_yields_every_frame(tmp_path, clip, name):
    path = encode_video(tmp_path / name, clip[0], **(VIDEOS | WITHOUT_DURATION)[name])
    numbers, frames = read_video(path)
    assert numbers == list(open_recording(path).get_frame_numbers()) == list(range(1, 41))
    assert np.abs(frames.astype(int) - clip[0]).mean() < 6


@pytest.mark.parametrize("name", VIDEOS)
@pytest.mark.parametrize("kept_fraction", [0.6, 0.8])
def test_truncated_video_is_reported(tmp_path, clip, name, kept_fraction):
    path = encode_video(tmp_path / name, clip[0], **VIDEOS[name])
    content = path.read_bytes()
    path.write_bytes(content[: int(kept_fraction * len(content) * (0.8 if "audio" in name else 1))])
    with pytest.raises(JaxdistError, match="cut short"):
        read_video(path)


@pytest.mark.parametrize("angle", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_rotation_tags_are_honoured(tmp_path, clip, angle, mirrored):
    # PyAV's matrix rotates anticlockwise, and then mirrors.
    stored = np.rot90(clip[0][:3, :, :: -1 if mirrored else 1], -angle // 90, (1, 2))
    _, frames = read_video(encode_video(tmp_path / "phone.mp4", stored, turn=(angle, mirrored)))
    assert np.abs(frames.astype(int) - clip[0][:3]).mean() < 6


def test_resolution_change_is_reported(tmp_path, clip):
    parts = [
        encode_video(tmp_path / f"{n}.h264", clip[0][:3, :n].copy()).read_bytes() for n in (96, 48)
    ]
    (tmp_path / "both.h264").write_bytes(b"".join(parts))
    with pytest.raises(JaxdistError, match="frame 4 is 128x48, but earlier frames are 128x96"):
        read_video(tmp_path / "both.h264")


SHORT_GOPS = {
    "b-frames.mp4": {"settings": {"g": "10"}},
    "open gop.mkv": {"settings": {"g": "10", "x264-params": "open-gop=1"}},
    "camera.ts": {"settings": {"g": "10", "bf": "0"}},
    "raw.h264": {"settings": {"g": "10"}},
    "hevc.mp4": {"codec": "libx265", "settings": {"x265-params": "keyint=8:log-level=none"}},
    "mpeg4.avi": {"codec": "mpeg4"},
    "mjpeg.avi": {"codec": "mjpeg", "pixels": "yuvj420p"},
}


@pytest.mark.parametrize("name", SHORT_GOPS)
def test_random_access_equals_sequential_decoding(tmp_path, clip, name):
    video = open_recording(encode_video(tmp_path / name, clip[0], **SHORT_GOPS[name]))
    expected = np.stack([frame for _, frame in video.read_numbered_frames()])
    for indices in (range(17, 40), range(2, 40, 7), [9, 19, 20, 39]):
        np.testing.assert_array_equal(
            [x for _, x in video.read_numbered_frames(indices)], expected[indices]
        )


@pytest.mark.parametrize("name", SHORT_GOPS)
def test_corruption_is_located_and_later_frames_are_decoded(tmp_path, clip, name):
    path = encode_video(tmp_path / name, [*clip[0], *clip[0]], **SHORT_GOPS[name])
    last, content = read_video(path)[1][-1], bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) * 11 // 20] = bytes(
        len(content) * 11 // 20 - len(content) // 2
    )
    path.write_bytes(content)
    frames = []
    with pytest.raises(JaxdistError, match=r"missing 1\.\d\d s to [12]\.\d\d s \(damaged\)"):
        frames.extend(frame for _, frame in open_recording(path).read_numbered_frames())
    assert 50 <= len(frames) < 80
    np.testing.assert_array_equal(frames[-1], last)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".flv", ".ts"])
def test_long_frame_intervals_are_not_gaps(tmp_path, clip, suffix):
    times = np.cumsum([0, *([40] * 12 + [3000]) * 3])
    codec = "mpeg4" if suffix == ".avi" else "libx264"
    path = encode_video(tmp_path / f"a{suffix}", clip[0], codec, milliseconds=times)
    assert read_video(path)[0] == list(range(1, 41))
    assert open_recording(path).times[:-1] == pytest.approx(times / 1000)


@pytest.mark.parametrize("suffix", [".mkv", ".avi"])
def test_non_utf8_metadata_is_ignored(tmp_path, clip, suffix):
    path = encode_video(tmp_path / f"a{suffix}", clip[0], "mpeg4")
    path.write_bytes(path.read_bytes().replace(b"Lav", b"\xb9\xe3\xff"))
    assert len(read_video(path)[0]) == 40


def test_concatenated_transport_streams_keep_their_order(tmp_path, clip):
    parts = [encode_video(tmp_path / "part.ts", part).read_bytes() for part in np.split(clip[0], 2)]
    (tmp_path / "both.ts").write_bytes(b"".join(parts))
    frames = [
        item
        for item in open_recording(tmp_path / "both.ts").read()
        if isinstance(item, DecodedFrame)
    ]
    assert [frame.time for frame in frames] == pytest.approx(np.arange(40) / 25)
    assert np.abs(frames[25].render_frame().astype(int) - clip[0][25]).mean() < 6


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}/a.ts\n#EXT-X-ENDLIST\n"),
        ("master.m3u8", "#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\n{}/a.m3u8\n"),
        ("list.mp4", "ffconcat version 1.0\nfile '{}/a.ts'\n"),
    ],
)
def test_a_local_playlist_makes_no_request(tmp_path, name, text):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        (tmp_path / name).write_text(text.format(f"http://127.0.0.1:{server.getsockname()[1]}"))
        with pytest.raises(JaxdistError, match=name):
            read_video(tmp_path / name)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_frames_over_the_limit_are_refused_from_their_headers(tmp_path):
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W9000 H9000 F25:1 Cmono\nFRAME\n" + bytes(99))
    (tmp_path / "frames").mkdir()
    (tmp_path / "frames/1.pgm").write_bytes(b"P5 9000 9000 255\n" + bytes(99))
    for name in ("huge.y4m", "frames"):
        with pytest.raises(JaxdistError, match="9000x9000, over the limit of 67 megapixels"):
            read_video(tmp_path / name)


def test_odd_dimensions_are_encoded_as_even(tmp_path, clip):
    write_video(tmp_path / "odd.mp4", clip[0][:5, :95, :127].copy(), 30000 / 1001)
    assert read_video(tmp_path / "odd.mp4")[1].shape == (5, 96, 128, 3)
    assert [path.name for path in tmp_path.iterdir()] == ["odd.mp4"]


def test_samples_of_a_long_video_are_its_keyframes(tmp_path):
    frames = (
        np.random.default_rng(0).integers(256, size=(1, 96, 96, 3), dtype=np.uint8).repeat(120, 0)
    )
    clip = open_recording(
        encode_video(tmp_path / "clip.mp4", frames, "mpeg4")
    )  # One in 12 is a keyframe.
    few, many = (clip.select_sample_indices(count, range(120)) for count in (4, 120))
    assert (few, many) == ([0, 36, 72, 108], list(range(120)))
