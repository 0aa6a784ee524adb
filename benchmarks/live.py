"""The frames that a whole live job loses at 720p and 25 fps. It needs `mediamtx` on the PATH."""

import shlex
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import tyro

from benchmarks.common import report_target, run_command
from jaxdist.io.images import Frame, resize_image
from jaxdist.synthesis.scenes import SceneConditions, synthesize_scene
from jaxdist.tables import format_table
from tests.jobs.media_server import FPS, encode_h264, run_media_server

PROTOCOLS = {"RTSP/TCP": ("rtsp", "tcp"), "RTSP/UDP": ("rtsp", "udp"), "HLS": ("http", "tcp")}
WARM_UP_SECONDS, MAX_LOST_FRACTION = 3, 0.01


def generate_frames() -> Iterator[Frame]:
    """Eight seconds, in which a box crosses once."""
    scene = synthesize_scene(np.random.default_rng(4), 10, (360, 640), SceneConditions(objects=()))
    frames = [resize_image(frame, (720, 1280)) for frame, _ in scene]
    for index in range(8 * FPS):
        frame = (frames + frames[::-1])[index % 20].copy()
        if index < 2 * FPS:
            frame[400:520, 24 * index :][:, :60] = 200, 30, 190
        yield frame


def count_frames(output: Path, seconds: int) -> int:
    """The frames that the job processed in the `seconds` after its warm-up."""
    with closing(sqlite3.connect(output / ".jaxdist/work/journal.sqlite")) as journal:
        statement = "select count(*) from frames where time >= ? and time < ?"
        bounds = WARM_UP_SECONDS, WARM_UP_SECONDS + seconds
        return journal.execute(statement, bounds).fetchone()[0]


def main(seconds: int = 16, options: str = "--save report clips") -> None:
    """Run `segment` on each protocol, with the server and its publisher on the same machine.

    Args:
        seconds: The measured duration for each protocol.
        options: The options of `segment`, as in --options="--save events --model fast".
    """
    rows, lost_fractions = [], []
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        video_path = encode_h264(directory / "video.ts", generate_frames())
        for index, (label, (scheme, transport)) in enumerate(PROTOCOLS.items()):
            output, end = directory / str(index), WARM_UP_SECONDS + seconds
            with run_media_server(directory, video_path, transport) as server:
                arguments = (
                    server.get_url(scheme),
                    "-o",
                    output,
                    "--end",
                    end,
                    *shlex.split(options),
                )
                _, peak_mib = run_command("segment", *arguments)
            frame_count = count_frames(output, seconds)
            lost_fractions.append(max(1 - frame_count / (FPS * seconds), 0))
            rows.append(
                [
                    label,
                    f"{frame_count}/{FPS * seconds}",
                    f"{lost_fractions[-1]:.1%}",
                    round(peak_mib),
                ]
            )
    print(format_table(["protocol", "frames", "lost", "peak MiB"], rows))
    is_met = max(lost_fractions) < MAX_LOST_FRACTION
    sys.exit(not report_target(f"under {MAX_LOST_FRACTION:.0%} of frames are lost", is_met))


if __name__ == "__main__":
    tyro.cli(main)
