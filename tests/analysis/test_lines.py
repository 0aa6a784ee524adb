import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from benchmarks.photographs import draw_curve
from jaxdist.analysis.lines import measure_lines


@given(st.integers(2, 20), st.floats(0, np.pi), st.sampled_from([0, 12]))
@example(19, 0.42, 0)
@example(3, np.pi / 4, 0)
def test_a_line_of_known_size_is_measured(width, angle, wave):
    cover, length = draw_curve((400, 420), width, angle, wave)
    lines = measure_lines(cover > 0.5)
    width = np.count_nonzero(cover > 0.5) / length  # At 45 degrees, rasterising 3 gives 3.5.
    assert lines.length == pytest.approx(length, rel=0.06)
    assert lines.mean_width == pytest.approx(width, rel=0.08, abs=0.2)
    assert lines.greatest_width == pytest.approx(width, rel=0.05, abs=0.7)


def test_two_lines_give_total_length_and_maximum_width():
    mask = np.zeros((100, 300), bool)
    mask[20:24], mask[60:69] = True, True
    assert measure_lines(mask) == pytest.approx((3900, 600, 6.5, 9), rel=0.03)


@pytest.mark.parametrize("shape", [(1, 1), (9, 30)])
def test_empty_and_full_masks(shape):
    assert measure_lines(np.zeros(shape, bool)) == (0, 0, 0, 0)
    assert measure_lines(np.ones(shape, bool)).greatest_width == shape[0]
