import jax
import numpy as np
import pytest
from skimage.color import rgb2lab

from jaxdist import JaxdistError, bayesian_refinement, improved_bayesian_refinement

both = pytest.mark.parametrize("refine", [bayesian_refinement, improved_bayesian_refinement])


def iterate_windows(mask, radius):
    """Each pixel, with its neighbours' offsets and their positions, clamped to the image's edge."""
    span = range(-radius, radius + 1)
    offsets = np.array([(dy, dx) for dy in span for dx in span if dy or dx])
    for pixel in np.ndindex(mask.shape):
        yield pixel, offsets, tuple(np.clip(offsets + pixel, 0, np.array(mask.shape) - 1).T)


def refine_bayesian_by_loop(lab, mask):
    result = np.zeros_like(mask)
    for pixel, offsets, around in iterate_windows(mask, 4):
        colour, space = np.linalg.norm(lab[around] - lab[pixel], axis=1), np.hypot(*offsets.T)
        weights = 1 / np.hypot(colour / colour.mean(), space / space.mean())
        result[pixel] = weights[mask[around]].sum() > weights[~mask[around]].sum()
    return result


def refine_improved_by_loop(lab, mask):
    result, features = np.zeros_like(mask), np.dstack([lab, *np.indices(mask.shape)])
    for pixel, _, around in iterate_windows(mask, 2):
        classes = features[around][~mask[around]], features[around][mask[around]]
        if min(map(len, classes)) == 0:
            result[pixel] = mask[around][0]
            continue
        sigma = np.hypot(*(np.abs(members - members.mean(0)).mean(0) for members in classes))
        fits = (
            np.maximum(0, 1 - np.abs(features[pixel] - m.mean(0)) / (2 * sigma)) for m in classes
        )
        still, moving = (
            len(m) * fit @ [0.4, 0.15, 0.15, 0.15, 0.15]
            for m, fit in zip(classes, fits, strict=True)
        )
        result[pixel] = moving > 0.8 * still
    return result


@pytest.mark.parametrize(
    ("refine", "by_loop"),
    [
        (bayesian_refinement, refine_bayesian_by_loop),
        (improved_bayesian_refinement, refine_improved_by_loop),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_equals_a_plain_loop(refine, by_loop, seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(256, size=(14, 19, 3), dtype=np.uint8)
    expected = mask = rng.random((14, 19)) < np.linspace(0, 1, 19)
    for passes in (1, 2, 3):
        expected = by_loop(rgb2lab(image), expected)
        np.testing.assert_array_equal(refine(image, mask, passes=passes), expected)


@both
def test_removes_isolated_pixels_and_keeps_the_outline(refine):
    labels = np.zeros((30, 30), bool)
    labels[:, 12:] = True
    noisy = labels ^ (np.random.default_rng(0).random(labels.shape) < 0.08)
    np.testing.assert_array_equal(
        refine(np.uint8(40 + 150 * labels), np.uint8(255 * noisy)), labels
    )


@both
def test_unanimous_mask_on_a_flat_image_stays(refine):
    masks = np.stack([np.zeros((3, 2), bool), np.ones((3, 2), bool)])
    np.testing.assert_array_equal(jax.vmap(refine)(np.zeros((2, 3, 2, 3), np.uint8), masks), masks)


@both
def test_sizes_must_match(refine):
    with pytest.raises(JaxdistError, match="same height and width"):
        refine(np.zeros((4, 5, 3), np.uint8), np.zeros((5, 4)))
