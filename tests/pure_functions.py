"""Each public pure function, with arguments for two examples on a first axis."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

import jaxdist

GRID, KEY = np.linspace(-1, 1, 9), jax.random.key(0)
_rng = np.random.default_rng(0)
HISTOGRAMS = _rng.random((2, 2, 4, 9), np.float32)
CLIPS = _rng.integers(256, size=(2, 5, 16, 20, 3), dtype=np.uint8)
FRAMES = CLIPS[:, 0]

GRID_FUNCTIONS = [
    *(f"{name}_distribution" for name in ("sum", "difference", "product", "quotient")),
    *(f"{name}_distribution" for name in ("minimum", "maximum")),
    *(f"{name}_density{end}" for name in ("sum", "product") for end in ("", "_gradient")),
]


def _make_layer_function(kind, *first):
    return lambda x: kind(*first, GRID, rngs=nnx.Rngs(0))(x), HISTOGRAMS[:1]


def _bind_grid(function, *first):
    return lambda x, kernel: function(*first, x, kernel, GRID), HISTOGRAMS


CASES = {
    **{name: _bind_grid(getattr(jaxdist, name)) for name in GRID_FUNCTIONS},
    "push_forward": _bind_grid(jaxdist.push_forward, jnp.hypot),
    "mass_outside": _bind_grid(jaxdist.mass_outside, jnp.add),
    "soft_histogram": (lambda x: jaxdist.soft_histogram(x, GRID), HISTOGRAMS[:1]),
    "SumLayer": _make_layer_function(jaxdist.SumLayer),
    "ProductLayer": _make_layer_function(jaxdist.ProductLayer),
    "DistributionLayer": _make_layer_function(jaxdist.DistributionLayer, jnp.minimum),
    "difference_histogram": (
        lambda history, frame: jaxdist.difference_histogram(history, frame, (10, 100)),
        (np.moveaxis(CLIPS, -1, 2), np.moveaxis(FRAMES, -1, 1)),
    ),
    "rpotp": (lambda history, frame: jaxdist.rpotp(KEY, history, frame, side=3), (CLIPS, FRAMES)),
    "rposp": (lambda image: jaxdist.rposp(KEY, image, windows=(3, 5), side=3), (FRAMES,)),
    "bayesian_refinement": (
        lambda image, mask: jaxdist.bayesian_refinement(image, mask),
        (FRAMES, FRAMES[..., 0] > 120),
    ),
    "improved_bayesian_refinement": (
        lambda image, mask: jaxdist.improved_bayesian_refinement(image, mask, passes=2),
        (FRAMES, FRAMES[..., 0] > 120),
    ),
    "estimate_background": (lambda frames: jaxdist.estimate_background(frames), (CLIPS,)),
}
