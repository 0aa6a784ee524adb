"""Decode the pages of a TIFF file."""

import logging
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC

from jaxdist.config.limits import check_pixel_limit
from jaxdist.io.exif import ORIENTATION, apply_orientation

# Without a handler, tifffile prints the defects that jaxdist reports itself.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_MAX_SAMPLES_PER_PIXEL = 5
"""CMYK with alpha."""
_PILLOW_MODES = {
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.YCBCR: "YCbCr",
    PHOTOMETRIC.CIELAB: "LAB",
}


def check_page_size(path: Path, page: tifffile.TiffPage, max_pixels: int) -> None:
    check_pixel_limit(path, (page.imagelength, page.imagewidth), max_pixels)
    check_pixel_limit(path, (page.tilelength, page.tilewidth), max_pixels)
    if page.imagedepth > 1 or page.samplesperpixel > _MAX_SAMPLES_PER_PIXEL or not page.size:
        raise ValueError(f"a page of shape {page.shape} is neither grey nor colour")


def decode_page(
    path: Path, page: tifffile.TiffPage, max_pixels: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the grey, RGB or RGBA pixels as displayed, and any palette indices."""
    check_page_size(path, page, max_pixels)
    end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)))
    # tifffile pads tiles and compressed strips that are too short, instead of raising.
    is_padded = page.is_tiled or page.compression != COMPRESSION.NONE
    if is_padded and end > page.parent.filehandle.size:
        raise ValueError("the file is truncated")
    return convert_samples(page, page.asarray(maxworkers=1))


def convert_samples(
    page: tifffile.TiffPage, samples: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Apply the orientation and photometric interpretation of `page` to its stored `samples`."""
    samples = samples.reshape(page.shaped)[:, 0]  # Planes, rows, columns, interleaved samples.
    samples = np.moveaxis(samples, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    samples = apply_orientation(samples, page.tags.valueof(ORIENTATION))
    photometric = PHOTOMETRIC(page.photometric if "PhotometricInterpretation" in page.tags else 1)
    if samples.dtype.kind not in "buif":
        raise ValueError(f"samples of type {samples.dtype} are not supported")
    if photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        indices = samples[..., 0].astype(np.uint16)
        return palette.astype(np.uint8)[indices], indices
    if page.bitspersample in range(8):
        samples = samples.astype(np.uint8) * np.uint8(255 // (2**page.bitspersample - 1))
    is_decoded_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    if photometric == PHOTOMETRIC.RGB or (photometric == PHOTOMETRIC.YCBCR and is_decoded_jpeg):
        return samples[..., : 4 if any(page.extrasamples) else 3], None
    if photometric in _PILLOW_MODES and samples.dtype.kind == "u":
        return _convert_to_rgb(samples, _PILLOW_MODES[photometric]), None
    if photometric == PHOTOMETRIC.MINISWHITE:
        samples = _invert_samples(samples, max(page.bitspersample, 8))
    elif photometric != PHOTOMETRIC.MINISBLACK:
        raise ValueError(f"the photometric interpretation {photometric.name} is not supported")
    if samples.shape[2] == 1:
        return samples[..., 0], None
    # Two samples are grey and alpha. Scientific software also tags three channels as grey.
    return samples[..., [0, 0, 0, 1] if samples.shape[2] == 2 else [0, 1, 2]], None


def _invert_samples(samples: np.ndarray, bit_count: int) -> np.ndarray:
    white = {"u": 2**bit_count - 1, "i": -1, "f": 1}[samples.dtype.kind]
    return white - samples


def _convert_to_rgb(samples: np.ndarray, mode: str) -> np.ndarray:
    high_bytes = samples[..., : Image.getmodebands(mode)] >> (8 * samples.itemsize - 8)
    image = Image.frombytes(mode, samples.shape[1::-1], high_bytes.astype(np.uint8).tobytes())
    return np.asarray(image.convert("RGB"))
