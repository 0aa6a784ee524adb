import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from jaxdist.analysis.runs import find_runs


@given(st.integers(1, 30), st.integers(1, 30), st.floats(0, 1), st.integers(0, 1000))
def test_components_are_those_of_scipy(height, width, density, seed):
    mask = np.random.default_rng(seed).random((height, width)) < density
    expected, count = ndimage.label(mask, np.ones((3, 3)))
    runs = find_runs(mask)
    assert len(runs.offsets) == count
    for index in range(count):
        actual = runs.draw_components(np.array([index]), 0, 0, width, height)
        assert (actual == (expected == index + 1)).all()
