from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import tifffile
from PIL import Image

from jaxdist import JaxdistError
from jaxdist.video.recordings import open_recording
from tests.helpers import write_images


def read_frames(path):
    numbers, frames = zip(*open_recording(path).read_numbered_frames(), strict=True)
    return list(numbers), np.stack(frames)


def write_indexed_frames(directory, names, exif_times=None):
    """Each frame's grey level is its index. An EXIF time is `TIME[|SUBSECONDS[|OFFSET]]`."""
    for index, name in enumerate(names):
        exif = Image.Exif()
        if exif_times and exif_times[index]:
            fields = f"2024:03:05 {exif_times[index]}".split("|")
            exif[0x8769] = dict(zip((0x9003, 0x9291, 0x9011), fields, strict=False))
        Image.new("L", (8, 8), index).save(directory / name, exif=exif.tobytes(), quality=100)


def assert_order(directory, expected_times):
    numbers, frames = read_frames(directory)
    assert frames[:, 0, 0, 0].tolist() == list(range(len(expected_times)))
    assert numbers == sorted(set(numbers))
    assert open_recording(directory).times[:-1] == pytest.approx(expected_times, abs=1e-5)


@pytest.mark.parametrize(
    ("names", "numbers"),
    [
        (["f0.png", "f2.PNG", "f10.png"], [0, 2, 10]),
        (["b_1.png", "a_2.png"], [1, 2]),
        (["take2_1.png", "take10_1.png"], [1, 2]),
        (["a.bmp", "B.tif", "c7.png"], [1, 2, 3]),
        (["IMG_9998.png", "IMG_9999.png", "IMG_0001.png"], [9998, 9999, 10001]),
        (["998.png", "999.png", "000.png"], [998, 999, 1000]),
        (["65535.png", "0.png", "1.png"], [65535, 65536, 65537]),
        (["235958.png", "235959.png", "000000.png"], [235958, 235959, 240000]),
        (["0001.png", "5000.png", "9999.png"], [1, 5000, 9999]),
        (["01.png", "02.png", "99.png"], [1, 2, 99]),
        (["cam1.9.png", "cam1.10.png", "cam1.11.png"], [9, 10, 11]),
        (["t0.5.png", "t0.75.png", "t1.png", "t1.25.png"], [1, 2, 3, 4]),
        (["20240305_220000_7.png", "20240305_220000_9.png"], [7, 9]),
        (["1700000000_0007.png", "1700000000_0009.png"], [7, 9]),
        (["20240305_000001.png", "20240305_000002.png"], [1, 2]),
        (["2024-03-05_0001.png", "2024-03-05_0002.png"], [1, 2]),
        (["2024-03-05_8.png", "2024-03-05_9.png", "2024-03-06_1.png"], [1, 2, 3]),
        (["20240305220000000000.png", "20240305220000040000.png"], [1, 2]),
        (["0000000009.png", "0000000010.png"], [9, 10]),
    ],
)
def test_order_and_numbers_without_timestamps(tmp_path, names, numbers):
    write_indexed_frames(tmp_path, names)
    for name in ("Thumbs.db", "._f1.png"):
        (tmp_path / name).write_text("not an image")
    assert read_frames(tmp_path)[0] == numbers
    assert_order(tmp_path, np.arange(len(names)) / 25)


NAME_FORMATS = {
    0.04: [
        "{unix:.6f}", "{unix}", "cam2_{ms}", "{ms}000000", "frame_{ms}_left", "{seconds}_{0:%f}",
        "{:%Y%m%d_%H%M%S_%f}", "{:%Y%m%d%H%M%S%f}", "{:%Y-%m-%dT%H-%M-%S.%f}Z", "{:%H-%M-%S.%f}",
    ],
    7: [
        "{unix:.0f}", "IMG_{:%Y%m%d_%H%M%S}", "{:%Y%m%d%H%M%S}", "{:%Y-%m-%d %H.%M.%S}",
        "{:%d-%m-%Y_%H-%M-%S}", "{:%m-%d-%Y %I.%M.%S %p}", "{:%d%m%Y_%H%M%S}", "{:%y%m%d_%H%M%S}",
        "Screenshot {0:%Y-%m-%d} at {hour}.{0:%M.%S}\u202f{0:%p}", "{:%d-%b-%Y %Hh%Mm%Ss}",
        "{:%d.%m.%y %H.%M.%S}", "192.168.1.64_01_{:%Y%m%d%H%M%S}_TIMING", "{:%H.%M.%S}",
    ],
    3600: ["{:%Y-%m-%d_%H%M}", "{:%B %d %Y %I-%M%p}", "{:%Y%m%dT%H%M%S}+0100"],
    86400: ["{:%Y-%m-%d}", "{:%d.%m.%Y}", "{:%m-%d-%Y}", "{:%Y%m%d}"],
}  # fmt: skip


@pytest.mark.parametrize(
    ("interval", "pattern"), [(key, x) for key, patterns in NAME_FORMATS.items() for x in patterns]
)
def test_names_give_the_order_and_times(tmp_path, interval, pattern):
    names = []
    for index in range(30):
        time = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=(index - 14) * interval)
        unix = time.timestamp()
        fields = {"unix": unix, "seconds": int(unix), "ms": round(1000 * unix)}
        names.append(pattern.format(time, **fields, hour=int(f"{time:%I}")) + ".png")
    write_indexed_frames(tmp_path, names)
    assert_order(tmp_path, interval * np.arange(30))


@pytest.mark.parametrize(
    ("stems", "times"),
    [
        (["05-03-2024 23.59.59", "06-03-2024 00.00.01"], [0, 2]),
        (["20241027T025959+0200", "20241027T020001+0100"], [0, 2]),
        (["20240305220000-01", "20240305220000-02", "20240305220001-01"], [0, 0.5, 1]),
    ],
)
def test_special_names(tmp_path, stems, times):
    write_indexed_frames(tmp_path, [f"{stem}.png" for stem in stems])
    assert_order(tmp_path, times)


@pytest.mark.parametrize(
    ("stems", "message"),
    [
        (["01-02-2024", "02-01-2024", "03-01-2024"], "day, month and year .* ambiguous"),
        (["2024-03-05 12.59.59", "2024-03-05 01.00.00"], "without AM or PM"),
        (["1700000000.5", "1700000001.2", "mask"], "mask.png: has no timestamp"),
    ],
)
def test_ambiguous_names_are_refused(tmp_path, stems, message):
    write_indexed_frames(tmp_path, [f"{stem}.png" for stem in stems])
    with pytest.raises(JaxdistError, match=message):
        open_recording(tmp_path)


@pytest.mark.parametrize(
    ("numbers", "exif_times", "expected"),
    [
        ([1, 2, 3], ["10:00:00", "10:01:00", "10:01:02"], [0, 60, 62]),
        ([1, 2, 3], ["10:00:00|5", "10:00:00|75", "10:00:01|025"], [0, 0.25, 0.525]),
        ([1, 2, 3], ["10:00:00", "10:00:00", "10:00:09"], [0, 0.5, 9]),
        ([1, 2, 3, 4, 5], [None, "10:00:10", None, "10:00:30", "10:00:40"], [0, 10, 20, 30, 40]),
        ([1, 2], ["02:59:00||+02:00", "02:01:00||+01:00"], [0, 120]),
        ([1, 2, 3, 4], ["02:58:00", "02:59:00", "02:00:00", "02:01:00"], [0, 60, 120, 180]),
        ([512, 513, 1], ["10:00:00", "10:00:05", "10:00:07"], [0, 5, 7]),
        ([4, 3, 2, 1], ["10:00:00", "10:00:05", "10:00:07", "10:00:08"], [0, 5, 7, 8]),
        ([9999, 1, 2], ["10:00:00", "10:00:00", "10:00:07"], [0, 0.5, 7]),
        ([1, 2, 3], ["10:00:00"] * 3, [0, 0.04, 0.08]),
        ([1, 2], ["  :  :  "] * 2, [0, 0.04]),
    ],
)
@pytest.mark.parametrize("suffix", ["JPG", "png", "tif"])
def test_exif_times(tmp_path, numbers, exif_times, expected, suffix):
    write_indexed_frames(tmp_path, [f"IMG_{n:04d}.{suffix}" for n in numbers], exif_times)
    assert_order(tmp_path, expected)


def test_fps_is_the_median_rate_unless_it_is_given(tmp_path):
    write_indexed_frames(tmp_path, [f"{1700000000.5 + x}.png" for x in (0, 0.5, 1, 1.5, 60)])
    assert open_recording(tmp_path).fps == 2
    assert open_recording(tmp_path, 10).times == pytest.approx(np.arange(6) / 10)


def test_an_unsupported_frame_is_named(tmp_path):
    write_indexed_frames(tmp_path, ["1.png", "3.png"])
    (tmp_path / "2.CR2").write_bytes(b"II*\0")
    with pytest.raises(JaxdistError, match=r"0\.04 s to 0\.08 s .*2\.CR2"):
        read_frames(tmp_path)


def test_frames_over_the_limit_are_refused_from_their_headers(tmp_path):
    (tmp_path / "1.pgm").write_bytes(b"P5 9000 9000 255\n" + bytes(99))
    with pytest.raises(JaxdistError, match="9000x9000, over the limit of 67 megapixels"):
        read_frames(tmp_path)


@pytest.mark.parametrize("scale", [16, 257])
def test_12_and_16_bits_are_scaled(tmp_path, clip, scale):
    grey = clip[0][:2, ..., 0]
    _, frames = read_frames(write_images(tmp_path, grey * np.uint16(scale)))
    np.testing.assert_array_equal(frames[..., 1], grey)


def test_all_frames_share_one_intensity_range(tmp_path, clip):
    grey = clip[0][:4, ..., 0] // 2 + np.uint16([0, 5, 10, 15])[:, None, None]
    _, frames = read_frames(write_images(tmp_path, 7000 + grey))
    assert np.ptp(frames[..., 0] - grey.astype(int)) == 0


def test_exif_rotation_is_applied(tmp_path, clip):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(clip[0][0])).save(tmp_path / "1.png", exif=exif)
    np.testing.assert_array_equal(read_frames(tmp_path)[1], clip[0][:1])


def test_a_file_named_input_does_not_hide_the_frames(tmp_path, clip):
    (write_images(tmp_path, clip[0][:2]) / "input.txt").write_text("notes")
    assert read_frames(tmp_path)[0] == [1, 2]


@pytest.mark.parametrize("options", [{}, {"imagej": True, "truncate": True}])
def test_a_stack_in_a_frame_directory_is_named(tmp_path, clip, options):
    tifffile.imwrite(tmp_path / "stack.tif", clip[0][:10], **options)
    with pytest.raises(JaxdistError, match="is a stack of frames"):
        read_frames(tmp_path)
