"""The test of coherent motion, from which events come.

A track takes a step each time that it gets a fraction of its size away from its last waypoint.
Steps that keep their direction form a path. A path is motion once it is long enough for the
object's size and for the clutter around it, provided that the image's edges have moved too.
"""

import math
from collections.abc import Mapping

import numpy as np
from jaxtyping import Bool, UInt8

from jaxdist.analysis.tracking.blobs import compute_box_areas
from jaxdist.analysis.tracking.state import Observations
from jaxdist.analysis.tracking.structure import FrameHistory

MAX_MOTION_LOOKBACK_SECONDS = 5.0

# A `_FRACTION` is of the frame's area; `_FRAMES` are multiples of the square root of that area.
_MIN_FRACTION, _LARGE_FRACTION, _VIEW_FILLING_FRACTION = 1 / 3000, 1 / 200, 0.15
_STEP_SIZES, _MIN_STEP_FRAMES, _REST_STEPS = 0.1, 0.004, 0.3
_MIN_TURN_COSINE, _MAX_JITTER_STEPS, _MAX_JITTER_PATHS = 0.3, 3.0, 0.3
_MAX_STEP_AREA_RATIO, _MAX_BORDER_AREA_RATIO = 1.6, 4.0
_ENTRY_SECONDS, _LARGE_CROPPED_FRACTION = 1.5, 0.04
_PATH_SIZES, _MIN_PATH_FRAMES, _MAX_PATH_FRAMES = 0.7, 0.04, 0.2
_MIN_PATH_SECONDS = 0.8
"""A path that takes less may be half an oscillation, so it must reach `_MAX_PATH_FRAMES`."""
_SMALL_OBJECT_STEP_COUNT = 3
_LOW_RATE_SECONDS = 0.3
"""At a shorter frame interval, a path needs one more step."""
_MAX_FLAKE_FRACTION, _FALL_SIZES_PER_SECOND = 1 / 500, 2.0
"""A small object that falls this fast is snow or rain."""
_HOLD_SECONDS = 4.0
"""For this long after a path, any step is motion: the object may be turning or stopping."""
_RECHECK_SECONDS, _MAX_CHECK_COUNT = 0.5, 4
_SPARSE_SECONDS, _MIN_SPARSE_FRACTION = 0.9, 1 / 500
"""Between frames this far apart an object can come and go, so its appearance is motion."""
_CLUTTER_COUNT, _CLUTTER_SECONDS, _CLUTTER_RADIUS_FRAMES = 256, 10.0, 0.25
_CLUTTER_AREA_RATIO = 3
_CLUTTER_PATH_GROWTH, _CLUTTER_MAX_PATH_GROWTH = 0.5, 0.15
"""The relative growth of a path's minimum length, for each doubling of the clutter."""


class MotionDetector:
    """For masks of `shape`. Objects of less than `min_size` pixels make no motion."""

    def __init__(self, shape: tuple[int, ...], min_size: float | None) -> None:
        self._limits = np.array([shape[1], shape[0]] * 2)
        self._frame_area = shape[0] * shape[1]
        self._frame_size = math.sqrt(self._frame_area)
        self._min_area = min_size or _MIN_FRACTION * self._frame_area
        self._min_sparse_area = min_size or _MIN_SPARSE_FRACTION * self._frame_area
        self.history = FrameHistory()
        self._clutter = np.zeros((0, 4))
        """The time, x, y and area of recent tracks and paths that ended without motion."""

    def find_motion_start(
        self,
        frame: UInt8[np.ndarray, "height width channels"],
        tracks: np.ndarray,
        observations: Observations,
        time: float,
        seconds: float,
    ) -> float | None:
        """When the motion in this frame began, if there is any. `seconds` is the frame interval."""
        indices, _, positions, boxes, areas = observations
        steps = positions - tracks["waypoint"][indices]
        min_lengths = np.maximum(_STEP_SIZES * np.sqrt(areas), _MIN_STEP_FRAMES * self._frame_size)
        lengths = np.hypot(*steps.T) / min_lengths
        tracks["rest_time"][indices[lengths < _REST_STEPS]] = time
        travels = tracks["travel"][indices]
        distances, step_distances = np.hypot(*travels.T), lengths * min_lengths
        is_turn = (steps * travels).sum(axis=1) < _MIN_TURN_COSINE * distances * step_distances
        is_jitter = (lengths < _MAX_JITTER_STEPS) & (step_distances < _MAX_JITTER_PATHS * distances)
        is_step = (lengths >= 1) & ~(is_turn & is_jitter)
        is_waypoint = is_step | (tracks["observation_count"][indices] == 1)
        motion_times = tracks["motion_time"][indices]
        is_held = time - motion_times <= _HOLD_SECONDS
        is_path = np.zeros(len(indices), bool)
        if is_step.any():
            stepped = Observations(*(values[is_step] for values in observations))
            self._extend_paths(tracks, stepped, steps[is_step], is_turn[is_step], time)
            is_path[is_step] = self._test_paths(tracks, stepped, time, seconds)
        path_times = tracks["path_time"][indices]
        starts = np.where(
            is_path & (motion_times < path_times), path_times, tracks["rest_time"][indices]
        )
        reference_times = tracks["waypoint_time"][indices]

        # These objects cannot show a path, so a change of their pixels decides.
        is_exempt = is_held & (areas >= _VIEW_FILLING_FRACTION * self._frame_area)
        if seconds >= _SPARSE_SECONDS:
            is_exempt |= is_waypoint & (areas >= self._min_sparse_area)
        starts[is_exempt & ~is_path] = time
        reference_times[is_exempt] = time - _RECHECK_SECONDS
        is_moving = is_path | is_exempt | (is_step & is_held)

        is_checked = ~is_exempt & (time - tracks["check_time"][indices] <= _RECHECK_SECONDS)
        rows = (is_moving & ~is_checked).nonzero()[0]
        is_moving &= is_checked
        # Tracks that are already moving need no check while another one has passed.
        if is_moving.any():
            is_moving[rows] = is_held[rows]
            rows = rows[~is_held[rows]]
        for row in rows[(-areas[rows]).argsort(kind="stable")][:_MAX_CHECK_COUNT].tolist():
            box, area = boxes[row] / self._limits, areas[row] / self._frame_area
            if self.history.has_changed(frame, box, area, reference_times[row]):
                is_moving[row], tracks["check_time"][indices[row]] = True, time
                break
        tracks["motion_time"][indices[is_moving & (is_path | is_exempt)]] = time

        moved = indices[is_waypoint]
        tracks["waypoint"][moved] = positions[is_waypoint]
        tracks["waypoint_area"][moved] = areas[is_waypoint]
        tracks["waypoint_time"][moved] = tracks["rest_time"][moved] = time
        if not is_moving.any():
            return None
        return max(float(starts[is_moving].min()), time - MAX_MOTION_LOOKBACK_SECONDS)

    def add_clutter(self, tracks: np.ndarray, indices: np.ndarray, time: float) -> None:
        """Record the end of these tracks or of their paths, unless they have ever been motion."""
        indices = indices[tracks["motion_time"][indices] == -np.inf]
        columns = np.full(len(indices), time), tracks["waypoint"][indices], tracks["area"][indices]
        self._clutter = np.concatenate([self._clutter, np.column_stack(columns)])[-_CLUTTER_COUNT:]

    def export_state(self) -> dict[str, np.ndarray]:
        return {"clutter": self._clutter.copy(), **self.history.export_state()}

    def import_state(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._clutter = np.array(arrays["clutter"])
        self.history.import_state(arrays)

    def _extend_paths(
        self,
        tracks: np.ndarray,
        observations: Observations,
        steps: np.ndarray,
        is_turn: np.ndarray,
        time: float,
    ) -> None:
        indices, _, _, boxes, areas = observations
        is_stale = time - tracks["waypoint_time"][indices] > MAX_MOTION_LOOKBACK_SECONDS
        if len(ended := indices[is_turn | is_stale]):
            is_long = (
                np.hypot(*tracks["travel"][indices].T) > _MIN_PATH_FRAMES / 2 * self._frame_size
            )
            self.add_clutter(tracks, indices[is_turn & is_long], time)
            tracks["travel"][ended] = tracks["step_count"][ended] = 0
        started = indices[tracks["step_count"][indices] == 0]
        tracks["path_time"][started] = tracks["rest_time"][started]
        # A centroid also moves when a blob gains or loses a part. That is no step.
        is_cropped = ((boxes <= 0) | (boxes >= self._limits)).any(axis=1)
        is_entering = time - tracks["first_time"][indices] < _ENTRY_SECONDS
        is_cropped &= is_entering | (areas > _LARGE_CROPPED_FRACTION * self._frame_area)
        max_ratios = np.where(is_cropped, _MAX_BORDER_AREA_RATIO, _MAX_STEP_AREA_RATIO)
        ratios = areas / tracks["waypoint_area"][indices]
        is_rigid = np.maximum(ratios, 1 / ratios) < max_ratios
        tracks["travel"][indices[~is_rigid]] /= 2
        # Nor is a jump to another blob after frames without one.
        is_rigid &= tracks["lost_time"][indices] < tracks["waypoint_time"][indices]
        tracks["travel"][indices[is_rigid]] += steps[is_rigid]
        tracks["step_count"][indices[is_rigid]] += 1

    def _test_paths(
        self, tracks: np.ndarray, observations: Observations, time: float, seconds: float
    ) -> Bool[np.ndarray, " count"]:
        indices, _, positions, boxes, _ = observations
        areas = tracks["area"][indices]
        _, x, y, clutter_areas = self._clutter[self._clutter[:, 0] > time - _CLUTTER_SECONDS].T
        squared_distances = (positions[:, :1] - x) ** 2 + (positions[:, 1:] - y) ** 2
        is_clutter = squared_distances < _CLUTTER_RADIUS_FRAMES**2 * self._frame_area
        is_clutter &= _CLUTTER_AREA_RATIO * clutter_areas > areas[:, None]
        levels = np.log2(1 + is_clutter.sum(axis=1))

        sizes = np.sqrt(compute_box_areas(boxes)) / self._frame_size
        lengths = np.maximum(_PATH_SIZES * sizes, _MIN_PATH_FRAMES)
        travels, durations = tracks["travel"][indices].T, time - tracks["path_time"][indices]
        min_counts = np.where(
            areas < _LARGE_FRACTION * self._frame_area, _SMALL_OBJECT_STEP_COUNT, 1
        )
        min_counts = min_counts + (seconds < _LOW_RATE_SECONDS) + levels
        levels /= np.maximum(durations, 1)  # Clutter rarely keeps its direction for seconds.
        lengths[durations < _MIN_PATH_SECONDS] = np.inf
        speeds = np.maximum(
            tracks["velocity"][indices, 1], travels[1] / np.maximum(durations, 1e-3)
        )
        is_falling = (speeds > _FALL_SIZES_PER_SECOND * np.sqrt(areas)) & (
            2 * travels[1] > np.abs(travels[0])
        )
        is_falling &= areas < _MAX_FLAKE_FRACTION * self._frame_area
        min_lengths = self._frame_size * np.minimum(
            lengths * (1 + _CLUTTER_PATH_GROWTH * levels),
            _MAX_PATH_FRAMES * (1 + _CLUTTER_MAX_PATH_GROWTH * levels),
        )
        return (
            (np.hypot(*travels) >= min_lengths)
            & ~is_falling
            & (tracks["step_count"][indices] >= min_counts)
            & (areas >= self._min_area)
        )
