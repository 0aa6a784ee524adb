import tracemalloc

import numpy as np
import pytest
import tifffile
from PIL import Image

from jaxdist import JaxdistError
from jaxdist.video.recordings import open_recording

BLOCKS = np.random.default_rng(0).integers(256, size=(10, 2, 3, 3), dtype=np.uint8)
RGB = BLOCKS.repeat(16, axis=1).repeat(16, axis=2)
PLANAR, GREY = np.moveaxis(RGB, -1, 1), RGB[..., 0]
GREY_AS_RGB = np.stack([GREY] * 3, axis=-1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "stack.tif"


def read_frames(path):
    return np.stack([frame for _, frame in open_recording(path).read_numbered_frames()])


def make_options(kind, axes, **metadata):
    return {kind: True, "photometric": "minisblack", "metadata": {"axes": axes, **metadata}}


STACKS = {
    "BigTIFF": (RGB, {"bigtiff": True}),
    "planar": (PLANAR, {"photometric": "rgb", "planarconfig": "separate"}),
    "tiled": (RGB, {"tile": (16, 16)}),
    "no metadata": (RGB, {"metadata": None}),
    **{name: (RGB, {"compression": name}) for name in ("lzw", "packbits", "zlib", "zstd")},
    "ImageJ RGB": (RGB, {"imagej": True}),
    "OME RGB": (RGB, {"ome": True, "metadata": {"axes": "TYXS"}}),
    "ImageJ channels": (PLANAR, make_options("imagej", "TCYX")),
    "ImageJ slices": (PLANAR, make_options("imagej", "ZCYX")),
    "OME channels": (PLANAR, make_options("ome", "TCYX")),
    "OME channels first": (PLANAR.swapaxes(0, 1), make_options("ome", "CTYX")),
    "tifffile channels": (PLANAR, make_options("shaped", "TCYX")),
    "one directory": (
        PLANAR * np.uint16(257),
        make_options("imagej", "TCYX") | {"truncate": True, "byteorder": ">"},
    ),
}


@pytest.mark.parametrize("name", STACKS)
def test_colour_stacks_are_exact(path, name):
    pixels, options = STACKS[name]
    tifffile.imwrite(path, pixels, **options)
    np.testing.assert_array_equal(read_frames(path), RGB)


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (GREY, {"imagej": True}),
        (GREY[..., None], {}),
        (255 - GREY, {"photometric": "miniswhite"}),
        (65535 - GREY * np.uint16(257), {"photometric": "miniswhite"}),
        (GREY * np.uint16(16), {"bitspersample": 12}),
        (GREY * np.int32(16), {}),
        (np.float32(GREY / 255), {}),
    ],
)
def test_grey_stacks_are_exact(path, pixels, options):
    tifffile.imwrite(path, pixels, **options)
    np.testing.assert_array_equal(read_frames(path), GREY_AS_RGB)


def test_jpeg_pages_are_read(path):
    first, *others = map(Image.fromarray, RGB)
    first.save(path, save_all=True, append_images=others, compression="jpeg")
    assert np.abs(read_frames(path) - RGB.astype(int)).mean() < 6
    tifffile.imwrite(path, RGB, compression="jpeg")
    assert np.abs(read_frames(path) - RGB.astype(int)).mean() < 6


@pytest.mark.parametrize("options", [{}, {"ome": True}, {"imagej": True}])
def test_appended_pages_are_frames(path, options):
    with tifffile.TiffWriter(path, **options) as writer:
        for frame in GREY:
            writer.write(frame, contiguous="imagej" in options)
    np.testing.assert_array_equal(read_frames(path), GREY_AS_RGB)


def test_previews_are_not_frames(path):
    with tifffile.TiffWriter(path) as writer:
        for frame in RGB:
            writer.write(frame)
            writer.write(frame[::4, ::4], subfiletype=1)
    np.testing.assert_array_equal(read_frames(path), RGB)


def test_each_channel_has_its_own_range(path):
    channels = np.uint16([7000 + GREY.astype(int) // 2, 30000 + RGB[..., 1].astype(int) // 2])
    tifffile.imwrite(path, channels.swapaxes(0, 1), **make_options("imagej", "TCYX"))
    offsets = read_frames(path) - RGB[..., [0, 1, 0]].astype(int) // 2
    assert np.ptp(offsets, axis=(0, 1, 2)).tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("kind", "metadata", "fps"),
    [
        ("imagej", {}, 25),
        ("imagej", {"finterval": 0.2}, 5),
        ("imagej", {"finterval": 100, "tunit": "ms"}, 10),
        ("imagej", {"finterval": 500, "tunit": r"\u00B5s"}, 2000),
        ("imagej", {"finterval": 0.5, "tunit": "min"}, 1 / 30),
        ("ome", {"TimeIncrement": 50, "TimeIncrementUnit": "ms"}, 20),
        ("ome", {"Plane": {"DeltaT": list(range(5, 25, 2))}}, 0.5),
    ],
)
def test_the_frame_interval_gives_the_times(path, kind, metadata, fps):
    tifffile.imwrite(path, GREY, **make_options(kind, "TYX", **metadata))
    assert open_recording(path).times == pytest.approx(np.arange(11) / fps)
    assert open_recording(path, 8).fps == 8


@pytest.mark.parametrize(
    ("pixels", "options", "message"),
    [
        (PLANAR, make_options("imagej", "TZYX"), "T=10 and Z=3, so its frames are ambiguous"),
        (PLANAR, make_options("ome", "TZYX"), "ambiguous"),
        (PLANAR[0], make_options("imagej", "CYX"), "has one frame"),
        (GREY[0], {}, "has one frame"),
        (GREY, make_options("imagej", "TYX", finterval=1, tunit="beat"), "unit 'beat'"),
    ],
)
def test_ambiguous_stacks_are_refused(path, pixels, options, message):
    tifffile.imwrite(path, pixels, **options)
    with pytest.raises(JaxdistError, match=message):
        open_recording(path)


@pytest.mark.parametrize("name", [x for x in STACKS if "OME" not in x])
def test_a_truncated_stack_gives_only_correct_frames_and_an_error(path, capfd, name):
    pixels, options = STACKS[name]
    tifffile.imwrite(path, pixels, **options)
    content = path.read_bytes()
    for length in range(1, len(content) * 9 // 10, len(content) // 23):
        path.write_bytes(content[:length])
        frames = []
        with pytest.raises(JaxdistError, match=r"stack\.tif"):
            frames.extend(frame for _, frame in open_recording(path).read_numbered_frames())
        np.testing.assert_array_equal(np.reshape(frames, (-1, *RGB.shape[1:])), RGB[: len(frames)])
    assert len(frames) >= 7 or name == "no metadata"
    assert capfd.readouterr().err == ""


def test_channels_of_different_sizes_are_reported(path):
    tifffile.imwrite(path, PLANAR, **make_options("imagej", "TCYX"))
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[4].aspage().tags["ImageLength"].overwrite(16)
    with pytest.raises(JaxdistError, match="the channels of frame 2 differ in size"):
        read_frames(path)


def test_truncation_is_reported_with_its_time(path, clip):
    first, *others = map(Image.fromarray, clip[0][:10])
    first.save(path, save_all=True, append_images=others)
    path.write_bytes(path.read_bytes()[:200_000])
    with pytest.raises(JaxdistError, match=r"missing from 0\.20 s on"):
        read_frames(path)


def test_memory_does_not_grow_with_the_stack(path):
    tifffile.imwrite(path, shape=(500, 256, 256), dtype=np.uint8, imagej=True, truncate=True)
    tracemalloc.start()
    frame_count = sum(1 for _ in open_recording(path).read_numbered_frames())
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert frame_count == 500
    assert peak_bytes < path.stat().st_size / 4
