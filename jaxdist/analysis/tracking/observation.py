"""Update the table of tracks with one frame's blobs."""

import numpy as np

from jaxdist.analysis.tracking import state
from jaxdist.analysis.tracking.association import DIVISION_TOLERANCE, Association
from jaxdist.analysis.tracking.blobs import Blobs, compute_covariances, join_blobs
from jaxdist.analysis.tracking.splitting import locate_merged_tracks

_MERGED_VARIANCE = 0.2**2
_HEIGHT_SECONDS, _MIN_UNCROPPED_FRACTION = 30.0, 0.8
_MERGED_SCALE_SECONDS = 0.7
_HIDDEN_SIZES = 0.4
"""A merged track this close to a larger one is behind it, or a duplicate."""


def observe_tracks(
    tracks: np.ndarray, parts: Blobs, association: Association, time: float, seconds: float
) -> tuple[np.ndarray, state.Observations]:
    """The corrected tracks, with a new one for each blob that has none, and where they are."""
    parents, blobs = association.parents, join_blobs(parts, association.parents)
    indices = (association.blobs >= 0).nonzero()[0]
    matches = association.blobs[indices]
    track_counts = np.bincount(matches, minlength=len(parents))
    tracks["lost_time"][association.blobs < 0] = time
    is_whole = association.divisions == 0
    is_changed = is_whole | (
        np.abs(association.divisions - tracks["division"]) >= DIVISION_TOLERANCE
    )
    tracks["division"][is_changed] = association.divisions[is_changed]
    tracks["division_time"][is_changed] = time
    heights = tracks["extent"][:, 3] - tracks["extent"][:, 1]
    # Perspective shrinks an object that moves up or down the view. An obstacle crops any object.
    is_cropped = heights < _MIN_UNCROPPED_FRACTION * tracks["whole_height"]
    rates = 1 / _HEIGHT_SECONDS + ~is_cropped * np.abs(tracks["velocity"][:, 1]) / heights
    heights = np.maximum(heights, tracks["whole_height"] / (1 + seconds * rates))
    tracks["whole_height"][is_whole] = heights[is_whole]
    positions, boxes, areas = blobs.centroids[matches], blobs.boxes[matches], blobs.areas[matches]
    is_merged = track_counts[matches] > 1
    if is_merged.any():
        merged, shared = tracks.take(indices[is_merged]), matches[is_merged]
        estimates = locate_merged_tracks(merged, parts, shared, boxes[is_merged])
        positions[is_merged], boxes[is_merged], areas[is_merged] = estimates
        centres, sizes = estimates[0], merged["area"]
        is_near = ((centres[:, None] - centres) ** 2).sum(axis=2) < _HIDDEN_SIZES**2 * sizes
        is_hidden = (is_near & (shared[:, None] == shared) & (sizes[:, None] < sizes)).any(axis=1)
        tracks["visible_time"][indices[is_merged][~is_hidden]] = time
        ratios = (estimates[2] / sizes) ** (seconds / (seconds + _MERGED_SCALE_SECONDS))
        state.scale_tracks(tracks, indices[is_merged], np.maximum(ratios, 1 / sizes))
    variances = np.where(is_merged, _MERGED_VARIANCE, state.MEASUREMENT_VARIANCE)
    state.correct_tracks(tracks, indices, positions, variances)

    new_blobs = ((track_counts == 0) & (parents == np.arange(len(parents)))).nonzero()[0]
    if len(new_blobs):
        indices = np.append(indices, len(tracks) + np.arange(len(new_blobs)))
        matches = np.append(matches, new_blobs)
        positions = np.concatenate([positions, centroids := blobs.centroids[new_blobs]])
        boxes = np.concatenate([boxes, blobs.boxes[new_blobs]])
        areas = np.append(areas, blobs.areas[new_blobs])
        tracks = state.append_tracks(tracks, centroids, time)
    tracks["observation_count"][indices] += 1
    tracks["last_time"][indices] = time
    is_separate = track_counts[matches] <= 1
    separate, own = indices[is_separate], matches[is_separate]
    tracks["separate_time"][separate] = tracks["visible_time"][separate] = time
    values = {
        "extent": (boxes - positions[:, [0, 1, 0, 1]])[is_separate],
        "area": areas[is_separate],
        "covariance": compute_covariances(blobs.moments[own]),
        "histogram": blobs.histograms[own],
    }
    state.update_appearance(tracks, separate, seconds, values)
    return tracks, state.Observations(indices, matches, positions, boxes, areas)
