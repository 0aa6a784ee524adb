import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from jaxdist import soft_histogram

GRID = np.array([-2, -1.5, 0, 0.25, 2])


@given(arrays(np.float32, (2, 3, 7), elements=st.floats(-3, 3, width=32)))
def test_matches_triangles_around_the_bins(samples):
    expected = [np.interp(samples, GRID, hat).mean(axis=-1) for hat in np.eye(len(GRID))]
    np.testing.assert_allclose(soft_histogram(samples, GRID), np.stack(expected, -1), atol=1e-6)


def test_mean_has_the_gradient_of_the_samples_mean():
    slopes = jax.grad(lambda x: soft_histogram(x, GRID) @ GRID)(np.float32([-1.7, 0.1, 1, 5]))
    assert slopes.tolist() == pytest.approx([0.25, 0.25, 0.25, 0])


def test_bfloat16_samples_are_counted_in_float32():
    result = soft_histogram(jax.numpy.zeros(5000, "bfloat16"), GRID)
    assert (result.dtype, result.tolist()) == ("bfloat16", [0, 0, 1, 0, 0])
