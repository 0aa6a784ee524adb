"""The components of a mask, measured for tracking. Coordinates are those of pixel edges."""

from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt8

from jaxdist.analysis.runs import Runs

_LUMINANCE_EDGES = 20, 45, 80, 125, 185
_CHROMA_EDGES = -0.1, 0.1
COLOUR_COUNT = (len(_LUMINANCE_EDGES) + 1) * (len(_CHROMA_EDGES) + 1) ** 2
_SAMPLE_BUDGET, _MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT = 2048, 16, 256


class Blobs(NamedTuple):
    components: Int[np.ndarray, " blobs"]
    """Indices into the mask's `Runs`."""
    boxes: Float[np.ndarray, "blobs 4"]
    """Left, top, right and bottom."""
    moments: Float[np.ndarray, "blobs 6"]
    """The sums of 1, x, y, xx, xy and yy over the pixels."""
    points: Float[np.ndarray, "2 blobs samples"]
    """The x and y of evenly spaced pixels."""
    colours: Int[np.ndarray, "blobs samples"]
    """The histogram bin of each of `points`."""
    histograms: Float[np.ndarray, "blobs colours"]

    @property
    def areas(self) -> Float[np.ndarray, " blobs"]:
        return self.moments[:, 0]

    @property
    def centroids(self) -> Float[np.ndarray, "blobs 2"]:
        return self.moments[:, 1:3] / self.moments[:, :1]


def measure_blobs(
    runs: Runs,
    frame: UInt8[np.ndarray, "height width channels"],
    mask_shape: tuple[int, ...],
    min_area: float,
    max_count: int,
) -> Blobs:
    """The largest `max_count` components of at least `min_area` pixels, largest first."""
    lengths = runs.stops - runs.starts
    x, y = (runs.starts + runs.stops) / 2, runs.rows + 0.5
    sum_x, sum_y = lengths * x, lengths * y
    sum_xx = sum_x * x + lengths * lengths * lengths / 12
    moments = runs.sum_components(np.array([lengths, sum_x, sum_y, sum_xx, sum_x * y, sum_y * y]))
    components = (-moments[0]).argsort(kind="stable")[:max_count]
    components = components[moments[0, components] >= min_area]
    moments, count = moments.T[components], len(components)

    sample_count = min(max(_SAMPLE_BUDGET // max(count, 1), _MIN_SAMPLE_COUNT), _MAX_SAMPLE_COUNT)
    run_ends = lengths.cumsum()
    first_pixels = (run_ends - lengths)[runs.offsets[components], None]
    pixels = first_pixels + (moments[:, :1] * _get_sample_fractions(sample_count)).astype(int)
    indices = run_ends.searchsorted(pixels, "right")
    points = np.array([(runs.stops - run_ends + 0.5)[indices] + pixels, y[indices]])
    rows = (points[1] * (frame.shape[0] / mask_shape[0])).astype(int)
    columns = (points[0] * (frame.shape[1] / mask_shape[1])).astype(int)
    levels = (frame[rows, columns] >> 3).astype(np.int16)
    red, green, blue = (levels[..., channel % levels.shape[2]] for channel in range(3))
    colours = _get_colour_table().take(red << 10 | green << 5 | blue)
    bins = colours + COLOUR_COUNT * np.arange(count)[:, None]
    counts = np.bincount(bins.ravel(), minlength=count * COLOUR_COUNT).reshape(-1, COLOUR_COUNT)
    boxes = runs.get_boxes().T[components].astype(float)
    return Blobs(components, boxes, moments, points, colours, counts / sample_count)


def join_blobs(blobs: Blobs, parents: Int[np.ndarray, " blobs"]) -> Blobs:
    """Add each blob to its parent, which keeps its own samples. The indices do not change."""
    children = (parents != np.arange(len(parents))).nonzero()[0]
    if not len(children):
        return blobs
    boxes, moments, histograms = blobs.boxes.copy(), blobs.moments.copy(), blobs.histograms.copy()
    for child, parent in zip(children.tolist(), parents[children].tolist(), strict=True):
        boxes[parent, :2] = np.minimum(boxes[parent, :2], boxes[child, :2])
        boxes[parent, 2:] = np.maximum(boxes[parent, 2:], boxes[child, 2:])
        moments[parent] += moments[child]
        weight = moments[child, 0] / moments[parent, 0]
        histograms[parent] += weight * (histograms[child] - histograms[parent])
    return blobs._replace(boxes=boxes, moments=moments, histograms=histograms)


def compute_covariances(moments: Float[np.ndarray, "blobs 6"]) -> Float[np.ndarray, "blobs 3"]:
    """The xx, xy and yy elements."""
    means = moments / moments[:, :1]
    return means[:, 3:] - means[:, [1, 1, 2]] * means[:, [1, 2, 2]] + (0, 0, 1 / 12)


def compute_overlaps(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The width and height of the intersection of each pair of boxes; negative for a gap."""
    left, top, right, bottom = first.T[:, :, None]
    second = np.ascontiguousarray(second.T)
    return (
        np.minimum(right, second[2]) - np.maximum(left, second[0]),
        np.minimum(bottom, second[3]) - np.maximum(top, second[1]),
    )


def compute_box_areas(boxes: Float[np.ndarray, "boxes 4"]) -> Float[np.ndarray, " boxes"]:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


@cache
def _get_sample_fractions(count: int) -> np.ndarray:
    """One in each of `count` strata, with golden-ratio offsets that no row length aliases."""
    return (np.arange(count) + np.arange(1, count + 1) * 0.618034 % 1) / count


@cache
def _get_colour_table() -> np.ndarray:
    """The bin of each 15-bit colour. Swapping red and blue only permutes the bins."""
    red, green, blue = 8 * np.indices((32, 32, 32)).reshape(3, -1) + 4
    luminance = (red + green + blue) / 3
    bins = np.digitize(luminance, _LUMINANCE_EDGES)
    for channel in red, blue:
        chroma = np.digitize((channel - green) / (luminance + 60), _CHROMA_EDGES)
        bins = bins * (len(_CHROMA_EDGES) + 1) + chroma
    return bins
