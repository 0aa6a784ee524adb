"""Thesis 3.3.1: train D-DPDL on ten busy frames of one scene, and score it on others."""

from pathlib import Path

import tyro

from benchmarks.common import select_busy_frames
from experiments.common import compute_f_measure, find_scene, load_config, predict_masks
from jaxdist.datasets.scenes import GroundTruth
from jaxdist.tables import format_table
from jaxdist.training.recipes import train_model

PAIRS = {"highway": "pedestrians", "pedestrians": "highway", "fall": "highway"}
"""Those of the thesis's pairs that need no scenes but these three."""


def main(data: Path, frame_stride: int = 80, steps: int = 800) -> None:
    """`data` is a tree of scenes. Score every `frame_stride`th labelled frame."""
    rows = []
    for source, target in PAIRS.items():
        scene = find_scene(data, source)
        frames = tuple(select_busy_frames(GroundTruth(scene), 10, quantile=1))
        model = train_model(
            load_config("ddpdl-small", steps=steps, pixels={"frames": frames}), [scene]
        )
        results = predict_masks(model, find_scene(data, target), frame_stride)
        rows.append(
            [source, target, compute_f_measure(results), compute_f_measure(results, "bayesian")]
        )
    print(format_table(["trained on", "scored on", "F", "F refined"], rows))


if __name__ == "__main__":
    tyro.cli(main)
