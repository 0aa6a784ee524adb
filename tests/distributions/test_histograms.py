import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from jaxdist import difference_histogram
from jaxdist.distributions.histograms import (
    compute_bin_centres,
    compute_masked_median,
    compute_median,
)


@given(arrays(np.uint8, (6, 3, 2, 4), fill=st.nothing()))
def test_difference_histogram_matches_numpy(images):
    history, frame = images[1:], images[0]
    distances = np.abs(history.astype(int) - frame).max(axis=1)
    counts = np.apply_along_axis(lambda d: np.histogram(d, [0, 3.5, 100.5, 256])[0], 0, distances)
    np.testing.assert_allclose(
        difference_histogram(history, frame, (3, 100)), counts / 5, atol=1e-6
    )


def test_bin_centres():
    assert compute_bin_centres((2, 5)).tolist() == [1, 4, 130.5]


@given(arrays(np.uint8, st.tuples(st.sampled_from([1, 4, 5]), st.just(6)), fill=st.nothing()))
def test_median_matches_sorting(samples):
    np.testing.assert_array_equal(
        compute_median(jnp.asarray(samples)), np.sort(samples, axis=0)[len(samples) // 2]
    )


def test_masked_median_matches_sorting():
    rng = np.random.default_rng(0)
    samples = rng.integers(256, size=(255, 40), dtype=np.uint8)
    mask = rng.random(samples.shape) < np.linspace(0.03, 1, 40)
    retained = (np.sort(column[keep]) for column, keep in zip(samples.T, mask.T, strict=True))
    assert compute_masked_median(jnp.asarray(samples), jnp.asarray(mask)).tolist() == [
        column[len(column) // 2] for column in retained
    ]
