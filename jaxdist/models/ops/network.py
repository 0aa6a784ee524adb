"""The network that the default models share, for video and for photographs."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from jaxdist.config.models import DefaultConfig, HistogramImageConfig
from jaxdist.distributions.histograms import convert_to_masses
from jaxdist.distributions.layers import ArithmeticLayers, can_fold, fold_affine, mark_foldable
from jaxdist.models.ops.unet import UNet


class HistogramNetwork(nnx.Module):
    """Arithmetic layers, a classifier and a learned refinement, over 2x2 blocks of pixels.

    Its input is `histogram_count` cumulative histograms on `grid`, then `extra_count` features.
    """

    def __init__(
        self,
        grid: Float[np.ndarray, " bins"],
        histogram_count: int,
        extra_count: int,
        config: DefaultConfig | HistogramImageConfig,
        *,
        output_count: int = 4,
        rngs: nnx.Rngs,
    ) -> None:
        self.histogram_count, self.extra_count = histogram_count, extra_count
        self.arithmetic = ArithmeticLayers(grid, histogram_count, config.arithmetic, rngs=rngs)
        inputs = histogram_count * self.arithmetic.outputs * len(grid) + extra_count
        self.hidden = nnx.Linear(inputs, config.widths[0], rngs=rngs)
        self.classifier = nnx.Linear(config.widths[0], output_count, rngs=rngs)
        self.refinement = UNet(config.widths, config.depths, rngs=rngs)

    def __call__(
        self, features: Float[Array, "features rows columns"], *, folded: bool = True
    ) -> Float[Array, "rows columns outputs"]:
        """A logit for each pixel of each block, then any further outputs.

        Folded, the arithmetic layers merge into the dense layer and cost nothing per pixel.
        Layers that are not known to be affine are never folded.
        """
        inputs, rows, columns = features.shape
        parts = self._apply_first_layer, convert_to_masses, self.arithmetic, self.hidden
        if folded and can_fold(*parts):
            matrix, bias = fold_affine(self._apply_first_layer, inputs)
            hidden = jnp.moveaxis(jnp.tensordot(matrix.T, features, axes=1), 0, -1) + bias
        else:
            hidden = self._apply_first_layer(features.reshape(inputs, -1).T)
            hidden = hidden.reshape(rows, columns, -1)
        return self.classifier(self.refinement(jax.nn.relu(hidden)))

    @mark_foldable
    def _apply_first_layer(
        self, features: Float[Array, "blocks features"]
    ) -> Float[Array, "blocks hidden"]:
        cumulative, extra = features[:, : -self.extra_count], features[:, -self.extra_count :]
        masses = convert_to_masses(cumulative.reshape(len(features), self.histogram_count, -1), -1)
        transformed = self.arithmetic(masses).reshape(len(features), -1)
        return self.hidden(jnp.concatenate([transformed, extra], axis=-1))
