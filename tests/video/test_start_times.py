from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from jaxdist.io.timestamps import parse_name_datetime
from jaxdist.video.concatenation import arrange_files, sort_by_start_time
from jaxdist.video.frames import Gap, merge_gaps
from jaxdist.video.recordings import open_recording
from jaxdist.video.start_times import read_start_time
from jaxdist.video.timeline import StartTime, locate_time
from tests.helpers import write_images
from tests.video.beeps import make_flashes, write_beeping_video

EVENING = datetime(2024, 3, 5, 21, 30, 7)
CREATED = {"creation_time": "2023-01-02T03:04:05Z"}
APPLE_KEY = "com.apple.quicktime.creationdate"


@pytest.mark.parametrize(
    ("stem", "expected"),
    [
        ("VID_20240305_213007", "2024-03-05T21:30:07"),
        ("ch01_20240305213007_20240305220000", "2024-03-05T21:30:07"),
        ("2024_0305_213007_001F", "2024-03-05T21:30:07"),
        ("20240305_213007_001", "2024-03-05T21:30:07"),
        ("20240305_000000", "2024-03-05T00:00:00"),
        ("PXL_20240305_213007250", "2024-03-05T21:30:07.250000"),
        ("Recording 2024-03-05 at 9.30.07 PM", "2024-03-05T21:30:07"),
        ("20240305T213007Z", "2024-03-05T21:30:07+00:00"),
        ("2024-03-05T21-30-07+0100", "2024-03-05T21:30:07+01:00"),
        ("2024-03-05T21-30-07-05-00", "2024-03-05T21:30:07"),
        ("5 Mar 2024 21.30", "2024-03-05T21:30:00"),
        ("25-03-2024 21.30.07", "2024-03-25T21:30:07"),
        ("door-1709674207", "2024-03-05T21:30:07+00:00"),
        ("05-03-2024 21.30.07", None),
        ("240305_213007", None),
        ("20240305_0001", None),
        ("2024-03-05", None),
        ("20241305_213007", None),
        ("IMAG0042", None),
        ("03050012", None),
    ],
)
def test_a_name_gives_a_time_only_if_it_is_unambiguous(stem, expected):
    parsed = parse_name_datetime(stem)
    assert (parsed and parsed[0].isoformat()) == expected


@pytest.mark.parametrize(
    ("name", "metadata", "expected"),
    [
        ("a.mp4", {}, None),
        ("a.mp4", CREATED, ("2023-01-02T03:04:05", "container")),
        ("a.mkv", CREATED, ("2023-01-02T03:04:05", "container")),
        ("a.avi", {"date": "2023-01-02 03:04:05"}, ("2023-01-02T03:04:05", "container")),
        ("a.mp4", {"date": "2023-01-02"}, None),
        ("a.mp4", {"creation_time": "1970-01-01T00:00:09Z"}, None),
        ("a.mkv", {"creation_time": "2001-01-01T00:00:00Z"}, None),
        ("20240305_213007.mp4", CREATED, ("2024-03-05T21:30:07", "file name")),
        (
            "a.mkv",
            CREATED | {APPLE_KEY: "2023-01-02T04:04:05+0100"},
            ("2023-01-02T04:04:05+01:00", "container"),
        ),
        (
            "a.mkv",
            CREATED | {"com.android.version": "14"},
            ("2023-01-02T03:04:04", "container end time"),
        ),
    ],
)
def test_a_videos_start_time_has_no_guessed_time_zone(tmp_path, name, metadata, expected):
    path = write_beeping_video(tmp_path / name, make_flashes(1, []), [], metadata=metadata)
    start_time = read_start_time(open_recording(path))
    assert (start_time and (start_time.value.isoformat(), start_time.source)) == expected


def test_exif_dates_photographs_and_a_video_with_a_thumbnail(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(0x8769).update({0x9003: "2024:03:05 21:30:07", 0x9011: "-05:00"})
    for name in ("a.jpg", "MVI_1.THM"):
        Image.new("RGB", (8, 8)).save(tmp_path / name, "JPEG", exif=exif)
    video = write_beeping_video(tmp_path / "MVI_1.MOV", make_flashes(1, []), [], metadata=CREATED)
    for path in (tmp_path, video):
        value, source, _ = read_start_time(open_recording(path))
        assert (value.isoformat(), source) == ("2024-03-05T21:30:07-05:00", "EXIF")


def test_a_tag_that_is_not_utf8_is_ignored(tmp_path):
    metadata = {"title": "cafe!", "date": "2023-01-02 03:04:05"}
    path = write_beeping_video(tmp_path / "a.avi", make_flashes(1, []), [], metadata=metadata)
    path.write_bytes(path.read_bytes().replace(b"cafe!", b"caf\xe9!"))
    assert read_start_time(open_recording(path)).value.year == 2023


@pytest.mark.parametrize(
    ("prefix", "expected"), [("20240305_", None), ("20240305_213007_", EVENING)]
)
def test_a_frame_counter_is_no_time(tmp_path, prefix, expected):
    write_images(tmp_path, make_flashes(0.2, []), prefix + "{:06d}.png")
    start_time = read_start_time(open_recording(tmp_path))
    assert (start_time and start_time.value) == expected


def make_start_time(seconds):
    return None if seconds is None else StartTime(EVENING + timedelta(seconds=seconds), "container")


def arrange(*files):
    """Each file is its duration, its recorded start in seconds, and any gaps."""
    return arrange_files(
        [
            (
                str(index),
                SimpleNamespace(times=np.array([0, duration]), container_gaps=gaps),
                make_start_time(start),
            )
            for index, (duration, start, *gaps) in enumerate(files)
        ]
    )


@given(st.lists(st.floats(0.04, 900), min_size=1, max_size=50), st.floats(0, 1), st.booleans())
def test_whole_second_or_repeated_start_times_are_no_break(durations, phase, is_repeated):
    starts = np.cumsum([0, *durations[:-1]])
    recorded = np.floor(starts + phase) * (not is_repeated)
    spans, gaps = arrange(*zip(durations, recorded, strict=True))
    assert not gaps
    assert [span.start for span in spans] == pytest.approx(starts, abs=1e-3)


def test_breaks_overlaps_and_truncation():
    cut_short = Gap(3, np.inf, "cut short")
    spans, gaps = arrange((3, 0), (3, None), (3, 60), (3, 55, cut_short), (3, 65))
    assert gaps == [Gap(6, 60, "not recorded"), Gap(66, 73, "cut short")]
    assert [locate_time(spans, time)[:3] for time in (3, 59.5, 63.25)] == [
        ("2024-03-05T21:30:10.000", "1", 0),
        ("2024-03-05T21:31:06.500", "2", 0),
        ("2024-03-05T21:31:02.250", "3", 0.25),
    ]
    assert len(merge_gaps([gaps[0], Gap(60, 61, "damaged")])) == 2


def test_files_are_ordered_by_start_time_and_then_as_given():
    start_times = list(map(make_start_time, [None, 9, None, 5, 5]))
    assert sort_by_start_time(start_times) == [0, 3, 4, 1, 2]
