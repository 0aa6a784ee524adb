"""Shared experiment utilities."""

import dataclasses
from collections.abc import Container
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxdist.config.training import TrainingConfig, read_training_config
from jaxdist.datasets.scenes import GroundTruth, find_scenes
from jaxdist.errors import JaxdistError
from jaxdist.evaluation.masks import ConfusionCounts, compare_masks
from jaxdist.inference.runner import ModelRunner
from jaxdist.inference.streaming import init_from_samples
from jaxdist.io.images import Frame, Mask
from jaxdist.models.ops.refinement import REFINEMENTS
from jaxdist.models.pixelwise.base import PixelModel
from jaxdist.models.video import VideoModel
from jaxdist.video.recordings import find_frame_indices, open_recording

UNSEEN_SCENES = ("HighwayII", "HumanBody2", "pedestrians")


class Prediction(NamedTuple):
    frame: Frame
    mask: Mask
    truth: Mask


def load_config(name: str, /, **overrides: Any) -> TrainingConfig:
    """Read `configs/NAME.toml`. A dict in `overrides` replaces fields of its section."""
    config = read_training_config(Path(__file__).parents[1] / "configs" / f"{name}.toml")
    for key, override in overrides.items():
        value = (
            dataclasses.replace(getattr(config, key), **override)
            if isinstance(override, dict)
            else override
        )
        config = dataclasses.replace(config, **{key: value})
    return config


def find_scene(data: Path, name: str) -> Path:
    for scene in find_scenes(data):
        if scene.name == name:
            return scene
    raise JaxdistError(f"{data}: contains no scene named {name}")


def predict_masks(
    model: VideoModel, scene: Path, frame_stride: int, training_numbers: Container[int] = ()
) -> list[Prediction]:
    """Unrefined masks for every `frame_stride`th labelled frame not in `training_numbers`."""
    clip, truth, runner = (
        open_recording(scene),
        GroundTruth(scene),
        ModelRunner(model.with_settings(refinement="none")),
    )
    numbers = [number for number in truth.files if number not in training_numbers][
        frame_stride // 2 :: frame_stride
    ]
    # The thesis's models have a fixed history, so they can skip the frames that are not scored.
    indices = find_frame_indices(clip, numbers) if isinstance(model, PixelModel) else None
    init_from_samples(runner, clip)
    results = []
    for number, frame in clip.read_numbered_frames(indices):
        mask = (runner.step(frame) > 127) * np.uint8(255)
        if number in numbers:
            results.append(Prediction(frame, np.asarray(mask), truth.read(number)))
    return results


def compute_f_measure(results: list[Prediction], refinement: str = "none", **options: int) -> float:
    refine = REFINEMENTS.get(refinement, lambda frame, mask: mask > 0)
    counts = (
        compare_masks(np.asarray(refine(frame, mask, **options)), truth)
        for frame, mask, truth in results
    )
    return sum(counts, ConfusionCounts()).compute_metrics()["f_measure"]
