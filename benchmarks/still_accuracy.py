"""Score the image models on the public data sets."""

import tempfile
from pathlib import Path

import tyro

import jaxdist
from jaxdist.tables import format_table

DATASETS = {"vessels": ("DRIVE/test", "CHASE_DB1"), "cracks": ("CRACK500/val", "crack_photos/test")}


def main(
    data: Path,
    vessels: tuple[str, ...] = ("vessels", "vessels-rposp"),
    cracks: tuple[str, ...] = ("cracks", "cracks-rposp"),
) -> None:
    """Run each model as its command does, and print the metrics of `evaluate`.

    Args:
        data: The directory that contains DRIVE, CHASE_DB1, CRACK500 and crack_photos.
        vessels: The names or paths of the vessel models.
        cracks: The names or paths of the crack models.
    """
    for task, models in {"vessels": vessels, "cracks": cracks}.items():
        for name in DATASETS[task] if models else ():
            scores = {}
            for model in models:
                with tempfile.TemporaryDirectory() as directory:
                    getattr(jaxdist, task)(data / name, directory, model=model, probability=True)
                    scores[model] = jaxdist.evaluate(directory, data / name).mean
            rows = ([model, *row.values()] for model, row in scores.items())
            print(format_table([name, *scores[models[0]]], rows), end="\n\n")


if __name__ == "__main__":
    tyro.cli(main)
