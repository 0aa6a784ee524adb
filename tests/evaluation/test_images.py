import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaxdist.evaluation.images import (
    compute_auc,
    compute_overlap_metrics,
    count_probability_levels,
    find_best_threshold,
)
from jaxdist.evaluation.masks import compare_masks
from tests.helpers import compute_f_measure


@given(st.integers(0, 1000))
def test_metrics_match_their_definitions(seed):
    rng = np.random.default_rng(seed)
    truth = rng.choice(np.uint8([0, 85, 255]), 400)
    levels = np.uint8(rng.integers(20, size=400) * 8 + (truth == 255) * 64)
    counts, scores = (
        count_probability_levels(levels, truth),
        compute_overlap_metrics(compare_masks(levels > 127, truth)),
    )
    levels, expected = levels[truth != 85], truth[truth != 85] == 255
    predicted, u_statistic = (
        levels > 127,
        stats.mannwhitneyu(levels[expected], levels[~expected]).statistic,
    )
    assert compute_auc(counts) == pytest.approx(u_statistic / expected.sum() / (~expected).sum())
    assert scores == pytest.approx(
        {
            "accuracy": np.mean(predicted == expected),
            "sensitivity": predicted[expected].mean(),
            "specificity": 1 - predicted[~expected].mean(),
            "precision": expected[predicted].mean(),
            "dice": compute_f_measure(predicted, expected),
            "iou": (predicted & expected).sum() / (predicted | expected).sum(),
            "mcc": np.corrcoef(predicted, expected)[0, 1],
        }
    )
    best = max(compute_f_measure(levels >= level, expected) for level in range(256))
    assert compute_f_measure(levels / 255 > find_best_threshold(counts), expected) == pytest.approx(
        best
    )
