"""Metrics for vessels and cracks, from counts that are summed over images."""

import math

import numpy as np
from jaxtyping import Int, UInt8

from jaxdist.evaluation.masks import ConfusionCounts, is_scored
from jaxdist.io.labels import FOREGROUND

LevelCounts = Int[np.ndarray, "2 256"]


def count_probability_levels(
    levels: UInt8[np.ndarray, "*shape"], truth: UInt8[np.ndarray, "*shape"]
) -> LevelCounts:
    """Return the histograms of `levels` over the background and over the foreground."""
    is_foreground = truth == FOREGROUND
    classes = is_scored(truth) & ~is_foreground, is_foreground
    return np.stack([np.bincount(levels[selection], minlength=256) for selection in classes])


def find_best_threshold(counts: LevelCounts) -> float:
    """Return the probability threshold with the highest Dice score, or 0.5 without foreground."""
    fp, tp = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
    if not tp[0]:
        return 0.5
    return float((tp / (tp + fp + tp[0])).argmax() - 0.5) / 255


def compute_auc(counts: LevelCounts) -> float:
    """Return the area under the ROC curve. Ties count half."""
    background, foreground = counts.astype(float)
    pair_count = background.sum() * foreground.sum()
    return (
        float(foreground @ (background.cumsum() - background / 2) / pair_count)
        if pair_count
        else math.nan
    )


def compute_overlap_metrics(counts: ConfusionCounts) -> dict[str, float]:
    """A metric whose denominator is zero is NaN."""
    tp, fp, fn, tn = vars(counts).values()
    metrics = counts.compute_metrics()
    denominator = math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    return {
        "accuracy": 1 - metrics["pwc"] / 100,
        "sensitivity": metrics["recall"],
        "specificity": metrics["specificity"],
        "precision": metrics["precision"],
        "dice": metrics["f_measure"],
        "iou": metrics["f_measure"] / (2 - metrics["f_measure"]),
        "mcc": (tp * tn - fp * fn) / denominator if denominator else math.nan,
    }
