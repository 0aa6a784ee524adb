"""Find the videos in a directory tree."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from jaxdist.io.directories import get_natural_sort_key
from jaxdist.io.images import IMAGE_SUFFIXES
from jaxdist.io.results import STATE_DIRECTORY_NAME

_VIDEO_SUFFIXES = frozenset(
    f".{name}"
    for names in (
        "3g2 3gp asf avi dav dv flv ivf m2ts m4v mkv mod mov mp4 mpeg mpg mts mxf nut ogv",
        "tod ts vob webm wmv wtv y4m 264 265 h264 h265 hevc mjpeg mjpg",
    )
    for name in names.split()
)
_SYSTEM_NAMES = {"$RECYCLE.BIN", "System Volume Information", "lost+found", "@eaDir"}
_RESULT_NAMES = {"clips", "overlay.mp4", "summary.mp4"}
_MIN_FRAMES_PER_VIDEO = 5
"""A directory with more images than this for each video holds frames, and perhaps a preview."""


def find_videos(root: Path, output: Path) -> list[Path]:
    """The videos below `root` but not in `output`, in natural order.

    The list is empty if `root` is one recording: a file, a scene or a directory of frames.
    """
    if not root.is_dir() or not os.access(root, os.R_OK):
        return []
    names = [name for name in os.listdir(root) if not name.startswith(".")]  # noqa: PTH208
    stems = [os.path.splitext(name) for name in names]  # noqa: PTH122
    videos = list(_walk_directory(root, {output.resolve(), root.resolve()}))
    if any(stem == "input" for stem, _ in stems):
        other_videos = [path for path in videos if path.with_suffix("") != root / "input"]
        has_frames = (root / "input").is_dir() and root / "input" not in {x.parent for x in videos}
        if has_frames or not other_videos or "groundtruth" in names:
            return []
    # A camera names its photographs as it does its videos, apart from the numbers.
    video_patterns = {re.sub(r"\d+", "0", path.stem) for path in videos}
    images = [stem for stem, suffix in stems if suffix.lower() in IMAGE_SUFFIXES]
    frame_count = sum(re.sub(r"\d+", "0", stem) not in video_patterns for stem in images[:10_000])
    return [] if frame_count > _MIN_FRAMES_PER_VIDEO * len(videos) else videos


def _walk_directory(directory: Path, excluded: set[Path]) -> Iterator[Path]:
    """Each directory is added to `excluded`, since links may form a cycle."""
    try:
        with os.scandir(directory) as iterator:
            entries = {entry.name: entry.is_dir() for entry in iterator}
    except OSError:
        yield directory  # It is reported when it is opened as an input.
        return
    ignored = _SYSTEM_NAMES | (_RESULT_NAMES if STATE_DIRECTORY_NAME in entries else set())
    paths = [
        directory / name
        for name, is_directory in entries.items()
        if (is_directory or name[name.rfind(".") :].lower() in _VIDEO_SUFFIXES)
        and not (name.startswith(".") or name in ignored)
    ]
    for path in sorted(paths, key=get_natural_sort_key):
        if not entries[path.name]:
            yield path
        elif path.resolve() not in excluded:
            excluded.add(path.resolve())
            yield from _walk_directory(path, excluded)
