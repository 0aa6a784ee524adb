from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from jaxdist.commands.options import expand_options
from jaxdist.commands.paths import (
    assign_output_paths,
    list_option_files,
    list_protected_paths,
    normalize_input_paths,
    raise_failures,
    require_separate_directory,
)
from jaxdist.config.jobs import AnyPath, JobConfig
from jaxdist.errors import JaxdistError
from jaxdist.progress import prefix_stages
from jaxdist.video.addresses import is_live_address

if TYPE_CHECKING:
    from jaxdist.jobs.directory import JobResult
    from jaxdist.jobs.inputs import JobInput

_HOST_TIMEOUT_SECONDS = 30 * 86400
"""One process's files may take far longer than another's."""
_MAX_LISTED_JOBS = 20


@dataclass(frozen=True)
class SegmentResult:
    jobs: "dict[Path, JobResult]"
    """For each output directory: its number of `frames`, its `events` and its `gaps`."""
    summary: Path | None = None
    """The directory of the summary of several inputs."""

    def __str__(self) -> str:
        lines = []
        for path, (frame_count, events, gaps) in self.jobs.items():
            summary = "" if events is None else f", {len(events)} event{'s' * (len(events) != 1)}"
            lines.append(f"{frame_count} frames{summary}: the results are in {path}")
            lines += [f"  missing {gap}" for gap in gaps]
        if self.summary:
            event_count = sum(len(job.events or ()) for job in self.jobs.values())
            total = (
                f"Inputs: {len(self.jobs)}, events: {event_count}. The summary is in {self.summary}"
            )
            lines = [*lines, total] if len(self.jobs) <= _MAX_LISTED_JOBS else [total]
        return "\n".join(lines)


@expand_options(JobConfig)
def segment(
    inputs: AnyPath | Sequence[AnyPath], output: AnyPath, config: JobConfig
) -> SegmentResult:
    """Find what moves in a video, and when. After an interruption, the same command continues.

    Args:
        inputs: Video files, directories of videos, directories of frames or TIFF stacks. Or one
            live input: an RTSP or HTTP URL, or camera:0.
        output: The output directory. With several inputs or a directory of videos, each gets a
            directory inside it.
    """
    from jaxdist.outputs.registry import resolve_outputs
    from jaxdist.parallel import join_hosts

    config = replace(config, save=resolve_outputs(config))
    if config.distributed:
        join_hosts(wait=_HOST_TIMEOUT_SECONDS)
    option_files = list_option_files(config.model, config.empty, config.watch, config.ignore)
    first, *others = [inputs] if isinstance(inputs, AnyPath) else list(inputs) or [""]
    if is_live_address(first) and not others:
        return SegmentResult(
            {Path(output): _segment_live(str(first), Path(output), config, option_files)}
        )
    return _segment_recordings(inputs, Path(output), config, option_files)


def _segment_live(
    address: str, output: Path, config: JobConfig, option_files: list[Path]
) -> "JobResult":
    from jaxdist.jobs.models import load_job_model
    from jaxdist.jobs.run import run_job
    from jaxdist.video.live import open_live_source

    if config.start:
        raise JaxdistError("a live input has no --start")
    model = load_job_model(config, is_live=True)
    with open_live_source(address, config) as source:
        return run_job(source, output, model, config, option_files)


def _segment_recordings(
    inputs: AnyPath | Sequence[AnyPath], output: Path, config: JobConfig, option_files: list[Path]
) -> SegmentResult:
    from jaxdist.jobs.models import load_job_model
    from jaxdist.jobs.run import run_recorded_job
    from jaxdist.jobs.summary import prepare_summary, write_summary
    from jaxdist.parallel import select_process_items
    from jaxdist.video.frames import BREAK_CAUSE, describe_gaps

    jobs, is_tree = _assign_jobs(inputs, output, config)
    if config.start_time and len(jobs) > 1:
        raise JaxdistError(f"--start-time is for one recording, not {len(jobs)}; see --concatenate")
    model = load_job_model(config, is_live=False)
    input_paths = [part.path for job in jobs.values() for part in job.parts or [job]]
    protected_paths = list_protected_paths(input_paths) + option_files
    local_jobs = select_process_items(list(jobs.items()))
    has_summary = "events" in config.save and output not in jobs and len(jobs) == len(local_jobs)
    if has_summary:
        prepare_summary(output, protected_paths, overwrite=config.overwrite)
    results, errors = {}, {}
    for number, (path, job_input) in enumerate(local_jobs, start=1):
        try:
            for part in job_input.parts or [job_input]:
                require_separate_directory(path, part.path)
            with prefix_stages(f"[{number}/{len(local_jobs)}] " * (len(local_jobs) > 1)):
                results[path] = run_recorded_job(job_input, path, model, config, protected_paths)
        except (JaxdistError, OSError) as error:
            errors[path] = str(error)
    if has_summary:
        write_summary(output, jobs, errors, config.save, is_tree=is_tree)
    failures = list(errors.values())
    for path, result in results.items():
        if damage := [gap for gap in result.gaps if gap.cause != BREAK_CAUSE]:
            failures.append(f"{describe_gaps(jobs[path].path, damage)}; the rest is in {path}")
    if failures and is_tree and has_summary:
        failures.append(
            f"{len(results)} of {len(jobs)} files were read: see the summary in {output}"
        )
    raise_failures(failures)
    return SegmentResult(results, output if has_summary else None)


def _assign_jobs(
    inputs: AnyPath | Sequence[AnyPath], output: Path, config: JobConfig
) -> "tuple[dict[Path, JobInput], bool]":
    """Each output directory with its input, and whether any is from a directory of videos."""
    from jaxdist.jobs.inputs import (
        JobInput,
        assign_tree_outputs,
        concatenate_inputs,
        list_tree_inputs,
    )
    from jaxdist.video.discovery import find_videos

    paths = normalize_input_paths(inputs)
    trees = {}
    for path in paths:
        if videos := find_videos(path, output):
            require_separate_directory(output, path)
            prefix = f"{path.resolve().name}/" * (len(paths) > 1)
            trees[path] = list_tree_inputs(path, videos, prefix)
    if config.concatenate:
        parts = [x for path in paths for x in trees.get(path) or [JobInput(path, path.name)]]
        root = paths[0] if list(trees) == paths[:1] == paths else None
        return {output: concatenate_inputs(parts, root)}, False
    jobs: dict[Path, JobInput] = {}
    for output_path, path in assign_output_paths(paths, output).items():
        if path in trees:
            jobs |= assign_tree_outputs(path, trees[path], output_path)
        else:
            jobs[output_path] = JobInput(path, path.name)
    return jobs, bool(trees)
