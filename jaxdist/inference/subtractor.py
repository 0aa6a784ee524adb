"""The frame-by-frame background subtractor."""

import copy
import difflib
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from jaxdist.analysis.detection import Detector
from jaxdist.config.jobs import DetectionConfig, PositiveFloat, Region
from jaxdist.config.models import DEFAULT_FPS
from jaxdist.config.schema import UnitInterval, parse_value
from jaxdist.errors import JaxdistError
from jaxdist.forking import is_forked_process, require_unforked_process
from jaxdist.inference.runner import ModelRunner, ModelSource, set_foreground_timeout
from jaxdist.io.arrays import FrameConverter
from jaxdist.io.atomic import write_bytes
from jaxdist.io.images import Frame, Mask, format_size, read_image
from jaxdist.models.storage import (
    export_weights,
    load_model_for_task,
    open_model_file,
    require_storable,
    restore_model,
    serialize_model,
)
from jaxdist.models.video import VideoModel

_ASSIGNABLE_OPTIONS = "fps", "sensitivity", "min_size", "patience", "white", "frozen"
_READ_ONLY_OPTIONS = "model", "watch", "ignore", "empty"
_STORED_OPTIONS = "fps", "sensitivity", "min_size", "white"
"""The keys of `options` in a saved state. The model's config holds `patience`."""


class Subtractor:
    """A background subtractor for one camera. Like OpenCV's, it uses only past frames.

    `fps`, `sensitivity`, `min_size`, `patience` and `white` are also attributes that can be
    assigned between frames. Copies are independent. Threads may share a subtractor.

    Args:
        model: a shipped model's name, a model file, or a loaded model.
        fps: the camera's frame rate, for settings that are given in seconds.
        sensitivity: from 0 to 1. A higher value finds fainter objects, and more false positives.
        min_size: objects of fewer pixels are dropped.
        watch: regions outside which nothing is marked. Each is a mask array, a mask image's path,
            or a polygon's (x, y) corners.
        ignore: regions inside which nothing is marked.
        patience: the seconds for which a stationary object stays foreground: by default, 60.
        empty: an image of the empty scene: a frame, or an image's path, which is read as RGB.
        white: the value of full brightness in `uint16` or float frames. By default, the first
            frames decide it.

    Attributes:
        frozen: while it is true, the background is not updated.

    >>> subtractor = Subtractor("default")
    >>> mask = subtractor.apply(np.zeros((48, 64, 3), np.uint8))
    >>> mask.shape, int(mask.max())
    ((48, 64), 0)
    """

    def __init__(
        self,
        model: ModelSource = "default",
        *,
        fps: float = DEFAULT_FPS,
        sensitivity: float = DetectionConfig.sensitivity,
        min_size: int | None = None,
        watch: Sequence[Region] = (),
        ignore: Sequence[Region] = (),
        patience: float | None = None,
        empty: ArrayLike | os.PathLike[str] | None = None,
        white: float | None = None,
    ) -> None:
        self._lock = threading.RLock()
        loaded = set_foreground_timeout(load_model_for_task("segment", model), patience)
        self._runner = ModelRunner(loaded)
        self._config = DetectionConfig(watch=watch, ignore=ignore)
        self._detector: Detector | None = None
        self._probability_map: Mask | None = None
        self.fps, self.sensitivity, self.min_size, self.white = fps, sensitivity, min_size, white
        self.frozen = self._was_frozen = False
        if empty is not None:
            is_path = isinstance(empty, str | os.PathLike)
            image = read_image(Path(empty)) if is_path else self._converter(empty)  # type: ignore[arg-type]
            self._start(image, self._runner.init_from_empty)

    @property
    def fps(self) -> float:
        return self._runner.fps

    @fps.setter
    def fps(self, value: float) -> None:
        self._runner.set_fps(parse_value(PositiveFloat, value, "fps"))

    @property
    def sensitivity(self) -> float:
        return self._config.sensitivity

    @sensitivity.setter
    def sensitivity(self, value: float) -> None:
        self._configure_detector(sensitivity=parse_value(UnitInterval, value, "sensitivity"))

    @property
    def min_size(self) -> int | None:
        return self._config.min_size

    @min_size.setter
    def min_size(self, value: int | None) -> None:
        self._configure_detector(min_size=value)

    @property
    def patience(self) -> float | None:
        return getattr(self._runner.model.config, "patience", None)

    @patience.setter
    def patience(self, value: float) -> None:
        model = set_foreground_timeout(self._runner.model, parse_value(float, value, "patience"))
        self._set_model(model, self.fps, self._export_state())

    @property
    def white(self) -> float | None:
        return self._converter.white

    @white.setter
    def white(self, value: float | None) -> None:
        self._converter = FrameConverter(parse_value(float | None, value, "white"))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _READ_ONLY_OPTIONS:
            raise JaxdistError(f"{name} cannot be assigned; pass it to a new Subtractor")
        if name in _ASSIGNABLE_OPTIONS:
            with self._acquire():
                return super().__setattr__(name, value)
        if type(self) is Subtractor and name[0] != "_" and not hasattr(self, name):
            choices = difflib.get_close_matches(name, _ASSIGNABLE_OPTIONS) or _ASSIGNABLE_OPTIONS
            raise AttributeError(f"Subtractor has no {name!r}; expected {', '.join(choices)}")
        return super().__setattr__(name, value)

    def apply(self, frame: ArrayLike) -> Mask:
        """This frame's mask: 255 on foreground, 0 elsewhere.

        Takes RGB, BGR, either with alpha, or grey, as `uint8`, `uint16` or floats.
        """
        with self._acquire():
            pixels = self._converter(frame)
            detector = self._detector or self._start(pixels, self._runner.init_from_frame)
            if pixels.shape[:2] != detector.shape:
                raise JaxdistError(
                    f"this frame is {format_size(pixels)}, "
                    f"but earlier frames were {detector.shape[1]}x{detector.shape[0]}"
                )
            if bool(self.frozen) != self._was_frozen:
                self._was_frozen = bool(self.frozen)
                self._runner.freeze(self._was_frozen)
            self._probability_map = self._runner.step(pixels)
            return detector.compute_mask(self._probability_map)

    def probability(self) -> np.ndarray:
        """For the last frame, each pixel's probability of being foreground, in steps of 1/255."""
        if self._probability_map is None:
            raise JaxdistError("there is no probability before a frame is applied")
        return self._probability_map / np.float32(255)

    def background(self) -> Frame:
        """The current background: 8-bit, with three channels in the order of the frames'."""
        with self._acquire():
            shape = self._require_detector().shape
            return np.array(self._runner.model.background(self._runner.state, shape))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Store the model, the options and the background state, as one file."""
        with self._acquire():
            detector, arrays = self._require_detector(), self._export_state()
            if detector.region_mask is not None:
                arrays["watched"] = np.ascontiguousarray(detector.region_mask)
            entry = {
                "options": {name: getattr(self, name) for name in _STORED_OPTIONS},
                "shape": detector.shape,
                "guessed_white": self._converter.guess,
                "frozen": [bool(self.frozen), self._was_frozen],
            }
            write_bytes(Path(path), serialize_model(self._runner.model, arrays, subtractor=entry))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """A subtractor that continues exactly as the saved one would have."""
        with open_model_file(Path(path), "subtractor's saved state") as (file, header):
            entry, names = header["subtractor"], file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
            options = {name: entry["options"][name] for name in _STORED_OPTIONS}
            watch = [arrays["watched"]] if "watched" in arrays else []
            subtractor, shape = cls(Path(path), watch=watch, **options), tuple(entry["shape"])
            subtractor._runner.import_state(arrays, shape)
            subtractor._detector = Detector(subtractor._config, shape)
            subtractor._converter.guess = entry["guessed_white"]
            subtractor.frozen, subtractor._was_frozen = entry["frozen"]
        return subtractor

    def __copy__(self) -> Self:
        with self._acquire():
            duplicate = object.__new__(type(self))
            duplicate._restore(self._runner.model, *self._make_snapshot())
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        with self._acquire():
            memo[id(self)] = duplicate = object.__new__(type(self))
            duplicate._restore(self._runner.model, *copy.deepcopy(self._make_snapshot(), memo))
        return duplicate

    def __getstate__(self) -> tuple:
        with self._acquire():
            require_storable(model := self._runner.model)
            return model.config, export_weights(model), *self._make_snapshot()

    def __setstate__(self, state: tuple) -> None:
        # An error during unpickling would hang a `multiprocessing.Pool`, so `apply` raises it.
        if not is_forked_process():
            config, weights, *snapshot = state
            self._restore(restore_model(config, weights.__getitem__), *snapshot)

    def _make_snapshot(self) -> tuple[dict[str, Any], float, dict[str, np.ndarray]]:
        attributes = vars(self) | {"_converter": copy.copy(self._converter)}
        del attributes["_lock"], attributes["_runner"]
        return attributes, self.fps, self._export_state()

    def _restore(self, model: VideoModel, attributes: dict, fps: float, arrays: dict) -> None:
        vars(self).update(attributes, _lock=threading.RLock())
        self._set_model(model, fps, arrays)

    def _set_model(self, model: VideoModel, fps: float, arrays: dict[str, np.ndarray]) -> None:
        runner = ModelRunner(model, fps)
        if self._detector:
            runner.import_state(arrays, self._detector.shape)
        self._runner = runner

    def _export_state(self) -> dict[str, np.ndarray]:
        return self._runner.export_state() if self._detector else {}

    def _start(self, frame: Frame, initialize: Callable[[Frame], None]) -> Detector:
        detector = Detector(self._config, frame.shape[:2])
        initialize(frame)
        # From here on, a change to a region's file or array must not matter.
        watch = [] if detector.region_mask is None else [detector.region_mask]
        self._config, self._detector = replace(self._config, watch=watch, ignore=()), detector
        return detector

    def _configure_detector(self, **changes: Any) -> None:
        self._config = replace(self._config, **changes)
        if self._detector:
            self._detector = Detector(self._config, self._detector.shape)

    def _require_detector(self) -> Detector:
        if self._detector is None:
            raise JaxdistError("the subtractor has seen no frame yet")
        return self._detector

    def _acquire(self) -> AbstractContextManager:
        require_unforked_process()  # First, since the lock may have been held at the fork.
        return self._lock
