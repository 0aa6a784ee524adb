"""Every input format gives the masks of a directory of 8-bit PNG frames."""

import av
import numpy as np
import pytest
import tifffile
from PIL import Image

import jaxdist
from tests.helpers import compute_f_measure, encode_video, read_masks, write_images


def write_frames_with_system_files(directory, frames):
    write_images(directory, frames, "Frame {}.PNG")
    for name in ("Thumbs.db", "._Frame 1.PNG", ".DS_Store"):
        (directory / name).write_bytes(b"\0\5\26\7")


def write_16_bit_tiffs(directory, levels):
    directory.mkdir()
    for number, image in enumerate(levels):
        tifffile.imwrite(
            directory / f"{number}.TIF", image, compression="zlib" if number % 2 else None
        )


def write_16_bit_pngs(directory, levels):
    directory.mkdir()
    for number, image in enumerate(levels):
        codec = av.CodecContext.create("png", "w")
        codec.height, codec.width, codec.pix_fmt = *image.shape[:2], "rgb48be"
        [packet] = codec.encode(av.VideoFrame.from_ndarray(image, format="rgb48be"))
        (directory / f"{number}.png").write_bytes(bytes(packet))


def make_video_writer(*arguments, **options):
    return lambda path, frames: encode_video(path, frames, *arguments, **options)


QUIET_X265 = {"x265-params": "log-level=none"}
TIMES = np.cumsum(np.random.default_rng(0).integers(20, 70, 40))
WRITERS = {
    "rotated.mov": lambda path, x: encode_video(path, np.rot90(x, -1, (1, 2)), turn=(90,)),
    "variable rate.mp4": make_video_writer(milliseconds=TIMES),
    "late start.ts": make_video_writer(milliseconds=5_000_000 + 40 * np.arange(40)),
    "audio first.mkv": make_video_writer(audio_seconds=3),
    "raw.h264": make_video_writer(),
    "mjpeg.avi": make_video_writer("mjpeg", "yuvj420p"),
    "hevc.mp4": make_video_writer("libx265", settings=QUIET_X265),
    "10 bits.mkv": make_video_writer("libx265", "yuv420p10le", settings=QUIET_X265),
    "café 100%d #1.MP4": make_video_writer(),
    "grey.mkv": make_video_writer("ffv1", "gray"),
    "odd.webm": make_video_writer("libvpx-vp9"),
    "hidden files é %s": write_frames_with_system_files,
    "rgba": lambda path, x: write_images(path, np.pad(x, [(0, 0)] * 3 + [(0, 1)], "maximum")),
    "16 bits": lambda path, x: write_16_bit_tiffs(path, x * np.uint16(257)),
    "12 bits": lambda path, x: write_16_bit_tiffs(path, x * np.uint16(16)),
    "12 bits as png": lambda path, x: write_16_bit_pngs(path, x * np.uint16(16)),
    "grey 12 bits": lambda path, x: write_16_bit_tiffs(path, x[..., 0] * np.uint16(16)),
    "stack.tif": lambda path, x: tifffile.imwrite(path, x, photometric="rgb"),
    "12-bit stack.tif": lambda path, x: tifffile.imwrite(path, x * np.uint16(16), byteorder=">"),
    "grey stack.TIFF": lambda path, x: tifffile.imwrite(
        path, x[..., 0] * np.uint16(16), imagej=True
    ),
}


@pytest.fixture(scope="module")
def get_expected_masks(tmp_path_factory):
    cache = {}

    def get_masks(frames):
        if (key := frames.tobytes()) not in cache:
            directory = tmp_path_factory.mktemp("clean")
            jaxdist.segment(write_images(directory / "in", frames), directory / "out")
            cache[key] = read_masks(directory / "out")
        return cache[key]

    return get_masks


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.slow] * ("odd" in x)) for x in WRITERS]
)
def test_masks_match_those_of_png_frames(tmp_path, clip, get_expected_masks, name):
    frames = clip[0][:, :95, :127] if "odd" in name else clip[0]
    if "grey" in name:
        frames = np.stack([Image.fromarray(x).convert("L").convert("RGB") for x in frames])
    WRITERS[name](tmp_path / name, frames)
    jaxdist.segment(tmp_path / name, tmp_path / f"out {name}")
    assert (
        compute_f_measure(read_masks(tmp_path / f"out {name}"), get_expected_masks(frames)) >= 0.93
    )
