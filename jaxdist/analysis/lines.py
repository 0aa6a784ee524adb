"""The length and width of cracks and vessels, from their mask."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

Mask = Bool[np.ndarray, "height width"]

_CRACK_AREA_PIXELS, _REFERENCE_SIDE_PIXELS = 40, 227
_MIN_RADIUS_PIXELS, _MEDIAN_WINDOW_PIXELS = 6.5, 15
_SUBPIXEL_OFFSETS = [(dy, dx) for dy in (-0.5, 0, 0.5) for dx in (-0.5, 0, 0.5)]


class LineMeasurements(NamedTuple):
    """In pixels."""

    area: int
    length: float
    """Of the centre lines."""
    mean_width: float
    greatest_width: float
    """The diameter of the largest circle that fits along most of 15 pixels of centre line."""


def measure_lines(mask: Mask) -> LineMeasurements:
    """Measure from boundary and skeleton points only, so a large mask needs little memory.

    >>> mask = np.zeros((40, 300), bool)
    >>> mask[10:16, 50:250] = True
    >>> [round(value) for value in measure_lines(mask)[2:]]
    [6, 6]
    """
    area = int(np.count_nonzero(mask))
    if not area:
        return LineMeasurements(0, 0.0, 0.0, 0.0)
    # Zhang's thinning, the default, grows long spurs at the ends of a wide line.
    skeleton = np.argwhere(skeletonize(mask, method="lee")).astype(float)
    boundary = KDTree(_find_boundary_points(mask))
    distances = [boundary.query(skeleton + offset)[0] for offset in _SUBPIXEL_OFFSETS]
    widths = np.minimum(2 * np.max(distances, axis=0), min(mask.shape))  # Full masks give inf.
    # Each point adds a disc's diameter divided by the skeleton points in that disc, so aliasing
    # and short spurs add no length. The radii are dithered to average out quantisation.
    radii = np.maximum(widths, _MIN_RADIUS_PIXELS) + 2 * (np.arange(len(widths)) * 0.618034 % 1)
    tree = KDTree(skeleton)
    neighbour_counts = tree.query_ball_point(skeleton, radii, return_length=True)
    length = float(np.minimum(2 * radii / neighbour_counts, 1.5).sum())
    # The median rejects single outliers on the boundary.
    _, nearest = tree.query(skeleton, range(1, min(_MEDIAN_WINDOW_PIXELS, len(skeleton)) + 1))
    max_width = float(np.median(widths[nearest], axis=1).max())
    mean_width = min(area / length, float(widths.max()))
    return LineMeasurements(area, length, mean_width, max(max_width, mean_width))


def is_cracked(area: int, shape: tuple[int, ...]) -> bool:
    """The thesis's threshold, scaled linearly with the image side because a crack is a line.

    >>> is_cracked(40, (227, 227)), is_cracked(41, (227, 227)), is_cracked(41, (454, 454))
    (False, True, False)
    """
    return area > _CRACK_AREA_PIXELS * math.sqrt(shape[0] * shape[1]) / _REFERENCE_SIDE_PIXELS


def _find_boundary_points(mask: Mask) -> Float[np.ndarray, "points 2"]:
    """The midpoints of the edges between foreground and background pixels."""
    edges = [np.argwhere(np.diff(mask, axis=axis)) + np.eye(2)[axis] / 2 for axis in (0, 1)]
    return np.concatenate(edges)
