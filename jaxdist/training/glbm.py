"""G-LBM's objective, over one video or several."""

from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxdist.config.models import GlbmConfig
from jaxdist.config.training import TrainingConfig
from jaxdist.models.glbm import Glbm
from jaxdist.models.storage import create_model
from jaxdist.training.loop import CheckpointStore, Metrics, Objective, fit
from jaxdist.training.sampling.runs import FrameRuns, read_runs
from jaxdist.video.recordings import open_recording


def read_training_runs(source: Path, config: TrainingConfig) -> FrameRuns:
    assert isinstance(config.model, GlbmConfig)
    return read_runs(open_recording(source), config.model, config.runs)


def fit_glbm(
    config: TrainingConfig, videos: Sequence[FrameRuns], run: CheckpointStore | None = None
) -> Glbm:
    """Each run in a batch is one clique of the prior's graph. Videos are sampled equally."""
    model = create_model(config.model, jax.random.key(config.seed))

    def sample_batch(rng: np.random.Generator, size: int) -> FrameRuns:
        selected = [videos[index] for index in rng.integers(len(videos), size=size)]
        runs = [(video, rng.integers(len(video.frames))) for video in selected]
        return FrameRuns(
            *(np.stack([video[part][index] for video, index in runs]) for part in range(2))
        )

    def compute_metrics(model: Glbm, batch: FrameRuns, key: PRNGKeyArray) -> Metrics:
        return model.compute_losses(key, jnp.asarray(batch.frames) / 255, jnp.asarray(batch.moving))

    return fit(model, Objective(sample_batch, compute_metrics), config, run)
