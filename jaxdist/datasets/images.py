"""Photographs and their labels on disk: paired by stem, or as DRIVE and CHASE_DB1 name them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxdist.datasets.scenes import require_equal_size
from jaxdist.errors import JaxdistError
from jaxdist.io.directories import list_directory, list_images
from jaxdist.io.images import Frame, Mask, read_grey, read_image
from jaxdist.io.labels import OUTSIDE_ROI, read_label
from jaxdist.io.spreadsheets import MEASUREMENTS_FILENAME

_FIELD = re.compile(r"(\d\d)_(?:test|training)_mask|mask_(\d\d[LR])")
_LABEL = re.compile(r"(\d\d)_manual1|Image_(\d\d[LR])_1stHO|(.+)[_-](?:mask|label|gt)")
_SECOND_LABEL = re.compile(r"(\d\d)_manual2|Image_(\d\d[LR])_2ndHO")
_PHOTOGRAPH = re.compile(r"(\d\d)_(?:test|training)|Image_(\d\d[LR])")
_LABEL_DIRECTORIES = {"annotations", "groundtruth", "gt", "labels", "masks"}
_MAX_BACKGROUND_LEVEL, _MIN_MASK_FRACTION = 80, 0.85
UNCRACKED, CRACKED = "negative", "positive"
"""The names of directories that give their photographs an image-level label."""


class LabelledImage(NamedTuple):
    photograph: Path
    label: Path | None
    """None if the photograph is all background."""
    field: Path | None = None

    def read(self) -> tuple[Frame, Mask]:
        image = read_image(self.photograph)
        if self.label is None:
            return image, np.zeros(image.shape[:2], np.uint8)
        label = read_ground_truth(self.label, self.field)
        require_equal_size(self.label, label, image, self.photograph.name)
        return image, label


class ImageDataset(NamedTuple):
    photographs: list[Path]
    labels: list[Path]
    fields: list[Path]


def get_sample_id(path: Path) -> str:
    """Return the part of the name that a photograph, its label and its field of view share."""
    for pattern in (_FIELD, _LABEL, _SECOND_LABEL, _PHOTOGRAPH):
        if match := pattern.fullmatch(path.stem):
            return next(filter(None, match.groups()))
    return path.stem


def scan_image_dataset(root: Path, skip: Path | None = None) -> ImageDataset:
    """Classify the images below `root`. A label or a field needs a mask's name and content."""
    dataset = ImageDataset([], [], [])
    for directory in _walk_directories(root, skip):
        images = list_images(directory)
        stem_counts = Counter(image.stem for image in images)
        is_label_directory = directory != root and directory.name.lower() in _LABEL_DIRECTORIES
        for path in images:
            has_mask_name = any(x.fullmatch(path.stem) for x in (_FIELD, _LABEL, _SECOND_LABEL))
            is_candidate = has_mask_name or is_label_directory or stem_counts[path.stem] > 1
            if not (is_candidate and _is_mask(path)):
                dataset.photographs.append(path)
            elif _FIELD.fullmatch(path.stem):
                dataset.fields.append(path)
            elif not _SECOND_LABEL.fullmatch(path.stem):
                dataset.labels.append(path)
    return dataset


def find_label_files(root: Path) -> list[Path]:
    """Return the labels of a known layout, or else every image in `root`."""
    return scan_image_dataset(root).labels or list_images(root)


class FileMatcher:
    """Matches files by their sample ID."""

    def __init__(self, candidates: Iterable[Path]) -> None:
        self._paths_by_id = defaultdict(list)
        for path in candidates:
            self._paths_by_id[get_sample_id(path)].append(path)

    def find_match(self, path: Path) -> Path | None:
        """Return the candidate that shares the most parent directories with `path`."""
        candidates = self._paths_by_id[get_sample_id(path)]
        depths = {other: len({*path.parents} & {*other.parents}) for other in candidates}
        best = [other for other, depth in depths.items() if depth == max(depths.values())]
        if len(best) > 1:
            raise JaxdistError(f"{path}: matches both {best[0]} and {best[1]}")
        return best[0] if best else None


def find_labelled_images(root: Path, labels: Path | None = None) -> list[LabelledImage]:
    """Pair the photographs at or below `root` with their labels, there or in `labels`."""
    dataset = ImageDataset([root], [], []) if root.is_file() else scan_image_dataset(root, labels)
    masks = FileMatcher(find_label_files(labels) if labels else dataset.labels)
    fields = FileMatcher(dataset.fields)
    samples = [
        LabelledImage(path, label, fields.find_match(path))
        for path in dataset.photographs
        if (label := masks.find_match(path)) or path.parent.name.lower() == UNCRACKED
    ]
    if not samples:
        raise JaxdistError(f"{labels or root}: holds no mask with the stem of a photograph")
    return samples


def read_ground_truth(label: Path, field: Path | None) -> Mask:
    """Read a label in CDnet's values, with `OUTSIDE_ROI` outside the field of view."""
    mask = read_label(label)
    if field is None:
        return mask
    inside = read_label(field) > 0
    require_equal_size(field, inside, mask, label.name)
    return np.where(inside, mask, np.uint8(OUTSIDE_ROI))


def _walk_directories(root: Path, skip: Path | None) -> Iterator[Path]:
    """Exclude `skip`, output directories of earlier runs, and links to an ancestor."""
    yield root
    excluded = {path.resolve() for path in (root, *root.absolute().parents, skip or root)}
    for child in filter(Path.is_dir, list_directory(root)):
        if child.resolve() not in excluded and not (child / MEASUREMENTS_FILENAME).exists():
            yield from _walk_directories(child, skip)


def _is_mask(path: Path) -> bool:
    """Test whether five grey levels cover nearly all of the image, and its background is dark."""
    try:
        histogram = np.bincount(read_grey(path).ravel()[::7], minlength=256)
    except JaxdistError:
        return False  # The error is reported when the file is read as a photograph.
    is_dark = histogram.argmax() < _MAX_BACKGROUND_LEVEL or (histogram[0] and histogram[255])
    return bool(is_dark and np.sort(histogram)[-5:].sum() > _MIN_MASK_FRACTION * histogram.sum())
