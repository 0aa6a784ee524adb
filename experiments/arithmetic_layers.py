"""Do the arithmetic layers help? Train with the product layer, the sum layer, both and neither.

The default model is also trained without its histogram.
"""

import statistics
from pathlib import Path
from typing import Literal

import jax
import tyro

from experiments.common import (
    UNSEEN_SCENES,
    compute_f_measure,
    find_scene,
    load_config,
    predict_masks,
)
from jaxdist.config.models import ArithmeticConfig
from jaxdist.datasets.scenes import find_scenes
from jaxdist.models.storage import create_model
from jaxdist.tables import format_table
from jaxdist.training.loop import fit
from jaxdist.training.recipes import make_objective

VARIANTS = {
    "both": ArithmeticConfig(),
    "product": ArithmeticConfig(sum=False),
    "sum": ArithmeticConfig(product=False),
    "neither": ArithmeticConfig(product=False, sum=False),
}


def main(
    data: Path,
    model: Literal["adnn", "default"] = "default",
    steps: int = 400,
    frame_stride: int = 100,
    seeds: int = 1,
) -> None:
    """Train on `data`/train, and score three scenes of `data`/val, once for each seed."""
    variants: dict[str, dict] = {name: {"arithmetic": x} for name, x in VARIANTS.items()}
    if model == "default":
        # Every distance is within 255, so this histogram is constant.
        variants["no histogram"] = variants["neither"] | {"thresholds": (255,)}
    base = load_config(model, steps=steps)
    objective = make_objective(
        create_model(base.model, jax.random.key(0)), base, find_scenes(data / "train")
    )
    rows = []
    for name, overrides in variants.items():
        scores = []
        for seed in range(seeds):
            config = load_config(model, steps=steps, seed=seed, model=overrides)
            trained = fit(create_model(config.model, jax.random.key(seed)), objective, config)
            results = (
                predict_masks(trained, find_scene(data / "val", scene), frame_stride)
                for scene in UNSEEN_SCENES
            )
            scores.append(statistics.fmean(map(compute_f_measure, results)))
        rows.append([name, *scores])
    print(
        format_table(
            [f"{model}: mean unrefined F", *(f"seed {seed}" for seed in range(seeds))], rows
        )
    )


if __name__ == "__main__":
    tyro.cli(main)
