"""CDnet's seven metrics, by CDnet's rules."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, UInt8

from jaxdist.io.labels import FOREGROUND, SHADOW


@dataclass(frozen=True)
class ConfusionCounts:
    true_positives: int = 0
    false_positives: int = 0
    false_negatives: int = 0
    true_negatives: int = 0

    def __add__(self, other: "ConfusionCounts") -> "ConfusionCounts":
        return ConfusionCounts(*(count + vars(other)[name] for name, count in vars(self).items()))

    def compute_metrics(self) -> dict[str, float]:
        """`pwc` is a percentage. A metric whose denominator is zero is NaN."""
        tp, fp, fn, tn = vars(self).values()
        fractions = {
            "recall": (tp, tp + fn),
            "specificity": (tn, tn + fp),
            "fpr": (fp, fp + tn),
            "fnr": (fn, tp + fn),
            "pwc": (100 * (fp + fn), tp + fp + fn + tn),
            "precision": (tp, tp + fp),
            "f_measure": (2 * tp, 2 * tp + fp + fn),
        }
        return {name: x / total if total else math.nan for name, (x, total) in fractions.items()}


def is_scored(truth: Any) -> Any:
    """Shadow counts as background. Unknown pixels and those outside the region do not count."""
    return (truth == FOREGROUND) | (truth <= SHADOW)


def compare_masks(
    predicted: Bool[np.ndarray, "*shape"], truth: UInt8[np.ndarray, "*shape"]
) -> ConfusionCounts:
    classes = truth == FOREGROUND, truth <= SHADOW
    tp, fp = (int(np.count_nonzero(predicted & selection)) for selection in classes)
    positive_count, negative_count = (int(np.count_nonzero(selection)) for selection in classes)
    return ConfusionCounts(tp, fp, positive_count - tp, negative_count - fp)
