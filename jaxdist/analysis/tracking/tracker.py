"""The online tracker."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxdist.analysis.runs import find_runs
from jaxdist.analysis.tracking import state
from jaxdist.analysis.tracking.association import associate_blobs
from jaxdist.analysis.tracking.blobs import measure_blobs
from jaxdist.analysis.tracking.identities import (
    TIMEOUT_SECONDS,
    assign_fixed_identities,
    find_confirmed_tracks,
    find_expired_tracks,
)
from jaxdist.analysis.tracking.motion import MAX_MOTION_LOOKBACK_SECONDS, MotionDetector
from jaxdist.analysis.tracking.observation import observe_tracks
from jaxdist.analysis.tracking.splitting import Segmentation
from jaxdist.config.jobs import PositiveFloat
from jaxdist.config.schema import NonNegativeFloat, PositiveInt, parse_value
from jaxdist.errors import JaxdistError

__all__ = ["MAX_MOTION_LOOKBACK_SECONDS", "TrackedObject", "Tracker"]

_MIN_AREA_FRACTION, _MIN_AREA_PIXELS = 1e-4, 4
_MAX_BLOB_COUNT, _MAX_TRACK_COUNT = 256, 512
"""Both grow with `object_count`."""


class TrackedObject(NamedTuple):
    """An object and its identity, from 1. The other fields are those of `Object`.

    They are estimates while the object touches another, or has faded from the mask.
    """

    track: int
    x: int
    y: int
    width: int
    height: int
    area: int
    centroid_x: float
    centroid_y: float


class Tracker:
    """Gives the objects in a sequence of masks identities that last from frame to frame.

    Args:
        fps: The frame rate, for calls of `update` that give no time.
        object_count: The number of objects, if it is fixed. Their identities then never expire.
        min_size: The minimum area of an object, in pixels of the mask.

    Attributes:
        motion_start: If something moves coherently in the last frame, the time at which that
            motion began, at most 5 seconds earlier. Otherwise None.
    """

    def __init__(
        self, *, fps: float = 25, object_count: int | None = None, min_size: float | None = None
    ) -> None:
        self._fps = parse_value(PositiveFloat, fps, "fps")
        self._object_count = parse_value(PositiveInt | None, object_count, "object_count") or 0
        self._min_size = parse_value(NonNegativeFloat | None, min_size, "min_size")
        self._frame_count = self._identity_count = 0
        self._time = 0.0
        self._tracks = np.zeros(0, state.TRACK_TYPE)
        self._set_shapes((0, 0), (0, 0, 0))
        self._objects: list[TrackedObject] = []
        self.motion_start: float | None = None

    @property
    def live_tracks(self) -> list[int]:
        """The identities that can still appear."""
        return sorted(filter(None, self._tracks["identity"].tolist()))

    def update(
        self, frame: ArrayLike, mask: ArrayLike, time: float | None = None
    ) -> list[TrackedObject]:
        """The confirmed objects of the next frame, by identity, in pixels of `mask`.

        `frame` is uint8 RGB, BGR or grey, and may be smaller than `mask`. `time` is in seconds.
        """
        frame, mask = np.asarray(frame), np.asarray(mask)
        time = self._frame_count / self._fps if time is None else parse_value(float, time, "time")
        if not np.isfinite(time):
            raise JaxdistError(f"time must be a finite number of seconds, not {time}")
        frame = self._check_input(frame, mask, time)
        seconds = time - self._time if self._frame_count else 0.0
        self._frame_count, self._time = self._frame_count + 1, time
        self._objects, self.motion_start = [], None
        if len(self._tracks) or np.count_nonzero(mask):
            self._track_objects(frame, mask, seconds)
        self._motion.history.add_frame(frame, time)
        return list(self._objects)

    def get_object_mask(self, track: int) -> np.ndarray:
        """The object's own pixels in the last frame, as booleans within its bounding box."""
        for identity, x, y, width, height, *_ in self._objects:
            if identity == track:
                return self._segmentation.get_mask(track, x, y, width, height)
        raise JaxdistError(f"track {track} is not in the last frame")

    def export_state(self) -> dict[str, np.ndarray]:
        """Arrays from which a tracker with the same settings continues exactly."""
        return {
            "counts": np.array([self._frame_count, self._identity_count]),
            "time": np.array([self._time]),
            "shapes": np.array([*self._mask_shape, *self._frame_shape]),
            **{f"tracks.{name}": self._tracks[name].copy() for name in state.FIELD_NAMES},
            **self._motion.export_state(),
        }

    def import_state(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Continue from the result of `export_state`."""
        if missing_keys := self.export_state().keys() - arrays.keys():
            raise JaxdistError(f"the tracker state has no array {min(missing_keys)!r}")
        self._frame_count, self._identity_count = arrays["counts"].tolist()
        self._time, shapes = arrays["time"].item(), tuple(arrays["shapes"].tolist())
        self._set_shapes(shapes[:2], shapes[2:])
        self._motion.import_state(arrays)
        self._tracks = np.zeros(len(arrays["tracks.identity"]), state.TRACK_TYPE)
        for name in state.FIELD_NAMES:
            self._tracks[name] = arrays[f"tracks.{name}"]
        self._objects, self.motion_start = [], None

    def _set_shapes(self, mask_shape: tuple[int, ...], frame_shape: tuple[int, ...]) -> None:
        self._mask_shape, self._frame_shape = mask_shape, frame_shape
        self._motion = MotionDetector(mask_shape, self._min_size)

    def _check_input(self, frame: np.ndarray, mask: np.ndarray, time: float) -> np.ndarray:
        """Returns `frame` with one or three channels. The first call fixes the shapes."""
        if mask.ndim != 2 or not mask.size or mask.dtype.kind not in "biuf":
            raise JaxdistError(
                f"a mask must be (height, width) numbers, not {mask.shape} {mask.dtype}"
            )
        is_image = frame.ndim >= 2 and frame.shape[2:] in ((), (1,), (3,), (4,)) and frame.size
        if not is_image or frame.dtype != np.uint8:
            raise JaxdistError(f"a frame must be a uint8 image, not {frame.shape} {frame.dtype}")
        frame = np.atleast_3d(frame)[..., :3]
        if not self._frame_count:
            self._set_shapes(mask.shape, frame.shape)
        elif (frame.shape, mask.shape) != (self._frame_shape, self._mask_shape):
            raise JaxdistError(
                f"frame and mask must keep the shapes {self._frame_shape} and {self._mask_shape},"
                f" not {frame.shape} and {mask.shape}"
            )
        elif time < self._time:
            raise JaxdistError(f"time must not decrease, but {time:g} follows {self._time:g}")
        return frame

    def _track_objects(self, frame: np.ndarray, mask: np.ndarray, seconds: float) -> None:
        tracks, time, runs = self._tracks, self._time, find_runs(mask)
        min_area = self._min_size or max(_MIN_AREA_FRACTION * mask.size, _MIN_AREA_PIXELS)
        blobs = measure_blobs(
            runs, frame, mask.shape, min_area, _MAX_BLOB_COUNT + self._object_count
        )
        is_gap = seconds > TIMEOUT_SECONDS
        if is_gap:
            state.reset_velocities(tracks)
        else:
            state.predict_tracks(tracks, seconds)
        association = associate_blobs(tracks, blobs, time, is_count_fixed=self._object_count > 0)
        tracks, observations = observe_tracks(tracks, blobs, association, time, seconds)
        self.motion_start = self._motion.find_motion_start(
            frame, tracks, observations, time, seconds
        )

        if self._object_count:
            assign_fixed_identities(tracks, self._object_count, time)
        else:
            confirmed = find_confirmed_tracks(tracks, time, is_gap=is_gap)
            tracks["identity"][confirmed] = self._identity_count + 1 + np.arange(len(confirmed))
            self._identity_count += len(confirmed)
        self._objects = self._list_objects(tracks, observations)
        self._segmentation = Segmentation(
            runs, blobs.components, association.parents, tracks, observations
        )

        is_expired = find_expired_tracks(tracks, time, mask.shape)
        is_expired[_MAX_TRACK_COUNT + self._object_count :] = True
        if self._object_count:
            is_expired &= tracks["identity"] == 0
        if is_expired.any():
            self._motion.add_clutter(tracks, is_expired.nonzero()[0], time)
            tracks = tracks.compress(~is_expired)
        self._tracks = tracks

    def _list_objects(
        self, tracks: np.ndarray, observations: state.Observations
    ) -> list[TrackedObject]:
        indices, _, positions, boxes, areas = observations
        values = np.column_stack([tracks["identity"][indices], boxes, areas, positions])
        if self._object_count:
            lost = np.delete(tracks, indices)
            columns = lost["identity"], state.get_boxes(lost), lost["area"], lost["position"]
            values = np.concatenate([values, np.column_stack(columns)])
        values = values[values[:, 0] > 0].T
        limits = np.array(self._mask_shape)[::-1, None]
        integers = values[:6].round().astype(int)
        corners = integers[1:3] = np.minimum(np.maximum(integers[1:3], 0), limits - 1)
        ends = np.minimum(np.maximum(integers[3:5], corners + 1), limits)
        integers[3:5], integers[5] = ends - corners, np.maximum(integers[5], 1)
        centroids = np.minimum(np.maximum(values[6:] - 0.5, corners), ends - 1).round(2)
        return sorted(map(TrackedObject, *integers.tolist(), *centroids.tolist()))
