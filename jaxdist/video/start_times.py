"""Read the date and time of a recording's first frame."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from jaxdist.io.timestamps import parse_name_datetime, parse_name_times, read_capture_datetime
from jaxdist.video.frames import Recording
from jaxdist.video.timeline import StartTime

_FIRST_VALID_YEAR = 1971
"""An unset date is stored as zero: 1904 in MP4, 1970 in Unix time, and 2001 in Matroska."""
_MATROSKA_EPOCH = datetime(2001, 1, 1)


def read_start_time(recording: Recording) -> StartTime | None:
    """A name comes before `creation_time`, which is often when the file was closed or exported."""
    first_path, metadata = recording.get_paths()[0], recording.metadata
    if value := _parse_tag(metadata.get("com.apple.quicktime.creationdate", "")):
        return StartTime(value, "container")
    if (start_time := _parse_name(first_path)) and not _is_counter(recording.get_paths()):
        return start_time
    if value := _read_exif_datetime(first_path, is_video=bool(recording.keyframe_indices)):
        return StartTime(value, "EXIF")
    for key in ("creation_time", "date"):
        # FFmpeg appends Z to every creation time, but most cameras store their local time.
        if value := _parse_tag(metadata.get(key, "").removesuffix("Z")):
            if "com.android.version" in metadata:
                start_time = StartTime(value, "container end time")
                return start_time.add_seconds(-round(recording.times[-1]))
            return StartTime(value, "container")
    return _parse_name(recording.path)


def _parse_name(path: Path) -> StartTime | None:
    parsed = parse_name_datetime(path.name if path.is_dir() else path.stem)
    return StartTime(parsed[0], "file name", parsed[1]) if parsed else None


def _is_counter(paths: list[Path]) -> bool:
    """Whether frames are named like `20240305_000001`, which alone would read as a time."""
    is_candidate = len(paths) > 1 and re.fullmatch(r"\D*\d{8}\D00000[01]", paths[0].stem)
    return bool(is_candidate) and not parse_name_times(paths)


def _read_exif_datetime(path: Path, *, is_video: bool) -> datetime | None:
    """A video's EXIF tags are in the thumbnail that some cameras save beside it."""
    paths = [path.with_suffix(suffix) for suffix in (".THM", ".thm")] if is_video else [path]
    return next(filter(None, map(read_capture_datetime, filter(Path.is_file, paths))), None)


def _parse_tag(text: str) -> datetime | None:
    with suppress(ValueError):
        value = datetime.fromisoformat(text)
        is_unset = value.year < _FIRST_VALID_YEAR or value == _MATROSKA_EPOCH
        if re.search(r"\d:\d\d", text) and not is_unset and value.year < datetime.max.year:
            return value
    return None
