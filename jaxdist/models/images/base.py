"""Models that segment vessels or cracks in an image."""

from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from jaxdist.config.models import FUNDUS_DIAMETER_PIXELS, HistogramImageConfig
from jaxdist.models.code_tracking import jit_model_method
from jaxdist.models.images import features as spatial
from jaxdist.models.ops.network import HistogramNetwork
from jaxdist.models.ops.planes import Image, get_neighbours, pad_edges, to_uint8
from jaxdist.models.ops.unet import unpack_blocks
from jaxdist.models.video import FramesLike, validate_frames


class StillModel(nnx.Module):
    """A pytree of weights. Calling it is pure: jit and vmap it."""

    config: Any

    def __call__(self, key: PRNGKeyArray, image: FramesLike) -> Float[Array, "height width"]:
        """Each pixel's probability, for a uint8 RGB image of shape `(height, width, 3)`.

        A vessel model downscales a large image, assuming its field of view spans the shorter side.
        """
        pixels = validate_frames(image)
        shape, scale = pixels.shape[:2], FUNDUS_DIAMETER_PIXELS / (0.96 * min(pixels.shape[:2]))
        if self.config.task != "vessels" or scale > 0.85:
            return self.probability(key, pixels)
        small = jax.image.resize(pixels, (*(round(side * scale) for side in shape), 3), "cubic")
        small = to_uint8(small)
        return jax.image.resize(self.probability(key, small, scale), shape, "linear")

    @jit_model_method
    def probability(
        self, key: PRNGKeyArray, image: Image, scale: Any = 1.0
    ) -> Float[Array, "height width"]:
        """For an image that is `scale` times the size of the photograph."""
        probability = jax.nn.sigmoid(self.logits(key, image))
        margin = jnp.clip(1 / scale - 1, 0, self.config.margin)
        return _erode_lines(probability, margin) if self.config.margin else probability

    def logits(self, key: PRNGKeyArray, image: Image, step: int = 1) -> Float[Array, "_ _"]:
        """For every `step`th pixel, down and across."""
        raise NotImplementedError

    def add_logit_bias(self, logit: float) -> None:
        """Add to every logit, in place. This moves a chosen threshold to 0.5."""
        raise NotImplementedError

    @property
    def receptive_radius(self) -> int:
        """No pixel further away than this affects a result."""
        raise NotImplementedError


def _erode_lines(probability: Float[Array, "height width"], margin: Array) -> Array:
    """Erode each side of a line by `margin` pixels, except where erosion would remove it."""

    def get_cross(plane: Array) -> list[Array]:
        neighbours = get_neighbours(pad_edges(plane, 1), 1)
        return [values for step, values in neighbours.items() if 0 in step]

    eroded = reduce(jnp.minimum, get_cross(probability))
    return probability - margin * (reduce(jnp.maximum, get_cross(eroded)) - eroded)


class HistogramImageModel(StillModel):
    """The default: histograms of spatial differences, then the network that video uses."""

    config: HistogramImageConfig

    def __init__(self, config: HistogramImageConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        self.network = HistogramNetwork(
            spatial.GRID, len(config.radii), spatial.EXTRA_FEATURE_COUNT, config, rngs=rngs
        )

    def logits(self, key: PRNGKeyArray, image: Image, step: int = 1) -> Float[Array, "_ _"]:
        features = spatial.extract_features(image, self.config.mix, self.config.radii)
        logits = unpack_blocks(self.network(features))
        return logits[: image.shape[0] : step, : image.shape[1] : step, 0]

    def add_logit_bias(self, logit: float) -> None:
        bias: Any = self.network.classifier.bias
        bias[...] += logit

    @property
    def receptive_radius(self) -> int:
        sizes = 2 ** np.arange(1, len(self.config.depths) + 1)
        return (
            spatial.RECEPTIVE_RADIUS_PIXELS
            + 2 * max(self.config.radii)
            + int(sizes @ self.config.depths + sizes[-1])
        )
