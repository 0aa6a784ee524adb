"""Train an image model, then select its threshold on the same images."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxdist.analysis.fundus import compute_working_scale, find_field_of_view
from jaxdist.config.training import TrainingConfig
from jaxdist.datasets.images import LabelledImage
from jaxdist.evaluation.images import count_probability_levels, find_best_threshold
from jaxdist.inference.tiling import predict_tiled
from jaxdist.io.images import Frame, Mask
from jaxdist.io.labels import BACKGROUND, OUTSIDE_ROI
from jaxdist.models.images.base import StillModel
from jaxdist.progress import report_progress
from jaxdist.sampling import get_uniform_indices
from jaxdist.training.loop import CheckpointStore, Metrics, Objective, fit, make_batch_sampler
from jaxdist.training.losses import compute_mask_loss
from jaxdist.training.sampling.patches import Patch, PatchSampler, resize_labelled_image

_MAX_THRESHOLD_IMAGE_COUNT = 60


def fit_image_model(
    model: StillModel,
    images: Sequence[LabelledImage],
    config: TrainingConfig,
    run: CheckpointStore | None = None,
) -> StillModel:
    examples = [_read_example(x, model) for x in report_progress(images, "Reading", len(images))]
    step = config.patches.step

    def compute_metrics(model: StillModel, batch: Patch, key: PRNGKeyArray) -> Metrics:
        # Each step has a new key, so RPoSP never shows the same permutations twice.
        logits = jax.vmap(lambda image: model.logits(key, image, step))(batch.image)
        labels = jnp.asarray(batch.label)[:, ::step, ::step]
        if model.config.task == "vessels":  # No vessel lies outside the field of view.
            labels = jnp.where(labels == OUTSIDE_ROI, BACKGROUND, labels)
        return compute_mask_loss(logits, labels)

    sampler = PatchSampler(np.random.default_rng(config.seed), examples, config.patches)
    model = fit(model, Objective(make_batch_sampler(sampler), compute_metrics), config, run)
    if config.patches.drawn_share:  # A threshold fitted to imprecise labels would bias the widths.
        return model
    selected = [examples[i] for i in get_uniform_indices(len(examples), _MAX_THRESHOLD_IMAGE_COUNT)]
    counts = sum(
        count_probability_levels(predict_tiled(model, image), label)
        for image, label in report_progress(selected, "Choosing the threshold", len(selected))
    )
    threshold = np.clip(find_best_threshold(np.asarray(counts)), 0.1, 0.9)
    model.add_logit_bias(float(np.log((1 - threshold) / threshold)))
    return model


def _read_example(labelled_image: LabelledImage, model: StillModel) -> tuple[Frame, Mask]:
    image, label = labelled_image.read()
    if model.config.task != "vessels":
        return image, label
    scale = compute_working_scale(find_field_of_view(image), image.shape)
    shape = tuple(round(side * scale) for side in label.shape)
    return (image, label) if scale == 1 else resize_labelled_image(image, label, shape)
