"""Time and peak memory of a whole command, on a short clip and on one ten times as long."""

import sys
import tempfile
from pathlib import Path
from typing import Literal

import tyro

from benchmarks.common import report_target, run_command, write_long_clip
from jaxdist.tables import format_table

MAX_PEAK_MIB = 1024
MAX_MEMORY_GROWTH = 1.15


def main(
    command: Literal["segment", "background"] = "segment",
    model: str = "default",
    frames: int = 1000,
) -> None:
    """Run `command` on 320x240 clips of `frames` and of ten times that, once compiled."""
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        for length in (frames, 10 * frames):
            clip = Path(directory, f"{length}.mp4")
            write_long_clip(clip, length)
            output = clip.with_suffix(".png" if command == "background" else "")
            arguments = command, clip, "-o", output, "--model", model, "--overwrite"
            if not rows:
                run_command(*arguments)
            rows.append((length, *run_command(*arguments)))
    print(
        format_table(
            ["frames", "seconds", "peak MiB"], [(n, f"{s:.1f}", round(m)) for n, s, m in rows]
        )
    )
    (*_, short_mib), (*_, long_mib) = rows
    is_bounded = report_target(f"under {MAX_PEAK_MIB} MiB", max(short_mib, long_mib) < MAX_PEAK_MIB)
    is_constant = report_target(
        f"grows by at most {MAX_MEMORY_GROWTH - 1:.0%}", long_mib <= MAX_MEMORY_GROWTH * short_mib
    )
    sys.exit(not (is_bounded and is_constant))


if __name__ == "__main__":
    tyro.cli(main)
