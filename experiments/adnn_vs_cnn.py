"""Thesis 5.4.2: ADNN against the largest baseline, on the same histograms."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import jax
import numpy as np
import tyro
from flax import nnx

from experiments.common import compute_f_measure, find_scene, load_config, predict_masks
from jaxdist.config.models import AdnnConfig
from jaxdist.datasets.scenes import GroundTruth
from jaxdist.distributions.layers import fold_affine
from jaxdist.models.pixelwise.adnn import Adnn
from jaxdist.models.pixelwise.histograms import compute_difference_masses
from jaxdist.tables import format_table
from jaxdist.training.loop import fit
from jaxdist.training.pixels import make_pixel_objective
from jaxdist.video.recordings import open_recording

TRAINING_FRAME_NUMBERS = {"highway": 831, "pedestrians": 484}
SCENES = (*TRAINING_FRAME_NUMBERS, "office")
WIDTHS = (603, 256, 512, 1024, 2048)


class Cnn(Adnn):
    """Four linear layers in place of the arithmetic ones."""

    def __init__(self, config: AdnnConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        self.layers = nnx.Sequential(*(nnx.Linear(a, b, rngs=rngs) for a, b in pairwise(WIDTHS)))
        self.output = nnx.Linear(WIDTHS[-1], 2, rngs=rngs)

    def make_classifier(self, *, training: bool) -> Callable[..., jax.Array]:
        matrix, bias = fold_affine(self.layers, WIDTHS[0])

        def classify(key: jax.Array, counts: jax.Array, levels: jax.Array) -> jax.Array:
            histograms = compute_difference_masses(counts, levels).reshape(len(levels), -1)
            return self.output(jax.nn.relu(histograms @ matrix + bias))

        return classify


def main(data: Path, frame_stride: int = 100, steps: int = 400) -> None:
    """Train both on one frame each of highway and pedestrians. Office is unseen."""
    config = load_config(
        "adnn-highway", steps=steps, pixels={"frames": ()}, optimizer={"learning_rate": 1e-3}
    )
    labelled = []
    for name, number in TRAINING_FRAME_NUMBERS.items():
        truth = GroundTruth(scene := find_scene(data, name))
        truth.files = {number: truth.files[number]}
        labelled.append((open_recording(scene), truth))
    models = {
        "ADNN": Adnn(config.model, rngs=nnx.Rngs(0)),
        "CNN": Cnn(config.model, rngs=nnx.Rngs(0)),
    }
    objective = make_pixel_objective(
        np.random.default_rng(0), models["ADNN"], labelled, config.pixels
    )
    rows = []
    for label, initial_model in models.items():
        model = fit(initial_model, objective, config)
        results = (
            predict_masks(
                model, find_scene(data, name), frame_stride, [TRAINING_FRAME_NUMBERS.get(name)]
            )
            for name in SCENES
        )
        rows.append(
            [
                label,
                f"{sum(leaf.size for leaf in jax.tree.leaves(model)):,}",
                *map(compute_f_measure, results),
            ]
        )
    print(format_table(["unrefined F", "parameters", *SCENES], rows))


if __name__ == "__main__":
    tyro.cli(main)
