"""Score tracks against MOTChallenge ground truth, with motmetrics."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from jaxdist.errors import JaxdistError, translate_errors
from jaxdist.io.spreadsheets import read_csv

Boxes = Float[np.ndarray, "rows 6"]
"""Frame, track, x, y, width and height, with pixels counted from 0."""

_MIN_IOU = 0.5
_METRIC_NAMES = {
    "mota": "mota",
    "idf1": "idf1",
    "precision": "precision",
    "recall": "recall",
    "num_switches": "identity_switches",
}


def find_track_truth(path: Path) -> Path | None:
    """`path` if it is a text file, or else the `gt.txt` of a MOTChallenge sequence."""
    candidates = path, path / "gt.txt", path / "gt/gt.txt"
    return next((x for x in candidates if x.suffix.lower() == ".txt" and x.is_file()), None)


def score_tracks(predicted_path: Path, truth_path: Path) -> dict[str, float]:
    """`predicted_path` is `tracks.csv`, a MOTChallenge text file, or a job's directory."""
    try:
        import motmetrics
    except ImportError:
        raise JaxdistError("scoring tracks needs motmetrics: install jaxdist[tracks]") from None

    predicted_path = predicted_path / "tracks.csv" if predicted_path.is_dir() else predicted_path
    predicted, truth = _read_boxes(predicted_path), _read_boxes(truth_path, is_truth=True)
    if not len(truth):
        raise JaxdistError(f"{truth_path}: holds no boxes")
    accumulator = motmetrics.MOTAccumulator(auto_id=True)
    for frame in np.union1d(predicted[:, 0], truth[:, 0]):
        expected, actual = (
            boxes[slice(*np.searchsorted(boxes[:, 0], [frame, frame + 1]))]
            for boxes in (truth, predicted)
        )
        iou = motmetrics.distances.boxiou(expected[:, None, 2:], actual[None, :, 2:])
        accumulator.update(expected[:, 1], actual[:, 1], np.where(iou >= _MIN_IOU, 1 - iou, np.nan))
    scores = motmetrics.metrics.create().compute(
        accumulator, metrics=list(_METRIC_NAMES), return_dataframe=False
    )
    return {name: float(scores[key]) for key, name in _METRIC_NAMES.items()}


def _read_boxes(path: Path, *, is_truth: bool = False) -> Boxes:
    """Sorted by frame. Ground truth whose seventh column is 0 is not scored."""
    errors = OSError, ValueError, KeyError, IndexError
    with translate_errors(path, "cannot be read as tracks", *errors):
        if path.suffix.lower() == ".csv":
            keys = "frame", "track", "x", "y", "width", "height"
            boxes = np.array([[row[key] for key in keys] for row in read_csv(path)], float)
        else:
            lines = path.read_text(encoding="utf-8-sig").replace(",", " ").splitlines()
            table = np.loadtxt(lines, ndmin=2) if any(map(str.strip, lines)) else np.ones((0, 7))
            is_scored = (table[:, 6:7] != 0).all(axis=1) | (not is_truth)
            boxes = table[is_scored][:, range(6)] - [0, 0, 1, 1, 0, 0]
    boxes = boxes.reshape(-1, 6)
    return boxes[np.argsort(boxes[:, 0], kind="stable")]
