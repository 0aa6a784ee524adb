"""The default model's objective."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, UInt8

from jaxdist.evaluation.masks import is_scored
from jaxdist.io.labels import FOREGROUND
from jaxdist.models.default.features import extract_features
from jaxdist.models.default.model import DefaultModel
from jaxdist.models.default.statistics import DETAIL_SAMPLE_COUNT, compute_background_stats
from jaxdist.models.default.temporal import TemporalStats
from jaxdist.models.ops.blocks import compute_block_means, split_blocks
from jaxdist.models.ops.planes import compute_brightness, dilate_mask
from jaxdist.models.ops.unet import unpack_blocks
from jaxdist.sampling import get_uniform_indices
from jaxdist.synthesis.augmentation import FRAME, HISTORY, PREVIOUS
from jaxdist.training.loop import Metrics, Objective, make_batch_sampler
from jaxdist.training.losses import compute_mask_loss
from jaxdist.training.sampling.crops import Crop

_UPDATE_LOSS_WEIGHT = 0.3
_ABSORPTION_COST = 3.0
"""Of letting an object into the samples, which is permanent, relative to keeping background out."""


def make_crop_objective(sampler: Callable[[np.random.Generator], Crop]) -> Objective:
    return Objective(make_batch_sampler(sampler), _compute_metrics)


def _compute_metrics(model: DefaultModel, batch: Crop, key: PRNGKeyArray) -> Metrics:
    def compute_logits(crop: Crop) -> Float[Array, "rows columns outputs"]:
        blocks, count = split_blocks(crop.images), model.config.history
        means = compute_block_means(blocks)
        frames = blocks[np.array(get_uniform_indices(count, DETAIL_SAMPLE_COUNT))]
        stats, previous = compute_background_stats(means[:count], frames), means[PREVIOUS]
        temporal = background_frames = None
        if model.config.recent_history:
            background_frames, offset, *maps = crop.maps[:, ::2, ::2]
            brightness = compute_brightness(previous) + offset
            temporal = TemporalStats(means[HISTORY][count:], jnp.float32(0), brightness, *maps)
        thresholds = model.config.thresholds
        return model.network(
            extract_features(
                stats, previous, blocks[FRAME], thresholds, temporal, background_frames
            )
        )

    return compute_output_loss(jax.vmap(compute_logits)(batch), jnp.asarray(batch.label))


def compute_output_loss(
    logits: Float[Array, "batch rows columns outputs"], labels: UInt8[Array, "batch size size"]
) -> Metrics:
    """The mask loss, plus cross-entropy for any update mask: foreground with a 1-block margin."""
    size = labels.shape[1]
    metrics = compute_mask_loss(
        jax.vmap(unpack_blocks)(logits[..., :4])[:, :size, :size, 0], labels
    )
    if logits.shape[-1] == 4:
        return metrics
    blocks = split_blocks(labels[:, None])[:, :, 0]
    expected = jax.vmap(dilate_mask)((blocks == FOREGROUND).any(axis=1))
    likelihood = jax.nn.sigmoid(jnp.where(expected, logits[..., 4], -logits[..., 4]))
    weights = is_scored(blocks[:, 0]) * jnp.where(expected, _ABSORPTION_COST, 1)
    loss = -(jnp.log(likelihood + 1e-12) * weights).mean()
    return metrics | {"loss": metrics["loss"] + _UPDATE_LOSS_WEIGHT * loss, "update_loss": loss}
