"""The training data and the objective of each model kind."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxdist.config.models import DefaultConfig, GlbmConfig, ImageModelConfig
from jaxdist.config.training import TrainingConfig
from jaxdist.datasets.images import find_labelled_images
from jaxdist.datasets.scenes import GroundTruth, find_scenes
from jaxdist.errors import JaxdistError
from jaxdist.models.images.base import StillModel
from jaxdist.models.pixelwise.base import PixelModel
from jaxdist.models.storage import create_model, load_model
from jaxdist.models.video import VideoModel
from jaxdist.training.crops import make_crop_objective
from jaxdist.training.glbm import fit_glbm, read_training_runs
from jaxdist.training.images import fit_image_model
from jaxdist.training.loop import CheckpointStore, Objective, fit
from jaxdist.training.pixels import make_pixel_objective
from jaxdist.training.rollouts import make_rollout_objective
from jaxdist.training.sampling.crops import CropSampler
from jaxdist.training.sampling.episodes import EpisodeSampler
from jaxdist.trees import flatten_with_names
from jaxdist.video.recordings import find_recordings, open_recording


def find_training_data(config: TrainingConfig, root: Path | None) -> list[Any]:
    """What the config's model learns from under `root`: scenes, clips or labelled photographs."""
    if root is None:
        if not isinstance(config.model, DefaultConfig) or not config.crops.synthetic_scenes:
            raise JaxdistError(
                f"this config gives {config.model.kind} no synthetic scenes; pass --data"
            )
        return []
    if isinstance(config.model, ImageModelConfig):
        return find_labelled_images(root)
    scenes = find_recordings(root) if isinstance(config.model, GlbmConfig) else find_scenes(root)
    if not scenes:
        raise JaxdistError(f"{root}: holds no scene with a groundtruth directory")
    return scenes


def list_data_files(config: TrainingConfig, data: Sequence[Any]) -> list[Path]:
    """The files that hold `data`, which is from `find_training_data`, and its labels."""
    if isinstance(config.model, ImageModelConfig):
        return [path for labelled_image in data for path in labelled_image if path]
    paths = []
    for scene in data:
        paths += open_recording(scene).get_paths()
        if not isinstance(config.model, GlbmConfig):
            paths += GroundTruth(scene).files.values()
            paths += filter(Path.exists, [scene / "ROI.bmp", scene / "temporalROI.txt"])
    return paths


def train_model(
    config: TrainingConfig, data: Sequence[Any], run: CheckpointStore | None = None
) -> Any:
    if isinstance(config.model, GlbmConfig):
        return fit_glbm(config, [read_training_runs(scene, config) for scene in data], run)
    model = create_model(config.model, jax.random.key(config.seed))
    if config.initial_model:
        model = copy_weights(load_model(config.initial_model), model)
    if isinstance(model, StillModel):
        return fit_image_model(model, data, config, run)
    return fit(model, make_objective(model, config, data), config, run)


def copy_weights(source: Any, target: Any) -> Any:
    """`target` with the weights of `source`, zero-padded for any added inputs and outputs."""
    weights, templates = flatten_with_names(source), flatten_with_names(target)
    leaves = []
    for name, template in templates.items():
        if name not in weights or np.greater(weights[name].shape, template.shape).any():
            raise JaxdistError(f"initial_model has no {name} that fits the shape {template.shape}")
        padding = np.subtract(template.shape, weights[name].shape)
        leaves.append(jnp.pad(weights[name], [(0, count) for count in padding]))
    return jax.tree.unflatten(jax.tree.structure(target), leaves)


def make_objective(model: VideoModel, config: TrainingConfig, scenes: Sequence[Path]) -> Objective:
    rng = np.random.default_rng(config.seed)
    if isinstance(model, PixelModel):
        labelled = ((open_recording(scene), GroundTruth(scene)) for scene in scenes)
        return make_pixel_objective(rng, model, labelled, config.pixels)
    if not isinstance(model.config, DefaultConfig):
        raise JaxdistError(f"kind {model.config.kind!r} has no built-in objective; use jaxdist.fit")
    if model.config.recent_history:
        episodes = EpisodeSampler(rng, scenes, config.episodes, config.workers)
        return make_rollout_objective(episodes, config)
    sampler = CropSampler(rng, scenes, config.crops, model.config.history, config.workers)
    return make_crop_objective(sampler)
