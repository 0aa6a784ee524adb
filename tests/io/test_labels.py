import numpy as np
import pytest
from PIL import Image

from jaxdist import JaxdistError
from jaxdist.io.labels import read_label

CLASSES = np.zeros((48, 64), np.uint8)
CLASSES[8:24, 8:32], CLASSES[32:40, 40:56] = 1, 2
IS_FOREGROUND = CLASSES > 0


def make_colour_label(*colours):
    return Image.fromarray(np.uint8(colours)[CLASSES])


def make_palette_label(*colours):
    image = Image.fromarray(CLASSES)
    image.putpalette(np.uint8(colours).tobytes())
    return image


LABELS = {
    "white.png": make_colour_label(0, 255, 255),
    "ones.png": make_colour_label(0, 1, 1),
    "classes.png": make_colour_label(0, 1, 2),
    "grey.png": make_colour_label(0, 128, 128),
    "bits.png": Image.fromarray(IS_FOREGROUND),
    "ones16.png": Image.fromarray(np.uint16(IS_FOREGROUND)),
    "white16.png": Image.fromarray(np.uint16(IS_FOREGROUND) * 65535),
    "float.tif": Image.fromarray(np.float32(IS_FOREGROUND)),
    "voc.png": make_palette_label((0, 0, 0), (128, 0, 0), (0, 128, 0)),
    "viridis.png": make_palette_label((68, 1, 84), (253, 231, 37), (33, 145, 140)),
    "reordered.gif": make_colour_label(0, 255, 255).convert("P"),
    "colours.png": make_colour_label((0, 0, 0), (255, 0, 0), (0, 0, 64)),
    "rgb_ones.bmp": make_colour_label((0, 0, 0), (1, 1, 1), (1, 1, 1)),
    "opaque.png": make_colour_label((0, 0, 0, 255), (255,) * 4, (255,) * 4),
    "layer.png": make_colour_label((255, 255, 255, 0), (255, 0, 0, 255), (0, 255, 0, 255)),
    "faint_layer.png": make_colour_label((0, 0, 0, 0), (255, 0, 0, 100), (255, 0, 0, 100)),
    "black_layer.png": make_colour_label((0, 0, 0, 0), (0, 0, 0, 255), (0, 0, 0, 255)),
    "lossy.jpg": make_colour_label(0, 255, 255),
}


@pytest.mark.parametrize("name", LABELS)
def test_every_label_encoding_gives_the_same_mask(tmp_path, name):
    LABELS[name].save(tmp_path / name)
    np.testing.assert_array_equal(read_label(tmp_path / name), 255 * IS_FOREGROUND)


@pytest.mark.parametrize("colour", [(255, 255, 255), (255, 0, 0), (0, 128, 0)])
def test_jpeg_ringing_is_not_foreground(tmp_path, colour):
    disc = np.hypot(*(np.indices((48, 64)) - 25)) < 15
    Image.fromarray(np.uint8(disc[..., None] * colour)).save(tmp_path / "mask.jpg")
    assert np.mean((read_label(tmp_path / "mask.jpg") == 255) != disc) < 0.02


@pytest.mark.parametrize("mode", ["L", "RGB", "P"])
def test_cdnet_values_are_kept(tmp_path, mode):
    values = np.uint8([[0, 50, 85, 170, 255]])
    Image.fromarray(values).convert(mode).save(tmp_path / "gt.png")
    np.testing.assert_array_equal(read_label(tmp_path / "gt.png"), values)


def test_ambiguous_files_are_refused(tmp_path, clip):
    make_colour_label((255, 255, 255), (255, 0, 0), (255, 0, 0)).save(tmp_path / "on_white.png")
    Image.fromarray(clip[0][0]).convert("L").save(tmp_path / "photo.png")
    with pytest.raises(JaxdistError, match=r"on_white\.png: has no black"):
        read_label(tmp_path / "on_white.png")
    with pytest.raises(JaxdistError, match=r"photo\.png: looks like a photograph"):
        read_label(tmp_path / "photo.png")
