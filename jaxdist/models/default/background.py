"""The empty background from a clip's samples, with no training."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from jaxdist.config.models import BACKGROUND_SAMPLE_COUNT
from jaxdist.distributions.histograms import compute_masked_median
from jaxdist.models.default.selection import select_background_samples
from jaxdist.models.ops.scaling import downscale_frame
from jaxdist.models.video import FramesLike, Image, Images, subsample_frames

_MAX_CELL_COUNT = 128 * 96


def estimate_background(frames: FramesLike) -> Image:
    """The scene with nothing in front of it, even where something hides it most of the time.

    Each pixel is the median of the samples that show no object around it.

    Args:
        frames: uint8 `(time, height, width, 3)`, in order of time. Of more than 200, that many
            are used.

    >>> frames = np.full((9, 16, 16, 3), 200, np.uint8)
    >>> frames[:6, :8] = np.uint8([0, 90, 10, 80, 20, 70])[:, None, None, None]
    >>> np.unique(estimate_background(frames)).tolist()
    [200]
    """
    return _compute_background(subsample_frames(frames, BACKGROUND_SAMPLE_COUNT))


def compute_median_background(frames: FramesLike) -> Image:
    """The baseline: each pixel's median over the same samples as `estimate_background` takes."""
    samples = subsample_frames(frames, BACKGROUND_SAMPLE_COUNT)
    return compute_cellwise_median(samples, jnp.ones((len(samples), 1, 1), bool))


@jax.jit
def _compute_background(samples: Images) -> Image:
    _, height, width, _ = samples.shape
    pixels = min(math.ceil(height / 4) * math.ceil(width / 4), _MAX_CELL_COUNT)
    cells = jax.lax.map(lambda frame: jnp.moveaxis(downscale_frame(frame, pixels), -1, 0), samples)
    return compute_cellwise_median(samples, select_background_samples(cells))


@jax.jit
def compute_cellwise_median(samples: Images, selected: Bool[Array, "time rows columns"]) -> Image:
    """Each pixel's median over the samples selected for its grid cell."""
    length, height, width, _ = samples.shape
    rows, columns = selected.shape[1:]
    selected = selected[:, :, np.arange(3 * width) // 3 * columns // width]

    def compute_row(row: Array) -> Array:
        values = samples[:, row].reshape(length, -1)
        return compute_masked_median(values, selected[:, row * rows // height])

    # A row of every sample stays in the cache through all the passes of the median.
    return jax.lax.map(compute_row, jnp.arange(height)).reshape(height, width, 3)
