"""Motion events under synthetic nuisances, and on labelled scenes with moving backgrounds."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import tyro
from PIL import Image

from benchmarks.common import report_target, run_command
from benchmarks.nuisances import NUISANCES
from jaxdist.datasets.scenes import GroundTruth
from jaxdist.io.labels import FOREGROUND, OUTSIDE_ROI
from jaxdist.synthesis.scenes import SceneConditions, synthesize_scene
from jaxdist.tables import format_table
from jaxdist.video.encoding import write_video

SCENES = "train/boats", "train/fountain02", "train/fall", "adverse/fountain01"
SCENE_FPS, CLIP_FPS = 25, 10
CROSSING_SECONDS, TOLERANCE_SECONDS = (12, 16), 2


def render_clip(add_nuisance: Callable[[np.ndarray, float], np.ndarray]) -> Iterator[np.ndarray]:
    """20 seconds of a nuisance, during which a textured box crosses once."""
    rng, conditions = np.random.default_rng(0), SceneConditions(objects=(), sway=0, waves=0)
    backgrounds = [frame for frame, _ in synthesize_scene(rng, 20, (240, 360), conditions)]
    box = rng.integers(256, size=(5, 2, 3)).repeat(10, 0).repeat(10, 1)
    for index in range(20 * CLIP_FPS):
        frame, time = backgrounds[index % 20].astype(np.float32), index / CLIP_FPS
        if CROSSING_SECONDS[0] <= time < CROSSING_SECONDS[1]:
            left = round(85 * (time - CROSSING_SECONDS[0]))
            frame[130:180, left : left + 20] = box
        yield add_nuisance(frame, time).clip(0, 255).astype(np.uint8)


def find_events(video: Path, output: Path, *options: object) -> np.ndarray:
    run_command("segment", video, "-o", output, "--overwrite", "--save", "events", *options)
    events = json.loads((output / "events.json").read_text())["events"]
    return np.reshape([(event["start"], event["end"]) for event in events], (-1, 2))


def count_frames(scene: Path, output: Path) -> np.ndarray:
    """Labelled frames: empty in an event, empty, occupied outside all events, and occupied."""
    truth = GroundTruth(scene)
    # Real traffic passes outside the labelled region, so only that region is watched.
    label = truth.read(max(truth.files))
    Image.fromarray(label != OUTSIDE_ROI).save(region := output.with_name("region.png"))
    events = find_events(scene / "input.mp4", output, "--padding", 0, "--watch", region)
    times = (np.array(list(truth.files))[:, None] - 1) / SCENE_FPS
    is_occupied = np.array([(truth.read(number) == FOREGROUND).any() for number in truth.files])
    is_in_event = ((events[:, 0] <= times) & (times <= events[:, 1])).any(axis=1)
    cases = ~is_occupied & is_in_event, ~is_occupied, is_occupied & ~is_in_event, is_occupied
    return np.sum(cases, axis=1)


def main(data: Path) -> None:
    """Score the command with its default settings, but with no padding on the labelled scenes.

    Args:
        data: The directory of `train/` and `adverse/`, which hold CDnet scenes.
    """
    rows = []
    with tempfile.TemporaryDirectory() as name:
        video, output = Path(name, "clip.mp4"), Path(name, "output")
        for add_nuisance in NUISANCES:
            write_video(video, render_clip(add_nuisance), CLIP_FPS)
            events = find_events(video, output)
            is_met = len(events) == 1 and np.allclose(
                events, CROSSING_SECONDS, 0, TOLERANCE_SECONDS
            )
            rows.append([add_nuisance.__name__.removeprefix("add_"), str(events.tolist()), is_met])
        counts = np.array([count_frames(data / scene, output) for scene in SCENES])
    print(format_table(["nuisance", "events"], [row[:2] for row in rows]))
    headers = ["scene", "empty frames in events", "of", "occupied frames missed", "of"]
    print(
        format_table(headers, [[x, *row] for x, row in zip(SCENES, counts.tolist(), strict=True)])
    )
    false_count, empty_count, missed_count, occupied_count = counts.sum(axis=0)
    results = [
        report_target("one event under each nuisance", all(row[2] for row in rows)),
        report_target("under 2% of empty time in events", false_count < 0.02 * empty_count),
        report_target("under 2% of moving time missed", missed_count < 0.02 * occupied_count),
    ]
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
