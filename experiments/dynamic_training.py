"""Thesis 3.3.2: D-DPDL from one frame, with dynamic training and refinement on and off."""

from pathlib import Path

import tyro

from experiments.common import compute_f_measure, find_scene, load_config, predict_masks
from jaxdist.tables import format_table
from jaxdist.training.recipes import train_model

TRAINING_FRAME_NUMBERS = {"highway": 831, "pedestrians": 484}


def main(data: Path, frame_stride: int = 80, steps: int = 1000, pixels: int = 12_500) -> None:
    """The default `steps` are 40 epochs, as in the thesis, over `pixels` of the frame."""
    rows = []
    for name, number in TRAINING_FRAME_NUMBERS.items():
        scene = find_scene(data, name)
        for dynamic in (False, True):
            sampling = {"frames": (number,), "dynamic": dynamic, "per_scene": pixels}
            model = train_model(load_config("ddpdl-small", steps=steps, pixels=sampling), [scene])
            results = predict_masks(model, scene, frame_stride, [number])
            rows.append(
                [
                    name,
                    "dynamic" if dynamic else "fixed",
                    compute_f_measure(results),
                    compute_f_measure(results, "bayesian"),
                ]
            )
    print(format_table(["scene", "permutations", "F", "F refined"], rows))


if __name__ == "__main__":
    tyro.cli(main)
