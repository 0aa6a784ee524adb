"""Thesis 5.4.1: learn a known kernel through each layer, from sampled histograms."""

import operator
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxdist
from jaxdist.tables import format_table

SAMPLE_COUNT = 1_000_000
LAYERS = {
    "sum": (jaxdist.sum_distribution, operator.add, np.arange(65.0)),
    # Products of integers skip most integers, so the bins above 40 are wider.
    "product": (jaxdist.product_distribution, operator.mul, np.r_[0:40.0, 40:501:10]),
}


def recover(
    layer: Callable[..., jax.Array], operation: Callable, grid: np.ndarray, steps: int = 300
) -> tuple[float, float]:
    """Cosine similarities with the truth: of the learned kernel, and of the layer's output."""
    rng = np.random.default_rng(0)
    x, w = rng.normal(10, 2, SAMPLE_COUNT), rng.normal(20, 4, SAMPLE_COUNT)
    edges = np.r_[-np.inf, (grid[:-1] + grid[1:]) / 2, np.inf]
    source, truth, target = (
        np.histogram(v, edges)[0] / SAMPLE_COUNT for v in (x, w, operation(x, w))
    )
    support = (grid >= 1) & (grid <= 40)

    def compute_loss(kernel: jax.Array) -> jax.Array:
        return jnp.sum((layer(source, kernel, grid) - target) ** 2) / np.sum(target**2)

    @jax.jit
    def descend_gradient(kernel: jax.Array) -> jax.Array:
        updated = kernel - 0.02 * jax.grad(compute_loss)(kernel)
        return optax.projections.projection_simplex(jnp.where(support, updated, -1))

    kernel = jnp.asarray(support / support.sum())
    for _ in range(steps):
        kernel = descend_gradient(kernel)
    pairs = (kernel, truth), (layer(source, kernel, grid), target)
    kernel_similarity, output_similarity = (
        float(optax.cosine_similarity(a, jnp.asarray(b))) for a, b in pairs
    )
    return kernel_similarity, output_similarity


if __name__ == "__main__":
    rows = [(name, *recover(*setup)) for name, setup in LAYERS.items()]
    print(format_table(["layer", "kernel", "output"], rows))
