"""The thesis's networks for vessels (section 4.1) and cracks (section 4.2)."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxdist.config.models import RpospConfig
from jaxdist.models.images import features as spatial
from jaxdist.models.images.base import StillModel
from jaxdist.models.images.rposp import rposp
from jaxdist.models.ops.planes import Image, apply_softsign
from jaxdist.parallel import map_chunks

_CHUNK_PIXELS = 8192
_LINE_LENGTHS = (7, 15)  # In pixels.


class Rposp(StillModel):
    """A convolution as large as its input is a dense layer, so that is how each is written."""

    config: RpospConfig

    def __init__(self, config: RpospConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        branches = len(config.windows) if config.separate else 1
        channels = 3 if config.channels == "colour" else 1 + 2 * len(_LINE_LENGTHS)
        inputs = config.side**2 * len(config.windows) * channels // branches
        layers = (nnx.Linear(inputs, config.hidden, rngs=rngs) for _ in range(branches))
        self.branches = nnx.List(layers)
        self.classifier = nnx.Linear(branches * config.hidden, 2, rngs=rngs)

    def logits(self, key: PRNGKeyArray, image: Image, step: int = 1) -> Float[Array, "_ _"]:
        config, values = self.config, self._extract_channels(image)

        def classify(key: PRNGKeyArray, positions: Int[Array, "pixels 2"]) -> Array:
            features = rposp(
                key, values, windows=config.windows, side=config.side, positions=positions
            ).reshape(len(positions), config.side**2, -1)
            parts = jnp.split(features, len(self.branches), axis=-1)
            hidden = [
                branch(part.reshape(len(part), -1))
                for branch, part in zip(self.branches, parts, strict=True)
            ]
            scores = self.classifier(jax.nn.relu(jnp.concatenate(hidden, axis=-1)))
            return scores[:, 1] - scores[:, 0]

        grid = jnp.stack(jnp.indices(image.shape[:2]), axis=-1)[::step, ::step]
        positions = grid.reshape(-1, 2)
        if len(positions) <= _CHUNK_PIXELS:  # Gradients are far slower inside a loop.
            return classify(key, positions).reshape(grid.shape[:2])
        logits = map_chunks(lambda _, chunk: classify(key, chunk), [positions], _CHUNK_PIXELS)
        return logits.reshape(grid.shape[:2])

    def _extract_channels(self, image: Image) -> Float[Array, "height width channels"]:
        if self.config.channels == "colour":
            return image / 255
        grey, is_fundus = image @ jnp.float32(self.config.mix), self.config.task == "vessels"
        grey = spatial.normalize_brightness(grey, self.config.surroundings, surround=is_fundus)
        grey = apply_softsign(grey, 0.25)
        lines = [x for length in _LINE_LENGTHS for x in spatial.apply_line_filters(grey, length)]
        return 3 * jnp.stack([grey, *(3 * plane for plane in lines)], axis=-1)

    def add_logit_bias(self, logit: float) -> None:
        bias: Any = self.classifier.bias
        bias[...] += jnp.array([0, logit])

    @property
    def receptive_radius(self) -> int:
        return 3 * self.config.surroundings + max(_LINE_LENGTHS) + max(self.config.windows) // 2
