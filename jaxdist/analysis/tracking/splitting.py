"""Divide a blob among the tracks that have merged in it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxdist.analysis.runs import Runs
from jaxdist.analysis.tracking.blobs import Blobs
from jaxdist.analysis.tracking.state import Observations

_ITERATION_COUNT = 3
_COLOUR_FLOOR = 0.01
_DEGREES_OF_FREEDOM = 8


class Segmentation(NamedTuple):
    """One frame's pixels and tracks, from which an object's mask is drawn on request."""

    runs: Runs
    components: Int[np.ndarray, " blobs"]
    parents: Int[np.ndarray, " blobs"]
    tracks: np.ndarray
    observations: Observations

    def get_mask(self, identity: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        indices, blobs, positions, _, _ = self.observations
        is_own = self.tracks["identity"][indices] == identity
        if not is_own.any():
            return np.zeros((height, width), bool)
        blob = blobs[is_own][0]
        mask = self.runs.draw_components(self.components[self.parents == blob], x, y, width, height)
        if (is_merged := blobs == blob).sum() > 1:
            rows, columns = mask.nonzero()
            points = np.array([columns + x, rows + y]) + 0.5
            offsets = points[:, None] - positions[is_merged].T[..., None]
            distances = compute_squared_distances(
                offsets, self.tracks["covariance"][indices[is_merged]]
            )
            mask[rows, columns] = is_own[is_merged][distances.argmin(axis=0)]
        return mask


def locate_merged_tracks(
    tracks: np.ndarray,
    blobs: Blobs,
    matches: Int[np.ndarray, " tracks"],
    bounds: Float[np.ndarray, "tracks 4"],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each track's position, box within `bounds`, and area, by expectation-maximisation.

    A track is a Student distribution with its own shape and colours, started at its prediction.
    """
    points = blobs.points[:, matches]
    is_same_blob = (matches[:, None] == matches).astype(float)
    colours = tracks["histogram"][np.arange(len(tracks))[:, None], blobs.colours[matches]]
    xx, xy, yy = tracks["covariance"].T
    priors = (colours + _COLOUR_FLOOR) * (tracks["area"] / np.sqrt(xx * yy - xy * xy))[:, None]
    means = tracks["position"].T
    for _ in range(_ITERATION_COUNT):
        distances = compute_squared_distances(points - means[..., None], tracks["covariance"])
        likelihoods = priors * (1 + distances / _DEGREES_OF_FREEDOM) ** (
            -1 - _DEGREES_OF_FREEDOM / 2
        )
        weights = likelihoods / (is_same_blob @ likelihoods)
        totals = weights.sum(axis=1)
        means = (weights * points).sum(axis=2) / totals
    extents = tracks["extent"]
    first, second = bounds[:, :2] - extents[:, :2], bounds[:, 2:] - extents[:, 2:]
    positions = np.minimum(
        np.maximum(means.T, np.minimum(first, second)), np.maximum(first, second)
    )
    starts = np.maximum(positions + extents[:, :2], bounds[:, :2])
    ends = np.minimum(positions + extents[:, 2:], bounds[:, 2:])
    return positions, np.hstack([starts, ends]), blobs.areas[matches] * totals / weights.shape[1]


def compute_squared_distances(
    offsets: Float[np.ndarray, "2 tracks points"], covariances: Float[np.ndarray, "tracks 3"]
) -> Float[np.ndarray, "tracks points"]:
    """Squared Mahalanobis distances."""
    (x, y), (xx, xy, yy) = offsets, covariances.T[..., None]
    return (x * (yy * x - 2 * xy * y) + xx * y * y) / (xx * yy - xy * xy)
