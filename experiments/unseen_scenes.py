"""A model's score on scenes that it was not trained on, with and without refinement."""

import statistics
from pathlib import Path

import tyro

import jaxdist
from experiments.common import UNSEEN_SCENES, compute_f_measure, find_scene, predict_masks
from jaxdist.tables import format_table


def main(data: Path, model: str = "adnn", frame_stride: int = 20) -> None:
    """`data` is a tree of scenes. Score every `frame_stride`th labelled frame."""
    rows = []
    for name in UNSEEN_SCENES:
        results = predict_masks(jaxdist.load_model(model), find_scene(data, name), frame_stride)
        rows.append([name, compute_f_measure(results), compute_f_measure(results, "improved")])
    means = map(statistics.fmean, list(zip(*rows, strict=True))[1:])
    print(format_table(["scene", "F", "F refined"], [*rows, ["mean", *means]]))


if __name__ == "__main__":
    tyro.cli(main)
