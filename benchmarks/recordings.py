"""A directory of short clips, relative to the same frames in one file."""

import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

import jax
import numpy as np
import tyro

import jaxdist
from benchmarks.common import report_target, run_command
from jaxdist.synthesis.scenes import synthesize_scene
from jaxdist.tables import format_table
from jaxdist.video.encoding import concatenate_videos, write_video

MAX_TIME_RATIO, FPS = 1.3, 25


def write_clips(directory: Path, lengths: list[int], shape: tuple[int, int]) -> None:
    """Write `clips/`, and `whole.mp4` with the same packets."""
    frames = [frame for frame, _ in synthesize_scene(np.random.default_rng(1), 100, shape)]
    stream = cycle(frames + frames[::-1])
    (directory / "clips").mkdir()
    paths = [directory / f"clips/{index}.mp4" for index in range(len(lengths))]
    for path, length in zip(paths, lengths, strict=True):
        write_video(path, islice(stream, length), FPS)
    starts = np.cumsum([0, *lengths[:-1]]) / FPS
    concatenate_videos(directory / "whole.mp4", zip(starts, paths, strict=True))


def count_compilations(input_path: Path, output_path: Path, save: str) -> int:
    """Of functions that this process has not compiled, or loaded from the cache, before."""
    events: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
    jaxdist.segment(input_path, output_path, save=save)
    return sum(name.endswith("backend_compile_duration") for name in events)


def main(
    clip_count: int = 200,
    max_length: int = 250,
    shape: tuple[int, int] = (240, 320),
    save: str = "events",
) -> None:
    """Time the command on clips whose lengths are spread evenly from 5 frames to `max_length`."""
    lengths = np.random.default_rng(0).permutation(
        np.linspace(5, max_length, clip_count, dtype=int)
    )
    with tempfile.TemporaryDirectory() as name:
        write_clips(directory := Path(name), lengths.tolist(), shape)
        longest = directory / f"clips/{lengths.argmax()}.mp4"
        run_command("segment", longest, "-o", directory / "warm-up", "--save", save)
        whole, clips, rerun = (
            run_command("segment", directory / x, "-o", directory / f"{x}.out", "--save", save)[0]
            for x in ("whole.mp4", "clips", "clips")
        )
        first_count = count_compilations(longest, directory / "first", save)
        later_count = count_compilations(directory / "clips", directory / "later", save)
    header = "clips", "frames", "one file, s", "directory, s", "ratio", "rerun, s"
    print(format_table(header, [[clip_count, lengths.sum(), whole, clips, clips / whole, rerun]]))
    results = [
        report_target("only the first clip compiles", first_count > 0 == later_count),
        report_target(
            f"at most {MAX_TIME_RATIO} times as long as one file", clips <= MAX_TIME_RATIO * whole
        ),
    ]
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
