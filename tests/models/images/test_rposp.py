import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxdist import JaxdistError, rposp

KEY = jax.random.key(0)
IMAGE = np.random.default_rng(0).permutation(11 * 12).reshape(11, 12, 1) * [1, -2]
features_of = jax.jit(lambda key: rposp(key, IMAGE, windows=(3, 7), side=3))


@given(st.integers(0, 2**31 - 1), st.integers(0, 10), st.integers(0, 11))
def test_each_square_is_drawn_from_its_window_without_replacement(seed, row, column):
    squares = np.asarray(features_of(jax.random.key(seed)))[row, column].reshape(9, 2, 2)
    np.testing.assert_array_equal(squares[..., 1], -2 * squares[..., 0])
    for square, window in zip(squares[..., 0].T, (3, 7), strict=True):
        padded = np.pad(IMAGE[..., 0], window // 2, "symmetric")
        around = padded[row : row + window, column : column + window] - IMAGE[row, column, 0]
        left = around.ravel().tolist()
        for difference in square:
            left.remove(difference)
        assert len(left) == window**2 - 9


@pytest.mark.slow
def test_every_neighbour_is_equally_likely_at_every_position_in_the_square():
    draws = jax.vmap(lambda key: features_of(key)[5, 6, 0, 0, 2])(jax.random.split(KEY, 980))
    counts = np.unique(draws, return_counts=True)[1]
    assert len(counts) == 49
    assert ((counts - 20) ** 2 / 20).sum() < 85  # Chi-squared's 99.9th percentile.


def test_pixels_have_their_own_orders():
    ramp = np.arange(400).reshape(20, 20)
    squares = rposp(KEY, ramp, windows=[5], side=5)[2:-2, 2:-2].reshape(-1, 25)
    assert len(np.unique(squares, axis=0)) > 200


def test_default_is_the_thesis_shape():
    image = np.zeros((4, 5, 3), np.uint8)
    assert jax.eval_shape(rposp, KEY, image).shape == (4, 5, 15, 15, 15)


def test_window_too_small_for_the_square_is_named():
    with pytest.raises(JaxdistError, match="odd and at least 15"):
        rposp(KEY, IMAGE, windows=[9])
