"""The speed of `Subtractor.apply` relative to OpenCV's subtractors, and of starting the command."""

import statistics
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import tyro

import jaxdist
from benchmarks.common import COMMAND, load_scenes, measure_seconds, report_target, write_long_clip
from benchmarks.scenes import make_scene
from benchmarks.subtractors import PEERS
from jaxdist.io.images import Frame
from jaxdist.tables import format_table

TARGETS = [
    ((320, 240), "default", "GSOC", 1),
    ((320, 240), "fast", "MOG2", 1),
    ((1280, 720), "fast", "MOG2", 2),
    ((1920, 1080), "fast", "MOG2", 2),
]
MAX_HELP_SECONDS, MAX_FIRST_MASK_SECONDS = 0.3, 3
BATCH_FRAME_COUNT = 25


def measure_frame_milliseconds(frames: list[Frame], size: tuple[int, int]) -> dict[str, float]:
    """Time each method after compilation, interleaved to equalise noise."""
    methods = {model: jaxdist.Subtractor(model).apply for model in ("default", "fast")}
    methods |= {
        name: create().apply for name, create in PEERS.items() if size[1] < 720 or name == "MOG2"
    }
    seconds: dict[str, list[float]] = {name: [] for name in methods}
    for first in range(0, len(frames) - BATCH_FRAME_COUNT + 1, BATCH_FRAME_COUNT):
        batch = [cv2.resize(frame, size) for frame in frames[first : first + BATCH_FRAME_COUNT]]
        for name, apply in methods.items():
            seconds[name].append(measure_seconds(lambda: [apply(frame) for frame in batch]))  # noqa: B023
    return {
        name: 1000 * statistics.fmean(times[1:]) / BATCH_FRAME_COUNT
        for name, times in seconds.items()
    }


def time_first_mask(video: Path, *options: str) -> float:
    """Seconds from starting `jaxdist segment` until its first mask is on disk."""
    with tempfile.TemporaryDirectory() as directory:
        start = time.perf_counter()
        command = [*COMMAND, "segment", video, "-o", directory, *options]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while not Path(directory, "bin000001.png").exists():
                if process.poll():
                    sys.exit("segment failed")
                time.sleep(0.02)
            return time.perf_counter() - start


def check_startup_times() -> list[bool]:
    def run_help() -> None:
        subprocess.run([*COMMAND, "--help"], check=True, capture_output=True)

    seconds = statistics.median(measure_seconds(run_help) for _ in range(5))
    results_met = [report_target(f"--help takes {seconds:.2f} s", seconds < MAX_HELP_SECONDS)]
    with tempfile.TemporaryDirectory() as directory:
        write_long_clip(video := Path(directory, "clip.mp4"), 500)
        for options in ([], ["--causal"], ["--model", "fast"]):
            seconds = statistics.median([time_first_mask(video, *options) for _ in range(4)][1:])
            description = (
                f"the first mask of {' '.join(['segment', *options])} takes {seconds:.2f} s"
            )
            results_met.append(report_target(description, seconds < MAX_FIRST_MASK_SECONDS))
    return results_met


def main(data: Path | None = None) -> None:
    """Print milliseconds a frame at three sizes, then the times to start. Needs an idle machine.

    Args:
        data: A tree of labelled scenes. Without it, two synthetic ones.
    """
    scenes = load_scenes(data) if data else (make_scene(name, 0) for name in ("shadows", "shake"))
    clips = {name: list(islice(frames, 500)) for name, frames, _ in scenes}
    results_met, means = [], {}
    for size in dict.fromkeys(target[0] for target in TARGETS):
        count = None if size[1] < 720 else 5 * BATCH_FRAME_COUNT
        rows = {
            name: measure_frame_milliseconds(frames[-(count or 0) :], size)
            for name, frames in clips.items()
        }
        names = list(next(iter(rows.values())))
        means[size] = {name: float(np.mean([row[name] for row in rows.values()])) for name in names}
        table = ([name, *row.values()] for name, row in (rows | {"mean": means[size]}).items())
        print(format_table(["ms at {}x{}".format(*size), *names], table), end="\n\n")
    for size, model, peer, min_ratio in TARGETS:
        ratio = means[size][peer] / means[size][model]
        description = f"{size[1]}p: {model} has {ratio:.2f} of {peer}'s speed; target {min_ratio}"
        results_met.append(report_target(description, ratio >= min_ratio))
    sys.exit(not all([*results_met, *check_startup_times()]))


if __name__ == "__main__":
    tyro.cli(main)
