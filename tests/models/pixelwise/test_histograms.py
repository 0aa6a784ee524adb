import jax.numpy as jnp
import numpy as np
from scipy import ndimage

from jaxdist.models.pixelwise.histograms import (
    GRID,
    blur_and_quantize,
    compute_difference_masses,
    increment_counts,
)


def test_blur_is_the_stated_gaussian():
    frame = np.random.default_rng(0).integers(256, size=(9, 11, 3), dtype=np.uint8)
    blurred = ndimage.gaussian_filter(frame / 2.55, 0.8409, mode="nearest", radius=2, axes=(0, 1))
    assert np.abs(blur_and_quantize(jnp.asarray(frame)) - blurred).max() < 0.51


def test_histogram_is_of_history_minus_present():
    history = np.random.default_rng(0).integers(101, size=(12, 4), dtype=np.uint8)
    present = np.uint8([0, 37, 100, 50])
    counts = jnp.zeros((4, 101), jnp.uint16)
    for levels in history:
        counts = increment_counts(counts, jnp.asarray(levels))
    differences = (history.astype(int) - present) / 100
    expected = np.isclose(differences[..., None], GRID).mean(axis=0)
    np.testing.assert_allclose(
        compute_difference_masses(counts, jnp.asarray(present)), expected, atol=1e-6
    )
