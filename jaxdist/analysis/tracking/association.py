"""Which blobs belong to which tracks."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxdist.analysis.tracking.blobs import Blobs, compute_box_areas, compute_overlaps
from jaxdist.analysis.tracking.state import MEASUREMENT_VARIANCE, get_boxes

_GATE_DEVIATIONS = 3.5
_MAX_DISTANCE_SIZES = 6.0
_MAX_AREA_RATIO, _MAX_MERGED_AREA_RATIO = 4.0, 1.6
_AREA_WEIGHT, _COLOUR_WEIGHT, _TENTATIVE_COST = 2.0, 10.0, 2.0
_MAX_COST = 14.0
_MIN_COVERAGE = 0.4
"""The fraction of a box that another must cover to contain it."""
_FRAGMENT_GAP_SIZES = 0.3
_SMALL_FRAGMENT_FRACTION = 0.15
_CROPPED_HEIGHT_FRACTION = 0.65
_SPLIT_SECONDS, DIVISION_TOLERANCE = 0.3, 0.08
"""Two objects keep their areas, whereas those of one object change as it passes a post."""
_HEIGHT_TOLERANCE = 0.25
_MIN_BODY_FRACTION, _MAX_LOST_GAP_SIZES = 0.4, 1.0


class Association(NamedTuple):
    blobs: Int[np.ndarray, " tracks"]
    """Each track's blob, or -1. Merged tracks have the same one."""
    parents: Int[np.ndarray, " blobs"]
    """The blob of which each is a fragment, or its own index."""
    divisions: Float[np.ndarray, " tracks"]
    """If a track is in two large parts, which may be two objects, the left one's area fraction."""


def associate_blobs(
    tracks: np.ndarray, blobs: Blobs, time: float, *, is_count_fixed: bool
) -> Association:
    boxes, is_confirmed = get_boxes(tracks), tracks["identity"] > 0
    widths, heights = compute_overlaps(boxes, blobs.boxes)
    intersections = np.maximum(widths, 0) * np.maximum(heights, 0)
    track_coverage = intersections / compute_box_areas(boxes)[:, None]
    blob_coverage = intersections / compute_box_areas(blobs.boxes)
    is_overlapping = np.maximum(track_coverage, blob_coverage) > _MIN_COVERAGE
    matches = solve_assignment(_compute_costs(tracks, blobs, is_overlapping), _MAX_COST)

    for index in (is_confirmed & (matches < 0)).nonzero()[0].tolist() if len(blobs.areas) else ():
        blob = track_coverage[index].argmax()
        if track_coverage[index, blob] > _MIN_COVERAGE:
            matches[index] = blob

    body_area = np.inf
    if is_count_fixed and is_confirmed.any():
        body_area = float(np.median(tracks["area"][is_confirmed]))
        _attach_lost_tracks(
            matches,
            is_confirmed,
            blobs.areas / body_area,
            -np.minimum(widths, heights) / body_area**0.5,
        )
    else:
        _remove_fragment_tracks(matches, tracks["area"], blobs.areas)

    # A part that emerges beyond a post lies just outside its track's box.
    widths += _FRAGMENT_GAP_SIZES * np.sqrt(tracks["area"])[:, None]
    blob_coverage = np.maximum(widths, 0) * np.maximum(heights, 0) / compute_box_areas(blobs.boxes)
    return _join_fragments(tracks, blobs, matches, blob_coverage, time, body_area)


def _attach_lost_tracks(
    matches: np.ndarray, is_confirmed: np.ndarray, body_counts: np.ndarray, gaps: np.ndarray
) -> None:
    """Give a lost animal the nearest blob that has room for one more. `gaps` are in sizes."""
    for index in (is_confirmed & (matches < 0)).nonzero()[0].tolist():
        track_counts = np.bincount(
            matches[is_confirmed & (matches >= 0)], minlength=len(body_counts)
        )
        is_candidate = (body_counts > track_counts + _MIN_BODY_FRACTION) & (
            gaps[index] < _MAX_LOST_GAP_SIZES
        )
        if is_candidate.any():
            matches[index] = np.where(is_candidate, gaps[index], np.inf).argmin()


def _remove_fragment_tracks(matches: np.ndarray, areas: np.ndarray, blob_areas: np.ndarray) -> None:
    """Tracks whose areas add up to far less than their blob's were fragments. Keep the largest."""
    totals = np.bincount(matches[matches >= 0], areas[matches >= 0], len(blob_areas))
    for blob in ((totals > 0) & (_MAX_MERGED_AREA_RATIO * totals < blob_areas)).nonzero()[0]:
        members = (matches == blob).nonzero()[0]
        matches[members] = -1
        matches[members[areas[members].argmax()]] = blob


def _join_fragments(
    tracks: np.ndarray,
    blobs: Blobs,
    matches: np.ndarray,
    blob_coverage: np.ndarray,
    time: float,
    body_area: float,
) -> Association:
    """`body_area` is that of one animal if their count is fixed, and otherwise infinite."""
    parents, divisions = np.arange(len(blobs.areas)), np.zeros(len(tracks))
    if not len(parents):
        return Association(matches, parents, divisions)
    is_confirmed = tracks["identity"] > 0
    owners = (is_confirmed & (matches >= 0)).nonzero()[0]
    is_free = np.ones(len(parents), bool)
    is_free[matches[owners]] = False
    free = is_free.nonzero()[0]
    if len(free):
        parents[free] = _find_adjacent_parents(blobs, free)
    if len(free) and len(owners):
        coverage = blob_coverage[owners][:, free]
        for column in (coverage.max(axis=0) > 0.5).nonzero()[0].tolist():
            blob, owner = free[column], owners[coverage[:, column].argmax()]
            parent = matches[owner]
            is_large = blobs.areas[blob] > _SMALL_FRAGMENT_FRACTION * blobs.areas[parent]
            pair = blobs.boxes[[blob, parent]]
            is_distant = (
                pair[:, 0].max() - pair[:, 2].min()
                > _FRAGMENT_GAP_SIZES * blobs.areas[parent] ** 0.5
            )
            if (is_large or is_distant) and parents[blob] == blob:
                left = blob if blobs.boxes[blob, 0] < blobs.boxes[parent, 0] else parent
                divisions[owner] = blobs.areas[left] / (blobs.areas[blob] + blobs.areas[parent])
                is_old = time - tracks["division_time"][owner] > _SPLIT_SECONDS
                is_old &= abs(divisions[owner] - tracks["division"][owner]) < DIVISION_TOLERANCE
                height = tracks["whole_height"][owner]
                if is_old and not _is_cut(blobs.boxes[parent], blobs.boxes[blob], height):
                    continue
            parents[blob] = parent
    parents = parents[parents]
    # A track that is far shorter than it was takes its other half, even from another track.
    heights = blobs.boxes[:, 3] - blobs.boxes[:, 1]
    max_heights = _CROPPED_HEIGHT_FRACTION * tracks["whole_height"]
    for owner in owners[heights[matches[owners]] < max_heights[owners]].tolist():
        parent = matches[owner]
        is_half = _is_cut(blobs.boxes[parent], blobs.boxes, tracks["whole_height"][owner])
        if parents[parent] == parent:
            parents[is_half & (heights < max_heights[owner])] = parent
    is_body = np.minimum(blobs.areas, blobs.areas[parents]) > _MIN_BODY_FRACTION * body_area
    is_body &= blobs.areas + blobs.areas[parents] > (1 + _MIN_BODY_FRACTION) * body_area
    parents[is_body] = is_body.nonzero()[0]
    for _ in range(len(parents).bit_length()):
        parents = parents[parents]
    is_fragment = parents != np.arange(len(parents))
    matches[is_fragment[matches] | (~is_confirmed & ~is_free[matches])] = -1
    return Association(matches, parents, divisions)


def solve_assignment(
    costs: Float[np.ndarray, "rows columns"], max_cost: float
) -> Int[np.ndarray, " rows"]:
    """Each row's column, or -1, for the least total cost. An unmatched row costs `max_cost`."""
    matches = np.full(len(costs), -1)
    if not costs.size:
        return matches
    rows = (costs.min(axis=1) < max_cost).nonzero()[0]
    columns = costs.argmin(axis=1)[rows]
    if len(set(columns.tolist())) < len(columns):
        from scipy.optimize import linear_sum_assignment  # Slow to import; needed for conflicts.

        rows, columns = linear_sum_assignment(np.minimum(costs, max_cost))
    matches[rows] = np.where(costs[rows, columns] < max_cost, columns, -1)
    return matches


def _compute_costs(tracks: np.ndarray, blobs: Blobs, is_overlapping: np.ndarray) -> np.ndarray:
    """A negative log-likelihood for each pair inside the gate, and `_MAX_COST` for the others."""
    (x, y), (blob_x, blob_y) = tracks["position"].T, blobs.centroids.T
    squared_distances = (x[:, None] - blob_x) ** 2 + (y[:, None] - blob_y) ** 2
    variances = tracks["variance"][:, 0] + 4 * MEASUREMENT_VARIANCE
    gates = np.minimum(_GATE_DEVIATIONS**2 * variances, _MAX_DISTANCE_SIZES**2) * tracks["area"]
    rows, columns = (is_overlapping | (squared_distances < gates[:, None])).nonzero()
    areas, variances = tracks["area"][rows], variances[rows]
    deviations = squared_distances[rows, columns] / (areas * variances)
    log_ratios = np.abs(np.log(blobs.areas[columns] / areas))
    similarities = np.sqrt(tracks["histogram"][rows] * blobs.histograms[columns]).sum(axis=1)
    pair_costs = (
        3 * np.log1p(deviations / 4)
        + np.log(variances / (4 * MEASUREMENT_VARIANCE))
        + _AREA_WEIGHT * log_ratios
        + _COLOUR_WEIGHT * (1 - similarities)
        + _TENTATIVE_COST * (tracks["identity"][rows] == 0)
    )
    costs = np.full(is_overlapping.shape, _MAX_COST)
    costs[rows, columns] = np.where(
        is_overlapping[rows, columns],
        np.minimum(pair_costs, _MAX_COST - 1 / (1 + pair_costs)),
        np.where(log_ratios < np.log(_MAX_AREA_RATIO), pair_costs, _MAX_COST),
    )
    return costs


def _is_cut(box: np.ndarray, others: np.ndarray, height: float) -> np.ndarray:
    """Whether `box` and each of `others` are the top and bottom of an object of `height`."""
    (_, top, right, _), (left, _, _, bottom) = np.minimum(box, others).T, np.maximum(box, others).T
    return (left < right) & (np.abs(bottom - top - height) < _HEIGHT_TOLERANCE * height)


def _find_adjacent_parents(blobs: Blobs, free: np.ndarray) -> np.ndarray:
    """For each of `free`, a larger blob that it nearly touches, unless they stand side by side."""
    widths, heights = compute_overlaps(blobs.boxes[free], blobs.boxes)
    gaps, areas = -np.minimum(widths, heights), blobs.areas[free, None]
    is_small = areas < _SMALL_FRAGMENT_FRACTION * blobs.areas
    is_stacked = widths > np.maximum(heights, 0)
    is_near = gaps < _FRAGMENT_GAP_SIZES * np.sqrt(areas)
    is_parent = is_near & (is_small | is_stacked) & (np.arange(len(blobs.areas)) < free[:, None])
    return np.where(is_parent.any(axis=1), is_parent.argmax(axis=1), free)
