"""EXIF orientation and capture time.

Pillow's parser warns about the malformed entries that cameras write, and is too slow for a
directory of 100,000 photographs.
"""

import io
import struct
from contextlib import suppress
from typing import BinaryIO, NamedTuple

import numpy as np

ORIENTATION, CAPTURE_TIME, UTC_OFFSET, SUBSECONDS = 0x0112, 0x9003, 0x9011, 0x9291
EXIF_PREFIX = b"Exif\0\0"
ExifTags = dict[int, int | str]

_EXIF_DIRECTORY = 0x8769
_ASCII_TYPE, _SHORT_TYPE = 2, 3
_MAX_TEXT_BYTES = 32
_APP1_MARKER = 0xE1
_START_OF_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


class JpegHeader(NamedTuple):
    shape: tuple[int, ...]
    exif: bytes


def read_jpeg_header(file: BinaryIO) -> JpegHeader:
    """Read the segments up to the frame header. Bytes between segments are skipped."""
    file.seek(2)
    exif = previous = b""
    while byte := file.read(1):
        if previous == b"\xff" and byte not in b"\0\xff":
            segment = file.read(max(int.from_bytes(file.read(2)) - 2, 0))
            if byte[0] in _START_OF_FRAME_MARKERS:
                return JpegHeader(struct.unpack_from(">HH", segment, 1), exif)
            if byte[0] == _APP1_MARKER and segment.startswith(EXIF_PREFIX):
                exif = exif or segment
        previous = byte
    raise ValueError("the JPEG frame header is missing")


def parse_exif(content: bytes) -> ExifTags:
    return read_tiff_tags(io.BytesIO(content.removeprefix(EXIF_PREFIX)))


def read_tiff_tags(file: BinaryIO) -> ExifTags:
    """Read the orientation and time tags of a TIFF structure, up to any malformed entry."""
    tags: ExifTags = {}
    file.seek(0)
    order = "<" if file.read(2) == b"II" else ">"

    def read_directory(offset: int, requested: tuple[int, ...]) -> None:
        file.seek(offset)
        [entry_count] = struct.unpack(order + "H", file.read(2))
        entries = file.read(12 * entry_count)
        entries = entries[: len(entries) // 12 * 12]
        for tag, kind, count, value in struct.iter_unpack(order + "HHI4s", entries):
            if tag not in requested:
                continue
            [number] = struct.unpack_from(order + ("H" if kind == _SHORT_TYPE else "I"), value)
            if kind == _ASCII_TYPE and count > len(value):
                file.seek(number)
                value = file.read(min(count, _MAX_TEXT_BYTES))
            text = value[:count].partition(b"\0")[0].decode("latin-1").strip()
            tags[tag] = text if kind == _ASCII_TYPE else number

    with suppress(struct.error):
        read_directory(
            struct.unpack(order + "2xI", file.read(6))[0], (ORIENTATION, _EXIF_DIRECTORY)
        )
        if isinstance(offset := tags.get(_EXIF_DIRECTORY), int):
            read_directory(offset, (CAPTURE_TIME, UTC_OFFSET, SUBSECONDS))
    return tags


def apply_orientation(pixels: np.ndarray, orientation: object) -> np.ndarray:
    """Return a view of `pixels` as displayed. An invalid `orientation` is ignored."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1
    return pixels[::row_step, ::column_step]
