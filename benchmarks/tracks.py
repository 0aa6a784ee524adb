"""Tracks against ground truth, a line count, and the cost of tracking, through the command."""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import tyro
from scipy.optimize import linear_sum_assignment

import jaxdist
from benchmarks.common import measure_seconds, report_target, run_command
from jaxdist.evaluation.tracks import score_tracks
from jaxdist.io.spreadsheets import read_csv
from jaxdist.tables import format_table
from jaxdist.video.encoding import write_video

ANIMALS = {"mouse": (1, 20), "zebrafish": (14, 20)}
"""The number of animals, and half a body length in pixels."""
TRAFFIC_COUNTS = [25, 27]
CROWD_FRAME_COUNT = 750


def read_positions(path: Path, *keys: str) -> np.ndarray:
    return np.array([[row[key] for key in ("frame", *keys)] for row in read_csv(path)], float)


def compute_matched_fraction(actual: np.ndarray, expected: np.ndarray, radius: float) -> float:
    """The fraction of `expected` positions that have an `actual` one of their own in `radius`."""
    count = 0
    for frame in np.unique(expected[:, 0]):
        first, second = (rows[rows[:, 0] == frame, 1:] for rows in (expected, actual))
        is_near = np.linalg.norm(first[:, None] - second, axis=2) <= radius
        count += is_near[linear_sum_assignment(is_near, maximize=True)].sum()
    return count / len(expected)


def render_crowd(frame_count: int) -> Iterator[np.ndarray]:
    """720p frames in which 50 boxes bounce between the borders."""
    rng = np.random.default_rng(0)
    background = rng.integers(90, 150, (45, 80, 3), np.uint8).repeat(16, 0).repeat(16, 1)
    limits, colours = np.array([680, 1250]), rng.choice([20, 230], (50, 3))
    starts, velocities = rng.random((50, 2)) * limits, rng.uniform(-4, 4, (50, 2))
    for index in range(frame_count):
        frame = background.copy()
        corners = np.abs((starts + index * velocities) % (2 * limits) - limits).astype(int)
        for (y, x), colour in zip(corners, colours, strict=True):
            frame[y : y + 40, x : x + 30] = colour
        yield frame


def measure_tracking_cost(directory: Path) -> float:
    """The time in `Tracker.update`, as a fraction of the time of `--save tracks`."""
    write_video(video := directory / "crowd.mp4", render_crowd(CROWD_FRAME_COUNT), 25)
    command = "segment", video, "-o", directory / "crowd", "--overwrite", "--save", "tracks"
    command_seconds = min(run_command(*command)[0] for _ in range(2))
    subtractor, tracker, tracker_seconds = jaxdist.Subtractor(), jaxdist.Tracker(), 0.0
    for frame in render_crowd(CROWD_FRAME_COUNT):
        tracker_seconds += measure_seconds(partial(tracker.update, frame, subtractor.apply(frame)))
    return tracker_seconds / command_seconds


def main(data: Path) -> None:
    """Score the command with its default settings.

    Args:
        data: The directory of `tracks/` and `unlabelled/traffic_camera.mp4`.
    """
    rows = []
    with tempfile.TemporaryDirectory() as temp_name:
        directory = Path(temp_name)

        def track_video(video: Path, name: str, *options: object) -> Path:
            run_command("segment", video, "-o", directory / name, "--save", "tracks", *options)
            return directory / name

        for name, min_mota, min_idf1 in ("PETS09-S2L1", 0.75, 0.65), ("TUD-Stadtmitte", -1, 0):
            scene = data / "tracks" / name
            scores = score_tracks(track_video(scene / "input.mp4", name), scene / "gt.txt")
            mota, idf1 = scores["mota"], scores["idf1"]
            is_met = mota >= min_mota and idf1 >= min_idf1
            rows.append((f"{name}, MOTA / IDF1", f"{mota:.2f} / {idf1:.2f}", is_met))
        video = data / "unlabelled/traffic_camera.mp4"
        output = track_video(video, "traffic", "--line", "road=0,480 1279,480")
        counts = sorted(int(row["count"]) for row in read_csv(output / "counts.csv"))
        rows.append(
            ("vehicles across row 480", str(counts), np.allclose(counts, TRAFFIC_COUNTS, 0, 1))
        )
        for name, (count, radius) in ANIMALS.items():
            scene = data / "tracks" / name
            output = track_video(scene / "input.mp4", name, "--object-count", count)
            actual = read_positions(output / "tracks.csv", "centroid_x", "centroid_y")
            expected = read_positions(scene / "reference.csv", "x", "y")
            fraction = compute_matched_fraction(actual, expected, radius)
            rows.append((f"{name}, within half a body length", f"{fraction:.1%}", fraction >= 0.95))
        cost = measure_tracking_cost(directory)
        rows.append(("cost of tracking 50 objects", f"{cost:.1%}", cost < 0.1))
    print(format_table(["measure", "result"], [row[:2] for row in rows]))
    results = [report_target(name, is_met) for name, _, is_met in rows if "TUD" not in name]
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
