"""The error of each model's background, and the default's speed relative to OpenCV's MOG2."""

import statistics
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import tyro

import jaxdist
from benchmarks.common import measure_seconds, report_target, run_command
from benchmarks.scenes import make_scene
from jaxdist.datasets.scenes import find_scenes
from jaxdist.tables import format_table

TIMED_FRAME_COUNT = 500


def measure_speed_ratio() -> float:
    """The default's time for a 320x240 clip in memory, once compiled, divided by MOG2's."""
    scene = make_scene("shadows", 0)
    frames = np.resize(np.stack(scene.frames), (TIMED_FRAME_COUNT, *scene.frames[0].shape))

    def run_mog2() -> np.ndarray:
        subtractor = cv2.createBackgroundSubtractorMOG2()
        for frame in frames:
            subtractor.apply(frame)
        return subtractor.getBackgroundImage()

    times = [
        (measure_seconds(lambda: jaxdist.estimate_background(frames)), measure_seconds(run_mog2))
        for _ in range(6)
    ]
    default_seconds, mog2_seconds = map(statistics.median, zip(*times[1:], strict=True))
    ratio = default_seconds / mog2_seconds
    print(f"default {default_seconds:.3f} s, MOG2 {mog2_seconds:.3f} s, ratio {ratio:.2f}")
    return ratio


def main(data: Path | None = None, models: tuple[str, ...] = ("default", "median", "glbm")) -> None:
    """Print the AGE and the command's seconds for each scene under `data` with a background.png."""
    rows = []
    for scene in find_scenes(data, "background.png") if data else []:
        row: list = [scene.name]
        for model in models:
            with tempfile.TemporaryDirectory() as directory:
                image = Path(directory, "background.png")
                seconds, _ = run_command("background", scene, "-o", image, "--model", model)
                row += [jaxdist.evaluate(image, scene).mean["age"], round(seconds)]
        rows.append(row)
    if rows:
        means = [round(statistics.fmean(column), 4) for column in list(zip(*rows, strict=True))[1:]]
        header = ["AGE", *(name for model in models for name in (model, "seconds"))]
        print(format_table(header, [*rows, ["mean", *means]]))
    sys.exit(not report_target("no slower than MOG2", measure_speed_ratio() <= 1))


if __name__ == "__main__":
    tyro.cli(main)
