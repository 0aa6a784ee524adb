"""The arithmetic layers relative to a matrix product, and their memory at 2,001 bins."""

import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import tyro

import jaxdist
from benchmarks.common import get_peak_mib, measure_median_seconds, report_target
from jaxdist.tables import format_table

OPERATIONS = ("sum", "difference", "product", "quotient", "minimum", "maximum")
MAX_FORWARD_RATIO, MAX_GRADIENT_RATIO, MAX_PEAK_MIB = 2, 5, 2048


def measure_ratios(name: str, histograms: int, bin_count: int, round_count: int) -> list[float]:
    """The product's milliseconds; then a plain call, a jitted one and both gradients, as ratios."""
    layer = partial(getattr(jaxdist, f"{name}_distribution"), grid=np.linspace(-1, 1, bin_count))
    x = jax.random.uniform(jax.random.key(0), (histograms, bin_count))
    kernel, matrix = x[0], jnp.ones((bin_count, bin_count))

    def compute_vjp(x: jax.Array, kernel: jax.Array) -> object:
        result, vjp = jax.vjp(layer, x, kernel)
        return result, vjp(result)

    functions = [partial(f, x, kernel) for f in (layer, jax.jit(layer), jax.jit(compute_vjp))]
    matmul = jax.jit(partial(jnp.matmul, precision="highest"))
    baseline, *seconds = measure_median_seconds(
        partial(matmul, x, matrix), *functions, round_count=round_count
    )
    return [1000 * baseline, *(time / baseline for time in seconds)]


def main(histograms: int = 10_000) -> None:
    """Time each layer on this many histograms."""
    header = ["product, ms", "plain", "jitted", "with gradients"]
    rows = [[name, *measure_ratios(name, histograms, 201, 30)] for name in OPERATIONS]
    print(format_table(["201 bins", *header], rows))
    print(
        format_table(
            ["2,001 bins", *header], [["product", *measure_ratios("product", histograms, 2001, 2)]]
        )
    )
    peak = get_peak_mib()
    worst = np.max([row[2:] for row in rows], axis=0)
    results = [
        report_target(
            f"forward within {MAX_FORWARD_RATIO} times", max(worst[:2]) <= MAX_FORWARD_RATIO
        ),
        report_target(
            f"with gradients within {MAX_GRADIENT_RATIO} times", worst[2] <= MAX_GRADIENT_RATIO
        ),
        report_target(f"the process peaked at {peak:.0f} MiB", peak < MAX_PEAK_MIB),
    ]
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
