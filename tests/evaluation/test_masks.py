import math

import numpy as np
import pytest

from jaxdist.evaluation.masks import ConfusionCounts, compare_masks


def test_shadow_is_background_and_unknown_is_not_scored():
    truth = np.uint8([255, 255, 255, 0, 0, 50, 50, 50, 85, 170, 170])
    predicted = np.array([1, 1, 0, 1, 0, 1, 1, 0, 1, 1, 0], bool)
    assert compare_masks(predicted, truth) == ConfusionCounts(2, 3, 1, 2)


def test_cdnet_metrics():
    metrics = (ConfusionCounts(4, 1, 3, 80) + ConfusionCounts(2, 1, 1, 8)).compute_metrics()
    expected = {"recall": 0.6, "specificity": 88 / 90, "fpr": 2 / 90, "fnr": 0.4, "pwc": 6}
    assert metrics == pytest.approx(expected | {"precision": 0.75, "f_measure": 2 / 3})


def test_f_measure_is_zero_without_true_positives_and_nan_without_foreground():
    assert ConfusionCounts(0, 0, 5, 5).compute_metrics()["f_measure"] == 0
    assert math.isnan(ConfusionCounts(0, 0, 0, 5).compute_metrics()["f_measure"])
