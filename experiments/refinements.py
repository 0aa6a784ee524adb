"""Train ADNN and D-DPDL on three frames of highway, and compare the refinements (Table 5.2)."""

import time
from pathlib import Path

import tyro

from experiments.common import compute_f_measure, find_scene, load_config, predict_masks
from jaxdist.tables import format_table
from jaxdist.training.recipes import train_model

SETTINGS = [("bayesian", passes) for passes in (1, 3, 20, 50)] + [
    ("improved", passes) for passes in (1, 20, 50)
]


def main(data: Path, frame_stride: int = 20) -> None:
    """`data` is a tree of scenes with highway. Score every `frame_stride`th held-out frame."""
    scene, results = find_scene(data, "highway"), []
    for config in map(load_config, ("adnn-highway", "ddpdl-small")):
        results.append(
            predict_masks(train_model(config, [scene]), scene, frame_stride, config.pixels.frames)
        )
    rows: list[list[object]] = [["none", 0, *map(compute_f_measure, results), 0]]
    for name, passes in SETTINGS:
        compute_f_measure(results[0][:1], name, passes=passes)
        start = time.perf_counter()
        scores = [compute_f_measure(masks, name, passes=passes) for masks in results]
        milliseconds = 1000 * (time.perf_counter() - start) / sum(map(len, results))
        rows.append([name, passes, *scores, round(milliseconds)])
    print(format_table(["refinement", "passes", "ADNN", "D-DPDL", "ms a frame"], rows))


if __name__ == "__main__":
    tyro.cli(main)
