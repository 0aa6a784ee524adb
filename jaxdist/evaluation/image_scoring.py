"""Score the saved results for photographs."""

import math
import re
from pathlib import Path

import numpy as np

from jaxdist.datasets.images import (
    CRACKED,
    UNCRACKED,
    FileMatcher,
    find_label_files,
    read_ground_truth,
    scan_image_dataset,
)
from jaxdist.datasets.scenes import require_equal_size
from jaxdist.errors import JaxdistError
from jaxdist.evaluation.images import compute_auc, compute_overlap_metrics, count_probability_levels
from jaxdist.evaluation.masks import ConfusionCounts, compare_masks
from jaxdist.io.directories import list_directory, list_images
from jaxdist.io.images import read_grey
from jaxdist.io.labels import FOREGROUND, read_label
from jaxdist.io.spreadsheets import MEASUREMENTS_FILENAME, read_csv
from jaxdist.progress import report_progress


def is_image_evaluation(predicted: Path, truth: Path) -> bool:
    """Test whether `predicted` holds results for photographs, not for frames or backgrounds."""
    if not (predicted.is_dir() and truth.is_dir()):
        return False
    if (predicted / MEASUREMENTS_FILENAME).exists() or _find_class_directories(truth):
        return True
    masks = [path for path in list_images(predicted) if not re.fullmatch(r"(bin|gt)\d+", path.stem)]
    return any(map(FileMatcher(masks).find_match, find_label_files(truth)))


def score_images(predicted: Path, truth: Path, field: Path | None) -> dict[str, float]:
    """Counts are summed over the images. Every label must have a mask."""
    if classes := _find_class_directories(truth):
        return _score_classes(predicted, classes)
    masks, labels = FileMatcher(list_images(predicted)), find_label_files(truth)
    if not labels:
        raise JaxdistError(f"{truth}: holds no masks")
    # DRIVE keeps its fields of view beside its labels.
    root = truth.parent if truth.name.endswith("_manual") else truth
    fields = FileMatcher(list_images(field) if field else scan_image_dataset(root).fields)
    counts, histograms = ConfusionCounts(), []
    for label in report_progress(labels, f"Scoring {predicted}", len(labels)):
        path, field_path = masks.find_match(label), fields.find_match(label)
        if path is None or (field and field_path is None):
            directory = field if path else predicted
            raise JaxdistError(f"{directory}: has no mask to go with {label.name}")
        expected, mask = read_ground_truth(label, field_path), read_label(path)
        require_equal_size(path, mask, expected, label.name)
        counts += compare_masks(mask == FOREGROUND, expected)
        if (path := predicted / "probability" / path.name).exists():
            require_equal_size(path, probability := read_grey(path), expected, label.name)
            histograms.append(count_probability_levels(probability, expected))
    auc = compute_auc(np.sum(histograms, axis=0)) if len(histograms) == len(labels) else math.nan
    return compute_overlap_metrics(counts) | {"auc": auc}


def _find_class_directories(truth: Path) -> list[Path]:
    paths = [path for path in list_directory(truth) if path.name.lower() in (CRACKED, UNCRACKED)]
    return paths if len(paths) == 2 else []


def _score_classes(predicted: Path, classes: list[Path]) -> dict[str, float]:
    predictions = {
        Path(row.get("image", "")).parts[-2:]: row.get("cracked")
        for table in sorted(predicted.rglob(MEASUREMENTS_FILENAME))
        for row in read_csv(table)
    }
    actual, expected = [], []
    for path in (path for directory in classes for path in list_images(directory)):
        if not (prediction := predictions.get(path.parts[-2:])):
            raise JaxdistError(f"{predicted}: no {MEASUREMENTS_FILENAME} has `cracked` for {path}")
        actual.append(prediction.lower() == "true")
        expected.append(FOREGROUND * (path.parent.name.lower() == CRACKED))
    metrics = compare_masks(np.array(actual, bool), np.array(expected, np.uint8)).compute_metrics()
    selected = {name: metrics[name] for name in ("precision", "recall", "f_measure")}
    return {"accuracy": 1 - metrics["pwc"] / 100, **selected}
