"""The data and the objective of the models that classify each pixel alone."""

from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import PRNGKeyArray

from jaxdist.config.training import PixelsConfig
from jaxdist.datasets.scenes import GroundTruth
from jaxdist.errors import JaxdistError
from jaxdist.evaluation.masks import is_scored
from jaxdist.inference.runner import ModelRunner
from jaxdist.inference.streaming import init_from_samples
from jaxdist.io.labels import FOREGROUND
from jaxdist.models.code_tracking import jit_model_method
from jaxdist.models.ops.scaling import downscale_label
from jaxdist.models.pixelwise.base import PixelModel
from jaxdist.training.loop import Metrics, Objective
from jaxdist.training.losses import compute_f_measure
from jaxdist.video.frames import Recording
from jaxdist.video.recordings import find_frame_indices


class Pixels(NamedTuple):
    """Labelled pixels. Those at one position in a scene share a row of its history."""

    rows: np.ndarray
    values: np.ndarray
    labels: np.ndarray


class Batch(NamedTuple):
    history: np.ndarray
    values: np.ndarray
    labels: np.ndarray
    number: np.int32
    """The batch's index in its epoch."""


def make_pixel_objective(
    rng: np.random.Generator,
    model: PixelModel,
    scenes: Iterable[tuple[Recording, GroundTruth]],
    config: PixelsConfig,
) -> Objective:
    """Cross-entropy over labelled pixels, with no balancing of the classes."""
    runner, parts = ModelRunner(model), []
    tables: list[np.ndarray] = []
    for clip, truth in scenes:
        table, pixels = _read_scene(rng, runner, clip, truth, config)
        parts.append(pixels._replace(rows=pixels.rows + sum(len(previous) for previous in tables)))
        tables.append(table)
    history = np.concatenate(tables)
    order = rng.permutation(sum(len(part.rows) for part in parts))
    pool = Pixels(*(np.concatenate(column)[order] for column in zip(*parts, strict=True)))

    def sample_batch(rng: np.random.Generator, size: int) -> Batch:
        index = rng.integers(-(-len(order) // size))
        selected = (index * size + np.arange(size)) % len(order)
        rows, values, labels = (column[selected] for column in pool)
        return Batch(history[rows], values, labels, np.int32(index))

    def compute_metrics(model: PixelModel, batch: Batch, key: PRNGKeyArray) -> Metrics:
        key = key if config.dynamic else jax.random.key(batch.number)
        logits = model.compute_logits(
            key, jnp.asarray(batch.history), jnp.asarray(batch.values), training=True
        )
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels.astype(int))
        return {
            "loss": losses.mean(),
            "f_measure": compute_f_measure(logits[:, 1] > logits[:, 0], batch.labels),
        }

    return Objective(sample_batch, compute_metrics)


_preprocess = jit_model_method(lambda model, frame: model.preprocess(frame))


def _read_scene(
    rng: np.random.Generator,
    runner: ModelRunner,
    clip: Recording,
    truth: GroundTruth,
    config: PixelsConfig,
) -> tuple[np.ndarray, Pixels]:
    truth.require_frames(clip)
    numbers = config.frames or truth.select_numbers(config.frames_per_scene)
    for number in sorted(set(numbers) - truth.files.keys()):
        raise JaxdistError(f"pixels.frames: {truth.directory} has no mask for frame {number}")
    init_from_samples(runner, clip)
    history = np.asarray(runner.state.history)
    parts = []
    for number, frame in clip.read_numbered_frames(find_frame_indices(clip, numbers)):
        values = np.asarray(_preprocess(runner.model, runner.downscale(frame)))
        label = downscale_label(
            truth.read_for_frame(number, frame), runner.model.config.working_pixels
        ).ravel()
        rows = np.flatnonzero(is_scored(label))
        rows = rng.permutation(rows)[: -(-config.per_scene // len(numbers))]
        parts.append((rows, values.reshape(-1, 3)[rows], label[rows] == FOREGROUND))
    pixels = Pixels(*map(np.concatenate, zip(*parts, strict=True)))
    if not len(pixels.rows):
        raise JaxdistError(
            f"{truth.directory}: the masks label no pixel as foreground or background"
        )
    return history.reshape(-1, *history.shape[2:]), pixels
