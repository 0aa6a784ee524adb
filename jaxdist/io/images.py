"""Still images and masks."""

import io
import logging
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from jaxdist.config.limits import MAX_IMAGE_PIXELS, check_pixel_limit
from jaxdist.errors import JaxdistError, translate_errors
from jaxdist.io import exif
from jaxdist.io.atomic import prepare_new_file, write_bytes
from jaxdist.io.depth import convert_to_8_bit, estimate_intensity_range

# imageio, tifffile and imagecodecs are imported on first use, to keep them out of the start-up.

Frame = UInt8[np.ndarray, "height width 3"]
Mask = UInt8[np.ndarray, "height width"]

_OUTPUT_FORMATS = {
    **dict.fromkeys((".jfif", ".jpe", ".jpeg", ".jpg"), "JPEG"),
    **dict.fromkeys((".pgm", ".pnm", ".ppm"), "PPM"),
    **dict.fromkeys((".tif", ".tiff"), "TIFF"),
    **{f".{name.lower()}": name for name in ("AVIF", "BMP", "GIF", "PNG", "WEBP")},
}
READABLE_SUFFIXES = frozenset({*_OUTPUT_FORMATS, ".heic", ".heif", ".hif", ".mpo", ".pbm"})
UNSUPPORTED_SUFFIXES = frozenset(
    f".{name}"
    for names in (
        "3fr arw cr2 cr3 crw dcr dng erf gpr iiq kdc mef mos mrw nef nrw orf pef raf raw",
        "rw2 rwl sr2 srf srw x3f",
        "bpg czi dcm dds dpx eps exr fit fits hdr j2k jp2 jpf jpx jxl jxr lif nd2 pam pcx pfm",
        "psb psd qoi tga wdp xcf",
    )
    for name in names.split()
)
"""Camera RAW and other image formats. They are listed, so that an error names them."""
IMAGE_SUFFIXES = READABLE_SUFFIXES | UNSUPPORTED_SUFFIXES

DECODING_ERRORS = (
    *(OSError, ValueError, SyntaxError, EOFError, TypeError, LookupError, ArithmeticError),
    *(RuntimeError, struct.error, zlib.error, Image.DecompressionBombError),
)
"""What the decoders raise for a malformed file."""

_SIGNATURES = re.compile(
    rb"(?P<PNG>\x89PNG)|(?P<JPEG>\xff\xd8\xff)|(?P<TIFF>II[*+]\0|MM\0[*+])|(?P<BMP>BM)"
    rb"|(?P<GIF>GIF8)|(?P<PPM>P[1-6])|(?P<WEBP>RIFF....WEBP)"
    rb"|(?P<AVIF>....ftyp(?:....)*?avi[fs])|(?P<HEIF>....ftyp)",
    re.DOTALL,
)
_SIGNATURE_BYTES = 40
_16_BIT_COLOUR_PNG = re.compile(rb"\x89PNG.{20}\x10[\x02\x04\x06]", re.DOTALL)
"""The bit depth and colour type in the IHDR chunk."""

# Without a handler, imagecodecs prints libpng's warnings about harmless metadata.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


class DecodedImage(NamedTuple):
    pixels: np.ndarray
    """Grey, RGB or RGBA at the stored depth, oriented as displayed."""
    palette_indices: np.ndarray | None = None
    is_stack: bool = False


def read_image(path: Path) -> Frame:
    """Read the image as displayed, in 8-bit RGB."""
    pixels = drop_alpha(decode_image(path).pixels)
    samples = [] if pixels.dtype == np.uint8 else [pixels]
    return convert_to_8_bit(pixels, estimate_intensity_range(samples))


def drop_alpha(pixels: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pixels[..., :3] if pixels.ndim == 3 else pixels)


def decode_image(path: Path, max_pixels: int = MAX_IMAGE_PIXELS) -> DecodedImage:
    """Decode the first image in a file."""
    with _open_image_file(path) as (file, image_format):
        if image_format == "TIFF":
            return _decode_tiff(path, file, max_pixels)
        if image_format == "JPEG":
            return _decode_jpeg(path, file, max_pixels)
        if image_format == "AVIF" or _16_BIT_COLOUR_PNG.match(file.read(_SIGNATURE_BYTES)):
            return _decode_with_imagecodecs(path, file, image_format, max_pixels)
        return _decode_with_imageio(path, file, image_format, max_pixels)


def read_exif_tags(path: Path) -> exif.ExifTags:
    with _open_image_file(path) as (file, image_format):
        if image_format == "TIFF":
            return exif.read_tiff_tags(file)
        if image_format == "JPEG":
            return exif.parse_exif(exif.read_jpeg_header(file).exif)
        from jaxdist.io.pillow_plugin import open_header

        return exif.parse_exif(open_header(file, image_format).info.get("exif") or b"")


@contextmanager
def _open_image_file(path: Path) -> Iterator[tuple[BinaryIO, str]]:
    """Yield the file and the format of its content, which its suffix may misname."""
    with (
        translate_errors(path, "cannot be read as an image", *DECODING_ERRORS),
        path.open("rb") as file,
    ):
        # Most RAW files are TIFF files whose first page is a thumbnail.
        if path.suffix.lower() in UNSUPPORTED_SUFFIXES:
            raise ValueError(f"{path.suffix} files are not supported; convert it to PNG or TIFF")
        if not (match := _SIGNATURES.match(file.read(_SIGNATURE_BYTES))):
            raise ValueError("its format is unknown")
        file.seek(0)
        yield file, str(match.lastgroup)


def _decode_tiff(path: Path, file: BinaryIO, max_pixels: int) -> DecodedImage:
    from tifffile import TiffFile

    from jaxdist.io.tiff import decode_page

    with TiffFile(file) as tiff:
        first = tiff.pages.first
        # A smaller second page is a preview. ImageJ can store many images in one page.
        is_stack = tiff.pages.is_multipage and tiff.pages[1].shape == first.shape
        image_count = (tiff.imagej_metadata or {}).get("images", 1)
        is_stack = is_stack or image_count > first.samplesperpixel
        return DecodedImage(*decode_page(path, first, max_pixels), is_stack)


def _decode_jpeg(path: Path, file: BinaryIO, max_pixels: int) -> DecodedImage:
    header = exif.read_jpeg_header(file)
    check_pixel_limit(path, header.shape, max_pixels)
    file.seek(0)
    # Blank the EXIF segment, because Pillow warns if it is malformed.
    content = file.read().replace(header.exif, bytes(len(header.exif)), 1)
    orientation = exif.parse_exif(header.exif).get(exif.ORIENTATION)
    # Pillow's JPEG decoder enforces its global size limit, which is below what phones save.
    if header.shape[0] * header.shape[1] <= (Image.MAX_IMAGE_PIXELS or max_pixels):
        return _decode_with_imageio(path, io.BytesIO(content), "JPEG", max_pixels, orientation)
    from imagecodecs import jpeg8_decode

    if content.rfind(b"\xff\xd9") < content.find(b"\xff\xda"):  # libjpeg would fill in grey.
        raise ValueError("the file is truncated")
    return DecodedImage(
        exif.apply_orientation(jpeg8_decode(content, outcolorspace="RGB"), orientation)
    )


def _decode_with_imagecodecs(
    path: Path, file: BinaryIO, image_format: str, max_pixels: int
) -> DecodedImage:
    """Pillow drops the low byte of 16-bit colour PNG, and limits AVIF to 44 megapixels."""
    import imagecodecs

    from jaxdist.io.pillow_plugin import open_header

    header = open_header(file, image_format)
    check_pixel_limit(path, header.size[::-1], max_pixels)
    # For AVIF, Pillow replaces this tag with the container's rotation.
    orientation = exif.parse_exif(header.info.get("exif", b"")).get(exif.ORIENTATION)
    file.seek(0)
    content = file.read()
    pixels = (
        imagecodecs.png_decode(content)
        if image_format == "PNG"
        else imagecodecs.avif_decode(content, 0)
    )
    pixels = pixels[..., [0, 0, 0, 1]] if pixels.shape[2:] == (2,) else pixels
    return DecodedImage(exif.apply_orientation(pixels, orientation))


def _decode_with_imageio(
    path: Path, file: BinaryIO, image_format: str, max_pixels: int, orientation: object = None
) -> DecodedImage:
    from jaxdist.io.pillow_plugin import open_header, open_pixels

    image = open_header(file, image_format)
    check_pixel_limit(path, image.size[::-1], max_pixels)
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    with open_pixels(file, image, image.mode if image.mode[0] == "I" else mode) as pixels:
        # The HEIF decoder applies the container's rotation, and resets this tag.
        orientation = orientation or image.getexif().get(exif.ORIENTATION)
        indices = np.asarray(image) if image.mode == "P" else None
    return DecodedImage(
        exif.apply_orientation(pixels, orientation),
        None if indices is None else exif.apply_orientation(indices, orientation),
    )


def read_grey(path: Path) -> Mask:
    return get_channel_max(read_image(path))


def get_channel_max(image: Frame) -> Mask:
    red, green, blue = np.moveaxis(image, -1, 0)
    return np.maximum(np.maximum(red, green), blue)


def write_image(path: Path, image: Frame | Mask) -> None:
    write_bytes(path, encode_image(image, path.suffix, quality=95))


def encode_image(image: np.ndarray, suffix: str = ".jpg", *, quality: int = 80) -> bytes:
    """Encode `image` in the file format that `suffix` names."""
    from jaxdist.io.pillow_plugin import encode_pixels

    image_format = _get_output_format(Path(f"image{suffix}"))
    # For PNG, run-length coding is the fastest, and makes masks a seventh of the size.
    return encode_pixels(image, format=image_format, compress_type=zlib.Z_RLE, quality=quality)


def _get_output_format(path: Path) -> str:
    if path.suffix.lower() not in _OUTPUT_FORMATS:
        suffixes = ", ".join(sorted(_OUTPUT_FORMATS))
        raise JaxdistError(f"{path}: name an image file that ends in one of {suffixes}")
    return _OUTPUT_FORMATS[path.suffix.lower()]


def prepare_new_image(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    _get_output_format(path)
    prepare_new_file(path, overwrite=overwrite, inputs=inputs)


def resize_image(
    image: np.ndarray, shape: tuple[int, ...], method: Image.Resampling = Image.Resampling.BILINEAR
) -> np.ndarray:
    """Resize a uint8 image or a float32 plane to the height and width in `shape`."""
    if image.shape[:2] == shape[:2]:
        return image
    return np.asarray(Image.fromarray(image).resize((shape[1], shape[0]), method))


def fit_shape(shape: tuple[int, ...], side: int) -> tuple[int, ...]:
    """Scale a height and width down, so that the shorter is at most `side`.

    >>> fit_shape((720, 1280), 180), fit_shape((90, 60), 180)
    ((180, 320), (90, 60))
    """
    return tuple(round(length * min(side / min(shape[:2]), 1)) for length in shape[:2])


def format_size(image: np.ndarray) -> str:
    return f"{image.shape[1]}x{image.shape[0]}"
