"""The time and channel axes of a TIFF stack, from its ImageJ, OME or tifffile metadata."""

import json
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import tifffile
from jaxtyping import Int

from jaxdist.errors import JaxdistError

_MAX_PLANE_COUNT = 2**24
_MAX_CHANNEL_COUNT = 8
"""A sole channel axis that is longer is time: it is tifffile's default for a 3D ImageJ array."""
_UNIT_SECONDS = {
    "ns|nsecs?|nanoseconds?": 1e-9,
    r"([uµμ]|\\u00b5|\\u03bc)(s|secs?)|microseconds?": 1e-6,
    "ms|msecs?|milliseconds?": 1e-3,
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": 60,
    "h|hrs?|hours?": 3600,
    "d|days?": 86400,
    "frames?": math.nan,
}


class StackLayout(NamedTuple):
    planes: Int[np.ndarray, "frames channels"]
    """The page index of each plane; with `is_contiguous`, its index in the first page's data."""
    is_contiguous: bool
    is_truncated: bool
    times: np.ndarray | None
    """Each frame's time in `time_unit`, if the file states it."""
    time_unit: str


class _Metadata(NamedTuple):
    axes: str
    planes: np.ndarray
    """Page indices along `axes`; -1 for a plane in another file."""
    interval: float = 0
    time_unit: str = "s"
    times: dict[int, float] | None = None


def read_stack_layout(path: Path, tiff: tifffile.TiffFile) -> StackLayout:
    first, page_count = tiff.pages.first, len(tiff.pages)
    metadata = _read_ome_metadata(path, tiff) or _read_imagej_metadata(tiff)
    metadata = metadata or _read_shaped_metadata(tiff) or _Metadata("T", _list_full_pages(tiff))
    planes = _arrange_planes(path, metadata.axes, metadata.planes)
    frame_indices = np.flatnonzero((planes >= 0).any(axis=1))
    planes = planes[frame_indices][:, (planes >= 0).any(axis=0)]

    # ImageJ writes one directory for a stack over 4 GB, and otherwise the directories come last.
    is_contiguous = bool(
        page_count <= planes.max(initial=0)
        and first.is_final
        and (page_count == 1 or tiff.pages[1].offset >= first.dataoffsets[0] + 2 * first.nbytes)
    )
    stored_count = page_count
    if is_contiguous:
        stored_count = (tiff.filehandle.size - first.dataoffsets[0]) // first.nbytes
    is_stored = ((planes >= 0) & (planes < stored_count)).all(axis=1)
    frame_count = int(np.logical_and.accumulate(is_stored).sum())
    is_truncated = frame_count < len(planes) or not (is_contiguous or _is_chain_complete(tiff))

    times, frame_indices = None, frame_indices[:frame_count]
    if metadata.times and metadata.times.keys() >= set(frame_indices):
        times = np.array([metadata.times[index] for index in frame_indices.tolist()])
    if times is None or not (np.diff(times) > 0).all():
        times = frame_indices * metadata.interval if 0 < metadata.interval < math.inf else None
    return StackLayout(planes[:frame_count], is_contiguous, is_truncated, times, metadata.time_unit)


def get_stack_seconds(path: Path, layout: StackLayout) -> np.ndarray | None:
    if layout.times is None:
        return None
    for pattern, seconds in _UNIT_SECONDS.items():
        if re.fullmatch(pattern, layout.time_unit.strip().lower()):
            return None if math.isnan(seconds) else layout.times * seconds
    raise JaxdistError(f"{path}: the time unit {layout.time_unit!r} is unknown; pass --fps")


def _arrange_planes(path: Path, axes: str, planes: np.ndarray) -> np.ndarray:
    """Reshape `planes` to (frames, channels). Any one axis other than C is time."""
    sizes = [(axis, size) for axis, size in zip(axes, planes.shape, strict=True) if size > 1]
    time_axes = [f"{axis}={size}" for axis, size in sizes if axis != "C"]
    if len(time_axes) > 1:
        raise JaxdistError(
            f"{path}: has the axes {' and '.join(time_axes)}, so its frames are ambiguous; "
            "save one Z slice or a projection, with only time and channel axes"
        )
    if "C" not in axes or (not time_axes and planes.size > _MAX_CHANNEL_COUNT):
        return planes.reshape(-1, 1)
    planes = np.moveaxis(planes, axes.index("C"), -1)
    return planes.reshape(-1, planes.shape[-1])


def _make_plane_indices(sizes: Iterable[Any]) -> np.ndarray:
    shape = [int(size) for size in sizes]
    if not 0 < math.prod(shape) <= _MAX_PLANE_COUNT:
        raise ValueError(f"its metadata declares {math.prod(shape)} planes")
    return np.arange(math.prod(shape)).reshape(shape)


def _read_imagej_metadata(tiff: tifffile.TiffFile) -> _Metadata | None:
    if not (metadata := tiff.imagej_metadata):
        return None
    keys = {"T": "frames", "Z": "slices", "C": "channels"}
    sizes = {axis: int(metadata.get(key, 1)) for axis, key in keys.items()}
    is_rgb = sizes["C"] == tiff.pages.first.samplesperpixel
    if is_rgb and (
        tiff.pages.first.shaped[0] > 1 or metadata.get("images") == sizes["T"] * sizes["Z"]
    ):
        sizes["C"] = 1  # The channels are the samples of each page.
    if math.prod(sizes.values()) == 1:
        sizes["T"] = max(int(metadata.get("images", 1)), len(tiff.pages))
    axes = str(metadata.get("order", "")).upper()[::-1]
    axes = axes if sorted(axes) == sorted(keys) else "TZC"
    planes = _make_plane_indices(sizes[axis] for axis in axes)
    interval, unit = float(metadata.get("finterval", 0)), str(metadata.get("tunit", "s"))
    return _Metadata(axes, planes, interval, unit)


def _read_ome_metadata(path: Path, tiff: tifffile.TiffFile) -> _Metadata | None:
    """Map only this file's pages: tifffile's series would open the files that the XML names."""
    if not tiff.ome_metadata:
        return None
    root = ElementTree.fromstring(tiff.ome_metadata)

    def is_local(data: ElementTree.Element) -> bool:
        return data.findtext("{*}UUID") in (None, root.get("UUID"))

    images = root.findall("{*}Image/{*}Pixels")
    images = [pixels for pixels in images if any(map(is_local, pixels.findall("{*}TiffData")))]
    if not images or len(images) == len(tiff.pages) > 1:  # Each page is its own series.
        return None
    if len(images) > 1:
        raise JaxdistError(f"{path}: holds {len(images)} OME series; save one series to each file")
    [pixels] = images
    axes = pixels.attrib["DimensionOrder"][:1:-1]
    sizes = {axis: int(pixels.attrib[f"Size{axis}"]) for axis in axes}
    sizes["C"] = max(sizes["C"] // tiff.pages.first.samplesperpixel, 1)
    positions = _make_plane_indices(sizes.values())
    planes = np.full(positions.size, -1)
    for data in filter(is_local, pixels.findall("{*}TiffData")):
        start = positions[tuple(int(data.get(f"First{axis}", 0)) for axis in axes)]
        count = int(data.get("PlaneCount", 1 if "IFD" in data.attrib else planes.size))
        selection = planes[start : start + count]
        selection[:] = int(data.get("IFD", 0)) + np.arange(len(selection))
    metadata = _Metadata(axes, planes.reshape(positions.shape))
    if interval := float(pixels.get("TimeIncrement", 0)):
        return metadata._replace(interval=interval, time_unit=pixels.get("TimeIncrementUnit", "s"))
    timed = pixels.findall("{*}Plane[@DeltaT]")
    times = {int(plane.attrib["TheT"]): float(plane.attrib["DeltaT"]) for plane in timed[::-1]}
    return metadata._replace(
        times=times, time_unit=timed[0].get("DeltaTUnit", "s") if timed else ""
    )


def _read_shaped_metadata(tiff: tifffile.TiffFile) -> _Metadata | None:
    """Read the array shape that tifffile stores, unless more arrays were appended."""
    first = tiff.pages.first
    if not (first.shaped_description or "").startswith("{"):
        return None
    metadata = json.loads(first.shaped_description or "")
    shape = list(metadata["shape"])
    plane_count = math.prod(shape) // first.size
    if plane_count < len(tiff.pages):
        return None
    while math.prod(shape) > plane_count:
        shape.pop()
    axes = str(metadata.get("axes", "")).upper().ljust(len(shape), "Q")[: len(shape)]
    return _Metadata(axes, _make_plane_indices(shape))


def _list_full_pages(tiff: tifffile.TiffFile) -> np.ndarray:
    """Exclude previews. To open long stacks quickly, search only if the first pages have one."""
    indices = range(len(tiff.pages))

    def is_preview(index: int) -> bool:
        return tiff.pages.get(index).aspage().is_reduced

    has_previews = _is_chain_complete(tiff) and any(map(is_preview, [*indices[:2], indices[-1]]))
    return np.array([i for i in indices if not (has_previews and is_preview(i))] or indices)


def _is_chain_complete(tiff: tifffile.TiffFile) -> bool:
    """Test whether the list of pages ends with a null offset; tifffile only logs a broken one."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return tiff.filehandle.read(tiff.tiff.offsetsize) == bytes(tiff.tiff.offsetsize)
