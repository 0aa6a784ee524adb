"""Shared benchmark utilities."""

import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import cycle, islice
from pathlib import Path

import jax
import numpy as np

from benchmarks.scenes import Scene
from jaxdist.datasets.scenes import GroundTruth, find_scenes
from jaxdist.evaluation.masks import ConfusionCounts, compare_masks
from jaxdist.io.images import Mask
from jaxdist.io.labels import FOREGROUND
from jaxdist.synthesis.scenes import synthesize_scene
from jaxdist.video.recordings import open_recording

_RSS_UNITS_PER_MIB = 2**20 if sys.platform == "darwin" else 2**10
COMMAND = [sys.executable, "-m", "jaxdist"]


def load_scenes(data: Path) -> Iterable[Scene]:
    for directory in find_scenes(data):
        frames, truth = (
            dict(open_recording(directory).read_numbered_frames()),
            GroundTruth(directory),
        )
        truths = [truth.read(number) if number in truth.files else None for number in frames]
        yield Scene(directory.name, list(frames.values()), truths)


def compute_f_measure(masks: Iterable[Mask], truths: Iterable[Mask | None]) -> float:
    pairs = ((mask, truth) for mask, truth in zip(masks, truths, strict=True) if truth is not None)
    return sum(
        (compare_masks(mask > 127, truth) for mask, truth in pairs), ConfusionCounts()
    ).compute_metrics()["f_measure"]


def select_busy_frames(truth: GroundTruth, count: int, quantile: float) -> list[int]:
    """In each of `count` equal periods, the labelled frame at a quantile of foreground area."""
    periods = (period.tolist() for period in np.array_split(list(truth.files), count))
    ranked = (
        sorted(period, key=lambda n: (truth.read(n) == FOREGROUND).sum()) for period in periods
    )
    return [period[round(quantile * (len(period) - 1))] for period in ranked]


def measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - start


def measure_median_seconds(*functions: Callable[[], object], round_count: int = 7) -> list[float]:
    """The median seconds of each function after a warm-up, interleaved to equalise noise."""
    times = [[measure_seconds(function) for function in functions] for _ in range(round_count + 1)]
    return np.median(times[1:], axis=0).tolist()


def write_long_clip(path: Path, length: int, shape: tuple[int, int] = (240, 320)) -> Sequence[Mask]:
    """A video that repeats a synthetic scene. Returns the masks of the first 100 frames."""
    from jaxdist.video.encoding import write_video  # The other benchmarks need no PyAV.

    frames, masks = zip(*synthesize_scene(np.random.default_rng(1), 100, shape), strict=True)
    write_video(path, islice(cycle(frames), length), 25)
    return masks


def decode_video(path: Path) -> None:
    """Decode on all cores, without colour conversion."""
    import av

    with av.open(path) as file:
        file.streams.video[0].cctx.thread_type = "AUTO"
        for _ in file.decode(video=0):
            pass


def get_peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _RSS_UNITS_PER_MIB


def run_command(*arguments: object) -> tuple[float, float]:
    """Run `jaxdist` as a user would. Returns its seconds and its peak memory in MiB."""
    # A forked child inherits this process's peak RSS, so a small wrapper process measures it.
    wrapper_code = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", wrapper_code, *COMMAND, *map(str, arguments)]
    start = time.perf_counter()
    peak = int(subprocess.check_output(command))
    return time.perf_counter() - start, peak / _RSS_UNITS_PER_MIB


def report_target(description: str, is_met: bool) -> bool:
    print(f"{'met' if is_met else 'MISSED'}: {description}")
    return is_met
