"""ADNN's time for a 320x240 frame, relative to the matrix product of a 603x512 layer."""

import statistics
import sys

import jax
import jax.numpy as jnp
import numpy as np

import jaxdist
from benchmarks.common import measure_seconds, report_target
from benchmarks.scenes import make_scene

MAX_MATMUL_RATIO = 2.0


def main() -> None:
    scene = make_scene("shadows", 0)
    subtractor, matmul = jaxdist.Subtractor("adnn"), jax.jit(jnp.matmul)
    rng = np.random.default_rng(0)
    left, right = (
        jnp.asarray(rng.random(shape, np.float32)) for shape in ((76_800, 603), (603, 512))
    )
    times = [
        (
            measure_seconds(lambda frame=frame: subtractor.apply(frame)),
            measure_seconds(lambda: matmul(left, right)),
        )
        for frame in scene.frames[:13]
    ]
    model_seconds, baseline = map(statistics.median, zip(*times[1:], strict=True))
    ratio = model_seconds / baseline
    print(f"ADNN, refined: {model_seconds:.3f} s; product: {baseline:.3f} s; ratio {ratio:.2f}")
    sys.exit(not report_target(f"at most {MAX_MATMUL_RATIO} products", ratio <= MAX_MATMUL_RATIO))


if __name__ == "__main__":
    main()
