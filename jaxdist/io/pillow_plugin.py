"""imageio's Pillow plugin, without its effects on Pillow's global state."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import imageio.v3 as iio
import numpy as np
from imageio.core.v3_plugin_api import PluginV3
from imageio.plugins.pillow import PillowPlugin
from PIL import ImageFile

_DECODER_CLASSES = {
    "AVIF": ("PIL.AvifImagePlugin", "AvifImageFile"),
    "BMP": ("PIL.BmpImagePlugin", "BmpImageFile"),
    "GIF": ("PIL.GifImagePlugin", "GifImageFile"),
    "HEIF": ("pillow_heif", "HeifImageFile"),
    "JPEG": ("PIL.JpegImagePlugin", "JpegImageFile"),
    "PNG": ("PIL.PngImagePlugin", "PngImageFile"),
    "PPM": ("PIL.PpmImagePlugin", "PpmImageFile"),
    "WEBP": ("PIL.WebPImagePlugin", "WebPImageFile"),
}


class _Plugin(PillowPlugin):
    """Takes an open image.

    The base constructor opens any format (EPS runs Ghostscript), applies Pillow's size limit, and
    registers third-party decoders with Pillow.
    """

    def __init__(self, request: Any, image: Any = None) -> None:
        PluginV3.__init__(self, request)
        self._image, self.images_to_write, self.save_args = image, [], {}


def open_header(file: BinaryIO, image_format: str) -> ImageFile.ImageFile:
    """Parse the header with the decoder of `image_format`. The caller checks the size."""
    module, name = _DECODER_CLASSES[image_format]
    file.seek(0)
    return getattr(importlib.import_module(module), name)(file)


@contextmanager
def open_pixels(file: BinaryIO, image: ImageFile.ImageFile, mode: str) -> Iterator[np.ndarray]:
    """Yield the first frame of `image` in `mode`, and then close `image`."""
    # imageio gets no file name, which it could interpret as a URL or as a member of an archive.
    plugin: Any
    with iio.imopen(file, "r", plugin=_Plugin, image=image) as plugin:
        # Unlike `iter`, `read` changes Pillow's global GIF loading strategy.
        yield next(plugin.iter(mode=None if mode == image.mode else mode, writeable_output=False))


def encode_pixels(pixels: np.ndarray, **options: Any) -> bytes:
    plugin: Any = _Plugin
    return iio.imwrite("<bytes>", pixels, plugin=plugin, is_batch=False, **options)
