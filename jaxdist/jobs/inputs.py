"""The recorded inputs of jobs, and the output directory of each."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jaxdist.config.jobs import JobConfig
from jaxdist.errors import JaxdistError
from jaxdist.io.directories import get_natural_path_key
from jaxdist.jobs.directory import read_input_name
from jaxdist.progress import report_progress
from jaxdist.video.concatenation import Concatenation, arrange_files, sort_by_start_time
from jaxdist.video.frames import Recording
from jaxdist.video.image_sequences import FrameDirectory
from jaxdist.video.recordings import open_recording
from jaxdist.video.sources import RecordedSource, get_fingerprint
from jaxdist.video.start_times import read_start_time
from jaxdist.video.timeline import FileSpan, StartTime

_SUMMARY_NAMES = ("events.csv", "events.json", "report.html", "summary.mp4")


class JobInput(NamedTuple):
    path: Path
    name: str
    """Its name in the results. Inside a directory of videos, that is its relative path."""
    parts: "Sequence[JobInput]" = ()
    """The inputs to concatenate, in natural order."""

    def get_fingerprint(self) -> list[object] | None:
        """The source's fingerprint, if that is known without opening it."""
        paths = [part.path for part in self.parts or [self]]
        return list(map(get_fingerprint, paths)) if all(map(Path.is_file, paths)) else None


def list_tree_inputs(root: Path, videos: Sequence[Path], prefix: str = "") -> list[JobInput]:
    return [JobInput(path, prefix + path.relative_to(root).as_posix()) for path in videos]


def concatenate_inputs(inputs: Sequence[JobInput], path: Path | None) -> JobInput:
    """`path` is the directory that holds them, if the user named one."""
    unique = {part.path.resolve(): part for part in inputs}
    parts = sorted(unique.values(), key=lambda part: get_natural_path_key(part.path))
    if path:
        return JobInput(path, path.resolve().name, parts)
    name = parts[0].name + f" and {len(parts) - 1} more" * (len(parts) > 1)
    return JobInput(parts[0].path.parent / name, name, parts)


def assign_tree_outputs(
    root: Path, inputs: Sequence[JobInput], output: Path
) -> dict[Path, JobInput]:
    """Mirror the tree: `a/b.mp4` gets `a/b`, or `a/b.mp4` if another file also has a claim to that.

    A job keeps the directory that it has, whichever files arrive later.
    """
    paths = [output / job_input.path.relative_to(root) for job_input in inputs]
    claims = [*paths, *(path.with_suffix("") for path in paths)]
    claims += {parent for path in paths for parent in path.parents}
    claims += [output / name for name in _SUMMARY_NAMES]
    claim_counts = Counter(str(path).casefold() for path in claims)
    jobs = {}
    for path, job_input in zip(paths, inputs, strict=True):
        stem_path = path.with_suffix("")
        if owner := read_input_name(stem_path):
            is_free = owner == path.name
        else:
            is_free = claim_counts[str(stem_path).casefold()] == 1 and not read_input_name(path)
        if not is_free and path.parent == output and path.name.casefold() in _SUMMARY_NAMES:
            path = path.with_name(f"{path.name}.results")
        jobs[stem_path if is_free else path] = job_input
    return jobs


def open_source(job_input: JobInput, config: JobConfig) -> RecordedSource:
    if job_input.parts:
        recording, spans = _open_concatenation(job_input, config)
    else:
        recording, start_time = _open_with_start_time(job_input.path, config)
        spans = [FileSpan(job_input.name, 0.0, float(recording.times[-1]), start_time)]
    source = RecordedSource(recording, job_input.name, config.time_range, config.stride, spans)
    if job_input.parts and (fingerprint := job_input.get_fingerprint()):
        source.info = source.info._replace(fingerprint=fingerprint)
    return source


def _open_concatenation(whole: JobInput, config: JobConfig) -> tuple[Recording, list[FileSpan]]:
    files: list[tuple[str, Recording | str, StartTime | None]] = []
    for part in report_progress(whole.parts, f"Indexing {whole.name}", len(whole.parts)):
        try:
            files.append((part.name, *_open_with_start_time(part.path, config)))
        except JaxdistError as error:
            files.append((part.name, str(error), None))
    files = [files[index] for index in sort_by_start_time([file[2] for file in files])]
    recordings = [recording for _, recording, _ in files if isinstance(recording, Recording)]
    if not recordings:
        raise JaxdistError("\n".join(str(message) for _, message, _ in files))
    spans, gaps = arrange_files(files)
    concatenation = Concatenation(whole.path, recordings, [span.start for span in spans])
    concatenation.container_gaps = gaps
    return concatenation, spans


def _open_with_start_time(path: Path, config: JobConfig) -> tuple[Recording, StartTime | None]:
    recording = open_recording(path, config.fps)
    # `--fps` replaces the frames' own times, so its seconds need not be those of the clock.
    is_retimed = config.fps and isinstance(recording, FrameDirectory)
    return recording, None if is_retimed else read_start_time(recording)
