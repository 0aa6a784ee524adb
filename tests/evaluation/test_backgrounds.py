import numpy as np
import pytest
from skimage.metrics import structural_similarity

from jaxdist.evaluation.backgrounds import (
    compute_background_metrics,
    compute_ms_ssim,
    compute_ssim_maps,
)


def test_metrics_of_a_known_error():
    truth = np.full((20, 20, 3), 100, np.uint8)
    image = truth.copy()
    image[2:6, 2:7], image[10, 10] = 130, 80
    metrics = compute_background_metrics(image, truth)
    assert (metrics["age"], metrics["peps"], metrics["pceps"]) == (620 / 400, 20 / 400, 6 / 400)
    assert metrics["psnr"] == pytest.approx(10 * np.log10(255**2 * 400 / (20 * 900 + 400)))


def test_cqm_weighs_luma_and_chroma():
    truth = np.full((20, 20, 3), 100, np.uint8)
    y, u, v = 20 * np.log10(255 / np.array([3, 10, 4]))
    expected = 0.9449 * y + 0.0551 * (u + v) / 2
    assert compute_background_metrics(truth + np.uint8([10, 0, 4]), truth)["cqm"] == pytest.approx(
        expected
    )


def test_one_scale_is_scikit_images_ssim():
    first, noise = np.random.default_rng(0).uniform(0, 127, (2, 40, 50))
    expected = structural_similarity(
        first, first + noise, data_range=255, gaussian_weights=True, use_sample_covariance=False
    )
    assert np.prod(compute_ssim_maps(first, first + noise, 11), axis=0).mean() == pytest.approx(
        expected
    )


@pytest.mark.parametrize("side", [16, 144, 175, 176])
def test_only_the_last_scale_has_a_luminance_term(side):
    first, c1 = np.full((side, side + 3), 50.0), 2.55**2
    assert compute_ms_ssim(first, first + 50) == pytest.approx(
        ((10_000 + c1) / (12_500 + c1)) ** 0.1333
    )
