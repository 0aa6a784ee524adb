"""Score saved masks and backgrounds against a scene's ground truth."""

from pathlib import Path

from jaxdist.datasets.scenes import GroundTruth, require_equal_size
from jaxdist.errors import JaxdistError
from jaxdist.evaluation.backgrounds import compute_background_metrics
from jaxdist.evaluation.masks import ConfusionCounts, compare_masks
from jaxdist.io.directories import list_numbered_images
from jaxdist.io.images import read_image
from jaxdist.io.labels import FOREGROUND, read_label
from jaxdist.io.prefetch import prefetch_items
from jaxdist.progress import report_progress


def score_mask_directory(directory: Path, truth: GroundTruth) -> ConfusionCounts:
    """Every labelled frame must have a mask: a score for only some of them would mislead."""
    masks = list_numbered_images(directory)
    if missing := [number for number in truth.files if number not in masks]:
        raise JaxdistError(
            f"{directory}: has no mask for frame {missing[0]} "
            f"({len(missing)} of {len(truth.files)} labelled frames are missing)"
        )
    counts = ConfusionCounts()
    labels = prefetch_items((number, truth.read(number)) for number in truth.files)
    for number, label in report_progress(labels, f"Scoring {directory}", len(truth.files)):
        mask = read_label(masks[number])
        require_equal_size(masks[number], mask, label, truth.files[number].name)
        counts += compare_masks(mask == FOREGROUND, label)
    return counts


def score_background(path: Path, truth: Path) -> dict[str, float]:
    """`truth` is an image, or a scene directory with a `background.png`."""
    truth = truth / "background.png" if truth.is_dir() else truth
    image, expected = read_image(path), read_image(truth)
    require_equal_size(path, image, expected, truth.name)
    return compute_background_metrics(image, expected)
