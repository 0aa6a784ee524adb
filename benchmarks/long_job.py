"""Event detection on an hour of 720p, relative to decoding alone."""

import json
import sys
import tempfile
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import tyro

from benchmarks.common import decode_video, measure_seconds, report_target, run_command
from jaxdist.io.images import resize_image
from jaxdist.synthesis.scenes import SceneConditions, synthesize_scene
from jaxdist.tables import format_table
from jaxdist.video.encoding import concatenate_videos

RECOMMENDED_OPTIONS = "--save", "report", "--stride", 10, "--resolution", 180
MAX_TIME_RATIO, MAX_MEMORY_GROWTH = 2, 1.15


def write_minute_video(path: Path) -> None:
    """As a camera saves it: 2 Mbit/s, no B-frames, and a keyframe every 2 s. A box crosses once."""
    rng, conditions = np.random.default_rng(4), SceneConditions(objects=())
    frames = [
        resize_image(frame, (720, 1280))
        for frame, _ in synthesize_scene(rng, 25, (360, 640), conditions)
    ]
    with av.open(path, "w") as file:
        options = {"g": "50", "bf": "0", "preset": "veryfast"}
        stream = file.add_stream("libx264", 25, options=options, time_base=Fraction(1, 90000))
        stream.cctx.height, stream.cctx.width, stream.cctx.bit_rate = 720, 1280, 2_000_000
        for index in range(1500):
            frame = (frames + frames[::-1])[index % 50].copy()
            if 500 <= index < 600:
                frame[400:520, 12 * (index - 500) :][:, :60] = 200, 30, 190
            video_frame = av.VideoFrame.from_ndarray(frame, format="rgb24")
            video_frame.pts = 3600 * index
            file.mux(stream.encode(video_frame))
        file.mux(stream.encode())


def main(minutes: int = 60, directory: Path | None = None) -> None:
    """Run the recommended command on this many minutes, and on a tenth as many.

    Args:
        directory: The directory for the temporary videos, which take a gigabyte an hour.
    """
    rows = []
    with tempfile.TemporaryDirectory(dir=directory) as temp_directory:
        write_minute_video(minute := Path(temp_directory, "minute.mp4"))
        run_command("segment", minute, "-o", Path(temp_directory, "warm-up"), *RECOMMENDED_OPTIONS)
        for length in (max(minutes // 10, 1), minutes):
            concatenate_videos(
                video := Path(temp_directory, "long.mp4"), [(60 * n, minute) for n in range(length)]
            )
            baseline = measure_seconds(lambda: decode_video(video))
            seconds, peak = run_command(
                "segment",
                video,
                "-o",
                output_directory := Path(temp_directory, f"{length}"),
                *RECOMMENDED_OPTIONS,
            )
            event_count = len(json.loads((output_directory / "events.json").read_text())["events"])
            rows.append([length, event_count, baseline, seconds, seconds / baseline, round(peak)])
    print(format_table(["minutes", "events", "decoding, s", "job, s", "ratio", "peak MiB"], rows))
    results = [
        report_target("one event a minute", all(row[0] == row[1] for row in rows)),
        report_target(
            f"at most {MAX_TIME_RATIO} times as long as decoding", rows[1][4] <= MAX_TIME_RATIO
        ),
        report_target(
            f"memory grows by at most {MAX_MEMORY_GROWTH - 1:.0%}",
            rows[1][5] <= MAX_MEMORY_GROWTH * rows[0][5],
        ),
    ]
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
