"""Choose a job's model from its options, and initialise it for a source."""

import math
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from jaxdist.config.jobs import JobConfig
from jaxdist.config.training import GLBM_TRAINING_CONFIG
from jaxdist.errors import JaxdistError
from jaxdist.inference.runner import ModelRunner, set_foreground_timeout
from jaxdist.inference.streaming import (
    Arrays,
    Predictor,
    VideoPredictor,
    compile_step,
    init_from_samples,
)
from jaxdist.io.images import Frame, Mask, fit_shape, format_size, read_image, resize_image
from jaxdist.jobs.migration import SHIPPED_NAMES
from jaxdist.models.storage import compute_model_digest, load_model_for_task
from jaxdist.models.video import VideoModel
from jaxdist.video.frames import DecodedFrame, Shape
from jaxdist.video.sources import FrameSource


class JobModel(NamedTuple):
    identity: str
    """A shipped model's name, so that a job continues under new weights, or a file's digest."""
    create_predictor: Callable[[FrameSource, Arrays], Predictor]
    """Takes the source and the job's last checkpoint."""


def load_job_model(config: JobConfig, *, is_live: bool) -> JobModel:
    name = identity = str(config.model)
    load_model: Callable[[Any], Any] = _fit_glbm
    if config.model != "glbm":
        model = load_model_for_task("segment", config.model, "background")
        if config.model != name or name not in SHIPPED_NAMES:
            identity = compute_model_digest(model)
        if isinstance(model, VideoModel):
            model = set_foreground_timeout(model, config.patience)
            get_runner = cache(partial(_create_runner, model, config))
            return JobModel(identity, partial(_create_video_predictor, get_runner, config))
        load_model = lambda _: model  # noqa: E731
    options = config.resolution, config.patience, config.freeze, config.empty
    if is_live or config.causal or config.concatenate or any(x is not None for x in options):
        raise JaxdistError(
            "G-LBM is fitted to the whole clip, so it takes no live input, --causal, "
            "--concatenate, --resolution, --patience, --freeze or --empty"
        )
    return JobModel(identity, lambda source, _: _GlbmPredictor(load_model(source), source, config))


def get_working_shape(config: JobConfig, shape: Shape) -> Shape:
    return fit_shape(shape, config.resolution or min(shape))


def read_empty_image(config: JobConfig, shape: Shape) -> Frame | None:
    if config.empty is None:
        return None
    image = read_image(Path(config.empty))
    if image.shape[:2] != shape:
        raise JaxdistError(
            f"{config.empty}: is {format_size(image)}, but the frames are {shape[1]}x{shape[0]}"
        )
    return resize_image(image, get_working_shape(config, shape))


def _create_runner(model: VideoModel, config: JobConfig, shape: Shape) -> ModelRunner:
    if config.refine:
        model = model.with_settings(refinement=config.refine)
    if config.resolution:
        model = model.with_settings(working_pixels=max(math.prod(shape), 64))
    return ModelRunner(model)


def _create_video_predictor(
    get_runner: Callable[[Shape], ModelRunner],
    config: JobConfig,
    source: FrameSource,
    checkpoint: Arrays,
) -> Predictor:
    info, shape = source.info, get_working_shape(config, source.info.shape)
    runner = get_runner(shape).copy_without_state(info.fps)
    if any(key.startswith("state.") for key in checkpoint):
        runner.import_state(checkpoint, shape)
    elif (empty_image := read_empty_image(config, info.shape)) is not None:
        runner.init_from_empty(empty_image)
    elif not (config.causal or info.is_live):
        init_from_samples(runner, source, shape)
    if info.is_live:  # Frames would be lost during a later compilation.
        compile_step(runner, shape)
    return VideoPredictor(
        runner, source, math.inf if config.freeze is None else float(config.freeze)
    )


def _fit_glbm(source: Any) -> Any:
    from jaxdist.training.glbm import fit_glbm, read_training_runs

    runs = read_training_runs(source.recording.path, GLBM_TRAINING_CONFIG)
    return fit_glbm(GLBM_TRAINING_CONFIG, [runs])


class _GlbmPredictor:
    def __init__(self, model: Any, source: Any, config: JobConfig) -> None:
        from jaxdist.inference.backgrounds import GlbmBackgroundEstimator

        self._estimator = GlbmBackgroundEstimator(model, source.recording)
        self._refinement = config.refine

    def predict(self, frame: DecodedFrame, image: Frame) -> Mask:
        return self._estimator.subtract(image, self._refinement)

    def export_state(self) -> Arrays:
        return {}
