"""The table of tracks, and its constant-velocity Kalman filter."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxdist.analysis.tracking.blobs import COLOUR_COUNT

TRACK_TYPE = np.dtype(
    [
        ("identity", int),  # 0 until the track is confirmed.
        ("observation_count", int),
        ("first_time", float),
        ("last_time", float),
        ("lost_time", float),  # When it last had no blob.
        ("separate_time", float),  # When it last had a blob to itself.
        ("visible_time", float),  # When it was last neither lost nor hidden behind another.
        ("division", float),  # See `Association.divisions`.
        ("division_time", float),  # When that last changed.
        ("whole_height", float),  # Its height in one part, following a decrease only slowly.
        ("position", float, 2),
        ("velocity", float, 2),
        ("variance", float, 3),  # Of position, covariance, and of velocity; in squared sizes.
        ("extent", float, 4),  # The box, relative to `position`.
        ("area", float),
        ("covariance", float, 3),
        ("histogram", float, COLOUR_COUNT),
        ("waypoint", float, 2),  # The rest belongs to `motion`.
        ("waypoint_area", float),
        ("waypoint_time", float),
        ("rest_time", float),  # When it was last at the waypoint.
        ("travel", float, 2),  # The sum of the path's steps.
        ("step_count", int),
        ("path_time", float),  # When the path began.
        ("motion_time", float),  # When a path last counted as motion.
        ("check_time", float),  # When the image last confirmed that.
    ],
    align=True,
)
FIELD_NAMES = TRACK_TYPE.names or ()
"""These are stored in checkpoints."""

# A track's size is the square root of its area.
MEASUREMENT_VARIANCE = 0.1**2
_INITIAL_VELOCITY_VARIANCE = 6.0**2
_ACCELERATION_DENSITY = 1.5
"""In squared sizes per cubed second."""
_SHAPE_SECONDS, _COLOUR_SECONDS = 0.25, 1.5
"""The time constants of the running means."""


class Observations(NamedTuple):
    """Where the tracks of `indices` are in one frame."""

    indices: Int[np.ndarray, " count"]
    blobs: Int[np.ndarray, " count"]
    positions: Float[np.ndarray, "count 2"]
    boxes: Float[np.ndarray, "count 4"]
    areas: Float[np.ndarray, " count"]


def get_boxes(tracks: np.ndarray) -> Float[np.ndarray, "tracks 4"]:
    return tracks["extent"] + tracks["position"][:, [0, 1, 0, 1]]


def append_tracks(
    tracks: np.ndarray, positions: Float[np.ndarray, "count 2"], time: float
) -> np.ndarray:
    result = np.zeros(len(tracks) + len(positions), TRACK_TYPE)
    result[: len(tracks)], new = tracks, result[len(tracks) :]
    new["position"] = new["waypoint"] = positions
    for name in "first_time", "division_time", "path_time", "rest_time", "waypoint_time":
        new[name] = time
    new["lost_time"] = new["motion_time"] = new["check_time"] = -np.inf
    new["variance"] = MEASUREMENT_VARIANCE, 0, _INITIAL_VELOCITY_VARIANCE
    return result


def reset_velocities(tracks: np.ndarray) -> None:
    """After a gap in time, only an object that has stayed in position keeps its track."""
    tracks["velocity"] = 0
    tracks["variance"] = 4 * MEASUREMENT_VARIANCE, 0, _INITIAL_VELOCITY_VARIANCE


def predict_tracks(tracks: np.ndarray, seconds: float) -> None:
    tracks["position"] += seconds * tracks["velocity"]
    transition = np.array([[1, 0, 0], [2 * seconds, 1, 0], [seconds**2, seconds, 1]])
    noise = _ACCELERATION_DENSITY * np.array([seconds**3 / 3, seconds**2 / 2, seconds])
    tracks["variance"] = tracks["variance"] @ transition + noise


def correct_tracks(
    tracks: np.ndarray, indices: np.ndarray, positions: np.ndarray, variances: np.ndarray
) -> None:
    prior = tracks["variance"][indices]
    gains = prior[:, :2] / (prior[:, 0] + variances)[:, None]
    residuals = positions - tracks["position"][indices]
    tracks["position"][indices] += gains[:, :1] * residuals
    tracks["velocity"][indices] += gains[:, 1:] * residuals
    tracks["variance"][indices] = prior - gains[:, [0, 0, 1]] * prior[:, [0, 1, 1]]


def scale_tracks(tracks: np.ndarray, indices: np.ndarray, area_ratios: np.ndarray) -> None:
    tracks["area"][indices] *= area_ratios
    tracks["covariance"][indices] *= area_ratios[:, None]
    tracks["extent"][indices] *= np.sqrt(area_ratios)[:, None]


def update_appearance(
    tracks: np.ndarray, indices: np.ndarray, seconds: float, values: dict[str, np.ndarray]
) -> None:
    """Blend `values` into the fields that they name. A young track takes their plain mean."""
    min_weights = 1 / tracks["observation_count"][indices]
    for name, value in values.items():
        time_constant = _COLOUR_SECONDS if name == "histogram" else _SHAPE_SECONDS
        weights = np.maximum(min_weights, seconds / (seconds + time_constant))
        old_value = tracks[name][indices]
        tracks[name][indices] = old_value + (weights * (value - old_value).T).T
