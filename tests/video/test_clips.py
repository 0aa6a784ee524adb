from contextlib import nullcontext
from fractions import Fraction

import av
import numpy as np
import pytest

from jaxdist.video import packet_reader
from jaxdist.video.clips import export_clips, join_videos
from jaxdist.video.concatenation import Concatenation
from jaxdist.video.recordings import open_recording
from jaxdist.video.video_file import VideoFile
from tests.helpers import encode_video
from tests.video.beeps import (
    SIZE,
    find_beep_times,
    find_flash_times,
    make_flashes,
    read_packets,
    write_beeping_video,
)

SYNC_SECONDS = 0.025
FORMS = {
    "aac.mp4": ({}, True),
    "aac.mkv": ({}, True),
    "aac.flv": ({"settings": {"g": "25", "bf": "0"}}, True),
    "late.ts": ({"clock_seconds": 5000}, True),
    "mp3.mp4": ({"audio": ("libmp3lame", 44100)}, True),
    "g711.mov": ({"audio": ("pcm_alaw", 8000)}, True),
    "pcm.avi": ({"audio": ("pcm_s16le", 16000), "settings": {"g": "25", "bf": "0"}}, True),
    "open_gop.mp4": ({"settings": {"x264-params": "keyint=12:open-gop=1:b-adapt=0"}}, True),
    "opus.webm": ({"codec": "libvpx-vp9", "audio": ("libopus", 48000)}, True),
    "b_frames.avi": ({"audio": ("pcm_s16le", 16000)}, False),
    "mjpeg.avi": ({"codec": "mjpeg", "pixels": "yuvj420p", "audio": ("pcm_u8", 8000)}, False),
    "mpeg4.mp4": ({"codec": "mpeg4"}, False),
    "444.mp4": ({"pixels": "yuv444p"}, False),
}


def export(recording, directory, *intervals):
    names = {f"clip{index}.mp4": interval for index, interval in enumerate(intervals)}
    shape = recording.read_first_frame().image.shape
    export_clips(recording, shape, names, lambda name: nullcontext(directory / name))
    return [directory / name for name in names]


def read_frames(path):
    return np.stack([frame for _, frame in open_recording(path).read_numbered_frames()])


def assert_in_sync(path, expected_times):
    assert find_flash_times(path) == pytest.approx(expected_times, abs=1e-3)
    assert find_beep_times(path) == pytest.approx(expected_times, abs=SYNC_SECONDS)


@pytest.mark.parametrize("name", FORMS)
def test_clips_have_their_frames_and_audio_in_sync(tmp_path, name):
    options, is_copied = FORMS[name]
    times = [2, 3.2, 4.4]
    source = write_beeping_video(tmp_path / name, make_flashes(6, times), times, **options)
    intervals = (0, 0.4), (1.4, 3.6), (3.8, 6)
    _, *clips = export(open_recording(source), tmp_path, *intervals)
    for path, (start, end) in zip(clips, intervals[1:], strict=True):
        assert_in_sync(path, [time - start for time in times if start < time < end])
        expected, actual = (
            read_frames(source)[round(25 * start) : round(25 * end)],
            read_frames(path),
        )
        assert 0 <= len(actual) - len(expected) <= 3 * is_copied  # Those that B-frames refer to.
        assert np.array_equal(actual[: len(expected)], expected) == is_copied
        assert np.abs(actual[: len(expected)].astype(int) - expected).mean() < 3
    if name == "aac.mp4":
        assert set(read_packets(clips[0], "audio")) < set(read_packets(source, "audio"))


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_a_clip_keeps_the_rotation(tmp_path, codec):
    frames = make_flashes(2, [])
    source = write_beeping_video(tmp_path / "in.mp4", frames, [], codec=codec, rotation=90)
    [clip] = export(open_recording(source), tmp_path, (1.2, 2))
    assert np.abs(read_frames(clip)[0].astype(int) - np.rot90(frames[30])).mean() < 3


@pytest.mark.parametrize("parameters", ["keyint=999:scenecut=0", "keyint=25:intra-refresh=1"])
def test_without_a_near_keyframe_a_clip_is_encoded(tmp_path, parameters):
    frames, settings = make_flashes(14, []), {"x264-params": parameters}
    source = encode_video(tmp_path / "in.mp4", frames, settings=settings)
    [clip] = export(open_recording(source), tmp_path, (12.4, 13.4))
    assert len(read_packets(clip)) == 25
    assert np.abs(read_frames(clip).astype(int) - frames[310:335]).mean() < 3


@pytest.mark.parametrize(
    ("suffix", "second_options", "is_copied"),
    [
        (".mp4", {}, True),
        (".ts", {"clock_seconds": 77}, True),
        (".mov", {"codec": "mpeg4", "audio": ("pcm_mulaw", 8000)}, False),
    ],
)
@pytest.mark.parametrize("pause", [0, 1])
def test_a_clip_spans_a_file_boundary(tmp_path, suffix, second_options, is_copied, pause):
    parts = [
        open_recording(write_beeping_video(tmp_path / name, make_flashes(2, [1]), [1], **options))
        for name, options in ((f"a{suffix}", {}), (f"b{suffix}", second_options))
    ]
    recording = Concatenation(tmp_path, parts, [0, 2 + pause])
    [clip] = export(recording, tmp_path, (0.6, 4 + pause))
    assert_in_sync(clip, [0.4, 2.4 + pause])
    expected = np.concatenate([read_frames(part.path) for part in parts])[15:]
    assert len(read_frames(clip)) == len(expected)
    assert np.array_equal(read_frames(clip), expected) == is_copied


@pytest.mark.parametrize("audio", [("aac", 44100), ("pcm_alaw", 8000)])
def test_a_clip_does_not_depend_on_the_others_and_costs_no_pass(tmp_path, monkeypatch, audio):
    source = write_beeping_video(tmp_path / "in.mov", make_flashes(8, []), [6], audio=audio)
    recording, intervals = open_recording(source), [(n + 0.3, n + 0.9) for n in range(8)]
    expected = export(recording, tmp_path, intervals[6])[0].read_bytes()
    calls, demux = [], packet_reader._demux
    monkeypatch.setattr(packet_reader, "_demux", lambda *x: calls.append(x) or demux(*x))
    assert export(recording, tmp_path, *intervals)[6].read_bytes() == expected
    assert len(calls) == 2


def test_joined_videos_may_differ_in_size_and_audio(tmp_path):
    frames = make_flashes(2, [1])
    source = write_beeping_video(tmp_path / "in.mp4", frames, [1])
    [clip] = export(open_recording(source), tmp_path, (0.6, 2))
    portrait = encode_video(tmp_path / "portrait.mp4", np.full((25, 96, 32, 3), 128, np.uint8))
    join_videos([clip, portrait, source], "all.mp4", lambda name: nullcontext(tmp_path / name))
    assert_in_sync(tmp_path / "all.mp4", [0.4, 3.4])
    row = VideoFile(tmp_path / "all.mp4").read_first_frame([40]).render_frame()[SIZE[0] // 2, :, 0]
    assert np.flatnonzero(row > 64).tolist() == list(range(24, 40))
    with av.open(tmp_path / "all.mp4") as file:
        assert file.duration / av.time_base == pytest.approx(4.4, abs=0.05)


def test_audio_stays_in_sync_where_the_clock_is_reset(tmp_path):
    part = write_beeping_video(tmp_path / "part.ts", make_flashes(3, [1]), [1], clock_seconds=9)
    (source := tmp_path / "joined.ts").write_bytes(part.read_bytes() * 2)
    for path in export(open_recording(source), tmp_path, (0.6, 2), (3.6, 5)):
        assert_in_sync(path, [0.4])


def test_a_clip_may_begin_after_the_audio_has_ended(tmp_path):
    source = encode_video(tmp_path / "in.mkv", make_flashes(5, [4]), audio_seconds=1)
    [clip] = export(open_recording(source), tmp_path, (3.6, 5))
    assert find_flash_times(clip) == pytest.approx([0.4])


def test_a_copy_keeps_the_containers_sample_aspect_ratio(tmp_path):
    original = encode_video(tmp_path / "square.mp4", make_flashes(1, []))
    with av.open(original) as source, av.open(tmp_path / "wide.mp4", "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        stream.cctx.sample_aspect_ratio = Fraction(2)
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = stream
            output.mux(packet)
    [clip] = export(open_recording(tmp_path / "wide.mp4"), tmp_path, (0, 1))
    assert read_packets(clip) == read_packets(original)
    assert open_recording(clip).sample_aspect_ratio == 2


def test_a_video_of_one_frame_a_minute_is_copied_whole(tmp_path):
    frames, milliseconds = make_flashes(0.4, []), 60_000 * np.arange(10)
    source = encode_video(tmp_path / "in.mkv", frames, milliseconds=milliseconds)
    [clip] = export(open_recording(source), tmp_path, (0, 600))
    assert read_packets(clip) == read_packets(source)
