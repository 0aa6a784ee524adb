"""The job loop, for recordings and live streams alike."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from jaxdist.analysis.detection import Detector
from jaxdist.analysis.tracking.tracker import Tracker
from jaxdist.config.jobs import JobConfig
from jaxdist.errors import JaxdistError
from jaxdist.inference.streaming import Arrays, Predictor, predict_frames
from jaxdist.io.atomic import remove_temp_files
from jaxdist.io.results import open_output_directory
from jaxdist.jobs.directory import RECORD_NAME, JobDirectory, JobResult
from jaxdist.jobs.identity import build_identity
from jaxdist.jobs.inputs import JobInput, open_source
from jaxdist.jobs.migration import compute_version1_digests
from jaxdist.jobs.models import JobModel, get_working_shape, read_empty_image
from jaxdist.outputs.frame_result import FrameResult
from jaxdist.outputs.journal import open_journal
from jaxdist.outputs.registry import WRITERS
from jaxdist.outputs.writer import JobContext
from jaxdist.progress import report_progress
from jaxdist.video.frames import Gap, Shape
from jaxdist.video.sources import FrameSource, ResumePoint, SourceFailure, SourceInfo
from jaxdist.video.timeline import FileSpan, StartTime, replace_start_time

_TRACKER_PREFIX = "tracker."


def run_recorded_job(
    job_input: JobInput, path: Path, model: JobModel, config: JobConfig, inputs: Sequence[Path]
) -> JobResult:
    """As `run_job`, but the files of a finished job are not opened."""
    fingerprint = job_input.get_fingerprint()

    def get_identity(shape: Shape) -> dict[str, Any]:
        region_mask = _create_detector(config, shape).region_mask
        return build_identity(fingerprint, model.identity, config, region_mask)

    if fingerprint and not config.overwrite and (path / RECORD_NAME).is_file():
        with open_output_directory(path) as directory:
            if result := JobDirectory(directory).get_result(get_identity):
                return result
    return run_job(open_source(job_input, config), path, model, config, inputs)


def run_job(
    source: FrameSource, path: Path, model: JobModel, config: JobConfig, inputs: Sequence[Path]
) -> JobResult:
    """Start the job in `path`, continue it, or return its stored result. `inputs` are protected."""
    info = source.info
    detector = _create_detector(config, info.shape)
    read_empty_image(config, info.shape)  # Refuse wrong options before anything is replaced.
    for name in config.save:
        WRITERS[name].validate_options(config, info)
    identity = build_identity(
        info.fingerprint, model.identity, config, detector.region_mask, is_live=info.is_live
    )
    get_version1_digests = partial(compute_version1_digests, info, config, detector.region_mask)
    with open_output_directory(path) as directory, ExitStack() as stack:
        job = JobDirectory(directory)
        if result := job.prepare(
            identity, get_version1_digests, config, inputs, is_live=info.is_live
        ):
            return result
        for pattern in ("*/", ".jaxdist/work/*/"):
            for subdirectory in path.glob(pattern):
                remove_temp_files(subdirectory)
        journal = stack.enter_context(open_journal(job.journal_path, config, info))
        checkpoint = journal.read_checkpoint()
        predictor = model.create_predictor(source, checkpoint)
        if not journal.frame_count:
            job.mark_started(info)
        tracker = _create_tracker(config, info, detector, checkpoint)
        spans = _get_spans(info, config, job.start_timestamp)
        context = JobContext(
            directory, job.work_path, config, source, journal, tracker, {}, checkpoint, spans
        )
        for name in config.save:
            context.writers[name] = stack.enter_context(closing(WRITERS[name](context)))
        failure = _process_frames(context, predictor, detector, job.start_timestamp)
        if not journal.frame_count:
            raise failure or JaxdistError(f"{info.name}: no frame was read")
        for writer in context.writers.values():
            writer.write_summary(final=True)
        directory.commit()
        events = journal.get_events() if "events" in config.save else None
        result = JobResult(journal.frame_count, events, journal.gaps)
        stack.close()
        if failure:
            raise JaxdistError(f"{failure}; the results so far are in {path}")
        if not info.is_live:
            job.finish(result)
    return result


def _create_detector(config: JobConfig, shape: Shape) -> Detector:
    needs_full_size = any(WRITERS[name].needs_full_size for name in config.save)
    return Detector(config, shape, shape if needs_full_size else get_working_shape(config, shape))


def _get_spans(info: SourceInfo, config: JobConfig, start_timestamp: float) -> Sequence[FileSpan]:
    clock_time = StartTime(datetime.fromtimestamp(start_timestamp).astimezone(), "clock")
    spans = info.spans or [FileSpan(None, 0, math.inf, clock_time if info.is_live else None)]
    if config.start_time is None:
        return spans
    start_time = StartTime(datetime.fromisoformat(str(config.start_time)), "start_time option")
    return replace_start_time(spans, start_time)


def _create_tracker(
    config: JobConfig, info: SourceInfo, detector: Detector, checkpoint: Arrays
) -> Tracker:
    tracker = Tracker(
        fps=info.fps, object_count=config.object_count, min_size=detector.min_size or None
    )
    keys = [key for key in checkpoint if key.startswith(_TRACKER_PREFIX)]
    if keys:
        tracker.import_state({key.removeprefix(_TRACKER_PREFIX): checkpoint[key] for key in keys})
    return tracker


def _process_frames(
    context: JobContext,
    predictor: Predictor,
    detector: Detector,
    start_timestamp: float,
) -> SourceFailure | None:
    journal, info, failure = context.journal, context.source.info, None
    writers = context.writers.values()

    def commit_checkpoint(checkpoint: Arrays) -> None:
        for writer in writers:
            checkpoint |= writer.save_state()
        checkpoint |= {_TRACKER_PREFIX + k: v for k, v in context.tracker.export_state().items()}
        context.directory.commit()  # The journal may count a frame only once its files are synced.
        journal.commit(checkpoint)

    resume_point = ResumePoint(journal.last_number, journal.last_time, start_timestamp)
    items = context.source.read_frames(resume_point if journal.frame_count else None)
    shape = get_working_shape(context.config, info.shape)
    stage = f"Segmenting {info.name}"
    try:
        with closing(predict_frames(predictor, items, shape, is_live=info.is_live)) as predictions:
            for item, state in report_progress(
                predictions, stage, info.frame_count, journal.frame_count
            ):
                if isinstance(item, Gap):
                    journal.add_gap(item)
                else:
                    journal.add_result(result := FrameResult(item, detector, context.tracker))
                    for writer in writers:
                        writer.write_frame(result)
                if state is not None:
                    commit_checkpoint(state)
                    for writer in writers if info.is_live else ():
                        writer.write_summary(final=False)
    except SourceFailure as error:
        failure = error
    commit_checkpoint(predictor.export_state())
    return failure
