"""Labelled scenes on disk, in CDnet's layout."""

from functools import cached_property
from pathlib import Path

import numpy as np

from jaxdist.errors import JaxdistError, translate_errors
from jaxdist.io.directories import list_directory, list_images, list_numbered_images
from jaxdist.io.images import Frame, Mask, format_size, read_grey, resize_image
from jaxdist.io.labels import BACKGROUND, FOREGROUND, OUTSIDE_ROI, read_label
from jaxdist.sampling import get_uniform_indices
from jaxdist.video.frames import Recording


class GroundTruth:
    """The masks in a scene or any directory of numbered masks, inside the spatial and temporal ROI.

    With `require_numbered`, an image without a frame number is refused instead of skipped.
    """

    def __init__(self, directory: Path, *, require_numbered: bool = False) -> None:
        if (directory / "groundtruth").is_dir():
            directory = directory / "groundtruth"
        scene = (
            directory.resolve().parent if directory.resolve().name == "groundtruth" else directory
        )
        self.directory = directory
        self.files = list_numbered_images(directory)
        if require_numbered:
            for path in sorted(set(list_images(directory)) - set(self.files.values())):
                if path.stem != "ROI":
                    raise JaxdistError(f"{path}: a label's name must end in its frame's number")
        if (temporal_roi_path := scene / "temporalROI.txt").exists():
            with translate_errors(
                temporal_roi_path, "must hold the first and last frame numbers", OSError, ValueError
            ):
                first, last = map(int, temporal_roi_path.read_text(encoding="utf-8-sig").split())
            self.files = {n: path for n, path in self.files.items() if first <= n <= last}
        if not self.files:
            raise JaxdistError(f"{directory}: holds no masks to use, such as gt000001.png")
        self._roi = read_grey(scene / "ROI.bmp") if (scene / "ROI.bmp").exists() else None

    def read(self, number: int) -> Mask:
        mask = read_label(self.files[number])
        if self._roi is None or (self._roi.shape != mask.shape and self._has_cdnet_values):
            return mask
        return np.where(resize_image(self._roi, mask.shape) > 127, mask, np.uint8(OUTSIDE_ROI))

    @cached_property
    def _has_cdnet_values(self) -> bool:
        """CDnet's masks mark the outside of the ROI themselves, whatever the size of `ROI.bmp`."""
        masks = (read_label(self.files[number]) for number in self.select_numbers(16))
        return any(not np.isin(mask, (BACKGROUND, FOREGROUND)).all() for mask in masks)

    def select_numbers(self, count: int) -> list[int]:
        """Select up to `count` evenly spaced numbers of labelled frames."""
        numbers = list(self.files)
        return [numbers[index] for index in get_uniform_indices(len(numbers), count)]

    def require_frames(self, recording: Recording) -> None:
        numbers = recording.get_frame_numbers()
        for number in sorted(self.files.keys() - numbers):
            raise JaxdistError(
                f"{self.files[number]}: {recording.path} has no frame {number} "
                f"(its frames run from {min(numbers, default=0)} to {max(numbers, default=0)})"
            )

    def validate_against(self, recording: Recording) -> None:
        """Check every mask's frame number and size, so that long work does not fail late."""
        self.require_frames(recording)
        frame = recording.read_first_frame().render_frame()
        for number in self.files:
            self.read_for_frame(number, frame)

    def read_for_frame(self, number: int, frame: Frame) -> Mask:
        mask = self.read(number)
        require_equal_size(self.files[number], mask, frame, f"frame {number}")
        return mask


def require_equal_size(path: Path, image: np.ndarray, other: np.ndarray, other_name: str) -> None:
    if image.shape[:2] != other.shape[:2]:
        raise JaxdistError(
            f"{path}: is {format_size(image)}, but {other_name} is {format_size(other)}"
        )


def find_scenes(root: Path, *markers: str) -> list[Path]:
    """Find the directories at or below `root` that contain one of `markers`."""
    if any((root / marker).exists() for marker in markers or ["groundtruth"]):
        return [root]
    directories = filter(Path.is_dir, list_directory(root))
    return [scene for directory in directories for scene in find_scenes(directory, *markers)]
