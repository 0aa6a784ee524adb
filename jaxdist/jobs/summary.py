"""One events table, one report and one video for all the jobs in a directory."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from jaxdist.analysis.events import Event
from jaxdist.errors import JaxdistError, translate_errors
from jaxdist.io.atomic import write_bytes
from jaxdist.io.directories import get_natural_path_key
from jaxdist.io.results import STATE_DIRECTORY_NAME, open_output_directory, require_overwrite
from jaxdist.io.spreadsheets import format_csv_lines, format_json_lines, write_csv, write_json
from jaxdist.jobs.directory import RECORD_NAME
from jaxdist.jobs.inputs import JobInput
from jaxdist.jobs.migration import adopt_version1_files
from jaxdist.outputs.clips import SUMMARY_VIDEO_FILENAME, write_summary_video
from jaxdist.outputs.events import EVENT_COLUMNS
from jaxdist.outputs.html import ReportData, format_count, render_link, render_page, render_section
from jaxdist.outputs.index_page import FileSummary, render_index
from jaxdist.outputs.report import REPORT_DATA_FILENAME
from jaxdist.video.frames import Gap

_FILE_PATTERN = r"events\.(csv|json)|report\.html|summary\.mp4"
_COLUMNS = ("input", *EVENT_COLUMNS)
_MAX_SECTION_COUNT = 12
"""With more inputs, the report is an index with a link to the report of each."""


def prepare_summary(path: Path, inputs: Iterable[Path], *, overwrite: bool) -> None:
    """Before any job runs, refuse a directory whose files the summary may not replace."""
    with open_output_directory(path) as directory:
        marker_path, names = directory.state_path / "summary", directory.find_files(_FILE_PATTERN)
        if marker_path.exists() and not directory.list_names():
            adopt_version1_files(directory, names, [path / "events.json"])
        if names and not marker_path.exists():
            require_overwrite(path, overwrite)
        if overwrite:
            directory.require_replaceable(names, inputs)
        write_bytes(marker_path, b"")


def write_summary(
    path: Path,
    jobs: Mapping[Path, JobInput],
    errors: Mapping[Path, str],
    save: Iterable[str],
    *,
    is_tree: bool,
) -> None:
    """Cover `jobs` and any earlier jobs in `path`.

    Args:
        errors: The message of each job that failed, by its directory.
        is_tree: The input was a directory of videos, so a file without events has a CSV row too.
    """
    job_paths = sorted({*jobs, *_find_job_paths(path)}, key=get_natural_path_key)
    files = [_read_job(path, x, jobs.get(x), errors.get(x)) for x in job_paths]
    rows = [row for file in files for row in _get_rows(file)]
    header = {
        "missing": [{"input": file.input, **gap} for file in files for gap in file.missing],
        "files": [file.get_record() for file in files],
    }
    with open_output_directory(path) as directory:
        write_json(directory, "events", header, format_json_lines(_COLUMNS, rows))
        columns = (*_COLUMNS, "status", "error") if is_tree else _COLUMNS
        lines = format_csv_lines(_get_tree_rows(files) if is_tree else rows)
        write_csv(directory, "events.csv", columns, lines, has_text=True)
        write_summary_video(directory, [x / SUMMARY_VIDEO_FILENAME for x in job_paths])
        if "report" in save or any(file.report for file in files):
            sections = _render_sections(path, files, is_tree=is_tree)
            directory.write_bytes(
                "report.html", render_page(format_count(len(files), "input"), sections)
            )


def _find_job_paths(directory: Path) -> Iterator[Path]:
    """A subdirectory with a summary of its own belongs to another run."""
    for path in directory.glob("*/"):
        if path.name.startswith(".") or path.is_symlink() or not os.access(path, os.X_OK):
            continue
        if not (path / STATE_DIRECTORY_NAME).exists():
            yield from _find_job_paths(path)
        elif (path / RECORD_NAME).exists() and (path / "events.json").exists():
            yield path


def _read_job(root: Path, path: Path, job_input: JobInput | None, error: str | None) -> FileSummary:
    prefix = f"{path.relative_to(root).as_posix()}/"
    file = FileSummary(job_input.name if job_input else prefix[:-1], prefix, error)
    if error and not (path / "events.json").is_file():
        return file
    error_types = OSError, ValueError, KeyError, TypeError
    try:
        with translate_errors(path, "its results cannot be read", *error_types):
            table = json.loads((path / "events.json").read_bytes())
            return file._replace(
                input=job_input.name if job_input else table["input"],
                events=[x | {"clip": x["clip"] and prefix + x["clip"]} for x in table["events"]],
                missing=table["missing"],
                seconds=round(table["end"] - table["start"], 6),
                began=table.get("began"),
                time_source=table.get("time_source"),
                report=f"{prefix}report.html" if (path / "report.html").exists() else None,
            )
    except JaxdistError as read_error:
        return file._replace(error=error or str(read_error))


def _get_rows(file: FileSummary) -> list[tuple[Any, ...]]:
    return [(file.input, *map(event.get, EVENT_COLUMNS)) for event in file.events]


def _get_tree_rows(files: Iterable[FileSummary]) -> Iterator[tuple[Any, ...]]:
    for file in files:
        for row in _get_rows(file) or _get_rows(file._replace(events=[{"file": file.input}])):
            yield *row, file.get_status(), file.error


def _render_sections(root: Path, files: list[FileSummary], *, is_tree: bool) -> list[str]:
    def read_report(file: FileSummary) -> ReportData | None:
        """A job of format version 1 has no such data."""
        path = root / file.directory / STATE_DIRECTORY_NAME / REPORT_DATA_FILENAME
        if not (file.report and path.exists()):
            return None
        with translate_errors(path, "is damaged", OSError, ValueError, TypeError):
            data = ReportData(**json.loads(path.read_bytes()))
            events, gaps = [Event(*x) for x in data.events], [Gap(*x) for x in data.gaps]
        return data._replace(events=events, gaps=gaps)

    def read_thumbnails(file: FileSummary) -> Iterable[str]:
        return data.thumbnails if (data := read_report(file)) else ()

    video = SUMMARY_VIDEO_FILENAME if (root / SUMMARY_VIDEO_FILENAME).exists() else None
    if is_tree or len(files) > _MAX_SECTION_COUNT or not all(file.report for file in files):
        return [render_index(files, read_thumbnails, video)]
    return [
        render_section(data, file.directory)
        if (data := read_report(file))
        else f"<section><h1>{render_link(file.report or '', file.input)}</h1></section>"
        for file in files
    ]
