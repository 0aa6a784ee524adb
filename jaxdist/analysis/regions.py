"""Rasterise the regions of interest."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Bool
from PIL import Image, ImageDraw

from jaxdist.config.jobs import Region
from jaxdist.config.shapes import is_polygon_text, parse_shape
from jaxdist.errors import JaxdistError
from jaxdist.io.images import format_size
from jaxdist.io.labels import read_label

RegionMask = Bool[np.ndarray, "height width"]


def build_region_mask(
    watch: Sequence[Region], ignore: Sequence[Region], shape: tuple[int, ...]
) -> RegionMask | None:
    """The union of `watch` (default: the frame) minus `ignore`. None if both are empty."""
    watched = [rasterise_region(region, shape, "watch") for region in to_region_list(watch)]
    ignored = [rasterise_region(region, shape, "ignore") for region in to_region_list(ignore)]
    if not watched and not ignored:
        return None
    mask = (np.any(watched, axis=0) if watched else True) & ~np.any(ignored, axis=0)
    if not mask.any():
        raise JaxdistError("`watch` and `ignore` leave nothing of the frame to segment")
    return mask


def to_region_list(regions: Sequence[Region] | None) -> Sequence[Region]:
    """Wrap a single region in a list."""
    if regions is None or isinstance(regions, str | os.PathLike):
        return [regions] if regions else []
    return [regions] if len(regions) and np.ndim(regions[0]) == 1 else regions


def rasterise_region(region: Region, shape: tuple[int, ...], option: str) -> RegionMask:
    if is_polygon_text(region):
        coordinates = np.ravel(parse_shape(region, option).points)
        return _rasterise_polygon(coordinates, shape, f"{option} {region!r}")
    if isinstance(region, str | os.PathLike):
        name, mask = str(region), read_label(Path(region))
    else:
        name, mask = "a region", np.asarray(region)
        if mask.shape[1:] == (2,) and mask.shape != shape:
            return _rasterise_polygon(mask.ravel(), shape, f"{option} {mask.tolist()}")
    if mask.shape != shape:
        size = format_size(mask) if mask.ndim == 2 else f"shaped {mask.shape}"
        raise JaxdistError(f"{name}: is {size}, but the frames are {shape[1]}x{shape[0]}")
    return mask > 0


def _rasterise_polygon(coordinates: np.ndarray, shape: tuple[int, ...], name: str) -> RegionMask:
    if len(coordinates) < 6 or len(coordinates) % 2:
        raise JaxdistError(f"{name}: a polygon needs three or more corners, each as x,y")
    if np.abs(coordinates).max() <= 1:
        raise JaxdistError(f"{name}: a polygon's corners are in pixels, not fractions of the frame")
    canvas = Image.new("1", (shape[1], shape[0]))
    ImageDraw.Draw(canvas).polygon(coordinates.clip(-(2**20), 2**20).tolist(), fill=1)
    if not canvas.getbbox():
        raise JaxdistError(f"{name}: lies outside the frame, which is {shape[1]}x{shape[0]}")
    return np.array(canvas)
