import base64
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from jaxdist import JaxdistError
from jaxdist.io.directories import list_images
from jaxdist.io.exif import parse_exif
from jaxdist.io.images import decode_image, prepare_new_image, read_image, write_image

pytestmark = pytest.mark.filterwarnings("error")

COLOURS = np.random.default_rng(0).integers(256, size=(2, 3, 3), dtype=np.uint8)
IMAGE = COLOURS.repeat(16, axis=0).repeat(16, axis=1)
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWl4AAAAAG1pZjFoZWl4bWlhZgAAAcltZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAA"
    "AAAAAAAAADRpbG9jAAAAAERAAAIAAQAAAAAB7QABAAAAAAAAAQgAAgAAAAAC9QABAAAAAAAAACQAAAA4aWluZgAAAAAA"
    "AgAAABVpbmZlAgAAAAABAABodmMxAAAAABVpbmZlAgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAABCGlwcnAAAADn"
    "aXBjbwAAAHdodmNDAQQIAAAAnjgAAAAAHvAA/P/4+AAADwNgAAEAF0ABDAH//wQIAAADAJ44AAADAAAeugJAYQABACpC"
    "AQEECAAAAwCeOAAAAwAAHpAEECCy3VyU1zcBDQYEAAADAGQAAAMABCBiAAEACEQBwXMYMAiQAAAAE2NvbHJuY2x4AAEA"
    "DQAGgAAAABRpc3BlAAAAAAAAAEAAAABAAAAAKGNsYXAAAAAgAAAAAQAAADAAAAAB////4AAAAAL////wAAAAAgAAABBw"
    "aXhpAAAAAAMICAgAAAAJaXJvdAMAAAAZaXBtYQAAAAAAAAABAAEGgQIDBYSGAAAAGmlyZWYAAAAAAAAADmNkc2MAAgAB"
    "AAEAAAE0bWRhdAAAAQQoAa8O4DSCDFev18I//9df//7Brn5D93cml/TvzNrkVEv8uE8h9CXUf2J9+xZ7UHsh4opv2g2B"
    "AdajsT+NcsqvbnRltx/RIjpV0n4r39Gp3/Xcgq+ssRhfpvwaDO96kIzlQ6PbxoDMImhvNzxN6LM2fX344svmxIHHfETa"
    "0sAzIAG9pGDDOUWOjMNEQuYFfzSt92nFBYtzcnS7nTABndAbA0ix/zeVQ/TVy/n9yGxD6VFK86BmfF/76pn/M1fIRBzu"
    "+sYj+sL+k9hJFlyfnzqiVJuxl//nfGintX8bkHGfUOzQJCxycL/GPEQEa82NiBClAAbK6Phvy5Q7i1OFhxrN2e+YpAAA"
    "AAZFeGlmAABNTQAqAAAACAABARIAAwAAAAEABgAAAAAAAA=="
)
"""`IMAGE`, stored on its side, with both a container rotation and EXIF orientation 6."""


def make_exif(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).mean() < 6


@pytest.mark.parametrize(
    "suffix", ["png", "JPG", "jfif", "jpe", "tif", "bmp", "gif", "ppm", "webp", "avif"]
)
def test_written_images_read_back(tmp_path, suffix):
    write_image(tmp_path / f"a.{suffix}", IMAGE)
    [path] = list_images(tmp_path)
    assert_close(read_image(path), IMAGE)


@pytest.mark.parametrize("suffix", [".heic", ".jxl", ".eps", ".mp4", ""])
def test_an_unwritable_suffix_is_refused(tmp_path, suffix):
    with pytest.raises(JaxdistError, match="name an image file"):
        prepare_new_image(tmp_path / f"a{suffix}", overwrite=False)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("suffix", "mode"),
    [("jpg", "RGB"), ("png", "P"), ("png", "L"), ("tif", "RGB"), ("webp", "RGB"), ("avif", "RGB")],
)
def test_orientation_is_applied_once(tmp_path, suffix, mode, orientation):
    image = Image.fromarray(IMAGE).convert(mode)
    image.save(path := tmp_path / f"a.{suffix}", exif=make_exif(orientation), quality=95)
    image.getexif()[0x0112] = orientation
    assert_close(read_image(path), np.asarray(ImageOps.exif_transpose(image).convert("RGB")))


@pytest.mark.parametrize("name", ["a.HEIC", "misnamed.jpg"])
def test_heic_orientation_is_applied_once(tmp_path, name):
    (tmp_path / name).write_bytes(HEIC)
    assert_close(read_image(tmp_path / name), IMAGE)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "YCbCr", "LAB"])
@pytest.mark.parametrize("compression", [None, "tiff_lzw", "packbits"])
def test_tiff_modes_match_pillow(tmp_path, mode, compression):
    image = Image.fromarray(IMAGE).convert(mode)
    image.save(tmp_path / "a.tif", compression=compression)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), image.convert("RGB"))


@pytest.mark.parametrize("compression", ["group3", "group4"])
def test_fax_compressed_labels_are_read(tmp_path, compression):
    image = Image.fromarray(IMAGE[..., 0] > 127)
    image.save(tmp_path / "a.tif", compression=compression)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), image.convert("RGB"))


@pytest.mark.parametrize("shape", [(9, 7), (9, 7, 3), (9, 7, 4)])
def test_16_bit_samples_are_exact(tmp_path, shape):
    pixels = np.random.default_rng(0).integers(2**16, size=shape, dtype=np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    tifffile.imwrite(tmp_path / "a.tif", pixels, compression="lzw", byteorder=">")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(decode_image(path).pixels, pixels)


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.int32, np.float32])
def test_a_narrow_range_photograph_keeps_its_contrast(tmp_path, clip, dtype):
    grey = clip[0][0, ..., 0].astype(int) // 2
    tifffile.imwrite(tmp_path / "a.tif", (7000 + grey).astype(dtype))
    assert np.ptp(read_image(tmp_path / "a.tif")[..., 0] - grey) == 0


def test_unsupported_images_are_listed_and_named(tmp_path):
    for name in ("a.jpg", "a.NEF", "b.DNG", "c.jxl"):
        Image.fromarray(IMAGE).save(tmp_path / name, "TIFF")
    _, *unsupported = paths = list_images(tmp_path)
    assert [path.name for path in paths] == ["a.jpg", "b.DNG", "c.jxl"]
    for path in unsupported:
        with pytest.raises(JaxdistError, match=f"{path.name}: .* not supported"):
            read_image(path)


def test_other_formats_are_not_opened_under_a_known_suffix(tmp_path):
    Image.fromarray(IMAGE).save(tmp_path / "a.png", "EPS")
    with pytest.raises(JaxdistError, match="format is unknown"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize("name", ["imageio:a.png", "photos.zip/a.png", "~a.png", "<video0>.png"])
def test_a_file_name_is_only_a_path(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    write_image(path := (tmp_path / name).relative_to(tmp_path), IMAGE)
    np.testing.assert_array_equal(read_image(path), IMAGE)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "gif", "webp", "avif", "heic"])
def test_a_truncated_image_is_named(tmp_path, capfd, suffix):
    path = tmp_path / f"a.{suffix}"
    path.write_bytes(HEIC) if suffix == "heic" else write_image(path, IMAGE)
    content = path.read_bytes()
    for length in range(0, len(content) * 3 // 4, len(content) // 40):
        path.write_bytes(content[:length])
        with pytest.raises(JaxdistError, match=path.name):
            read_image(path)
    assert capfd.readouterr().err == ""


def test_malformed_exif_is_harmless(tmp_path):
    exif = make_exif(6).tobytes()
    Image.fromarray(np.rot90(IMAGE)).save(tmp_path / "a.jpg", exif=exif[:15] + b"\x09" + exif[16:])
    assert_close(read_image(tmp_path / "a.jpg"), IMAGE)


@given(st.integers(6, 30), st.binary(max_size=30))
def test_any_exif_bytes_parse(length, suffix):
    assert isinstance(parse_exif(make_exif(6).tobytes()[:length] + suffix), dict)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "gif", "avif"])
def test_pillows_size_limit_does_not_apply(tmp_path, monkeypatch, suffix):
    write_image(path := tmp_path / f"a.{suffix}", IMAGE)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert_close(read_image(path), IMAGE)
    with pytest.raises(JaxdistError, match="is 48x32, over the limit"):
        decode_image(path, 1000)


def test_a_truncated_jpeg_over_pillows_size_limit_is_named(tmp_path, monkeypatch):
    write_image(path := tmp_path / "a.jpg", IMAGE)
    path.write_bytes(path.read_bytes()[:-30])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(JaxdistError, match="truncated"):
        read_image(path)


def test_pillows_global_state_is_unchanged(tmp_path):
    (tmp_path / "a.heic").write_bytes(HEIC)
    write_image(tmp_path / "a.gif", IMAGE)
    code = """
import pathlib
from PIL import GifImagePlugin, Image
get_state = lambda: (Image.MAX_IMAGE_PIXELS, GifImagePlugin.LOADING_STRATEGY, "HEIF" in Image.OPEN)
expected = get_state()
from jaxdist.io.images import read_image
for path in pathlib.Path().iterdir():
    read_image(path)
assert get_state() == expected
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
