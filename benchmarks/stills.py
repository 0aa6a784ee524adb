"""Vessels and cracks: speed relative to Frangi's filter, measurements, and large images."""

import sys
import tempfile
from itertools import product
from pathlib import Path

import jax
import numpy as np
import tyro
from skimage.filters import frangi

import jaxdist
from benchmarks.common import measure_median_seconds, report_target, run_command
from benchmarks.photographs import draw_curve, draw_fundus, draw_wall
from jaxdist.analysis.lines import measure_lines
from jaxdist.inference.images import segment_image
from jaxdist.io.images import Frame, read_grey, read_image, write_image
from jaxdist.tables import format_table

WIDTHS, TOLERANCE = (2, 3, 5, 8, 12, 20), 0.1
LARGE_SHAPES, MAX_PEAK_MIB = ((3060, 4080), (6120, 8160)), 2048


def check_speed(image: Frame) -> bool:
    model, key = jaxdist.load_model("vessels"), jax.random.key(0)
    methods = {
        "model": lambda: model(key, image),
        "with the field of view": lambda: segment_image(model, image).probability,
        "Frangi": lambda: frangi(image[..., 1]),
    }
    model_seconds, pipeline_seconds, frangi_seconds = measure_median_seconds(*methods.values())
    description = (
        f"vessels {model_seconds:.3f} s, or {pipeline_seconds:.3f} s with its field of view; "
        f"Frangi {frangi_seconds:.3f} s"
    )
    return report_target(description, 2 * pipeline_seconds <= frangi_seconds)


def check_measurements(model: str) -> bool:
    loaded, rows = jaxdist.load_model(model), []
    for width in WIDTHS:
        errors = []
        for seed, (angle, wave) in enumerate(product((0, 0.4, 0.8, 1.9), (0, 12))):
            coverage, length = draw_curve((600, 640), width, angle, wave)
            lines = measure_lines(segment_image(loaded, draw_wall(coverage, seed)).mask)
            errors.append(
                [lines.length / length, lines.mean_width / width, lines.greatest_width / width]
            )
        rows.append([width, *np.abs(np.array(errors) - 1).max(axis=0)])
    print(format_table(["worst of 8 relative errors at width", "length", "mean", "greatest"], rows))
    return report_target(
        "length and mean width within 10%", np.array(rows)[:, 1:3].max() <= TOLERANCE
    )


def check_large_image(shape: tuple[int, int]) -> bool:
    coverage, _ = draw_curve(shape, 2, 0.5, 12)
    with tempfile.TemporaryDirectory() as name:
        write_image(photograph := Path(name, "wall.jpg"), draw_wall(coverage))
        seconds, peak = run_command("cracks", photograph, "-o", Path(name, "out"), "--overlay")
        found = read_grey(Path(name, "out/wall.png")) > 0
    recall, false_positive_count = (
        found[coverage > 0.5].mean(),
        np.count_nonzero(found & (coverage == 0)),
    )
    description = (
        f"{coverage.size / 1e6:.1f} megapixels: {seconds:.1f} s, {peak:.0f} MiB, "
        f"{recall:.3f} of a 2-pixel crack, {false_positive_count} false-positive pixels"
    )
    return report_target(description, peak < MAX_PEAK_MIB and recall > 0.8)


def main(retina: Path | None = None, cracks: str = "cracks") -> None:
    """Check each target.

    Args:
        retina: The photograph to time. Without it, a synthetic one of DRIVE's size.
        cracks: The model whose measurements to check.
    """
    image = read_image(retina) if retina else draw_fundus(540)[0]
    sys.exit(
        not all(
            [check_speed(image), check_measurements(cracks), *map(check_large_image, LARGE_SHAPES)]
        )
    )


if __name__ == "__main__":
    tyro.cli(main)
