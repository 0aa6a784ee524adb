"""The arithmetic distribution neural network (thesis, chapter 5)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from jaxdist.config.models import AdnnConfig
from jaxdist.distributions.layers import ArithmeticLayers, can_fold, fold_affine, mark_foldable
from jaxdist.models.ops.control import run_if
from jaxdist.models.ops.planes import to_uint8
from jaxdist.models.pixelwise.base import History, PixelModel, PixelState
from jaxdist.models.pixelwise.histograms import (
    GRID,
    LEVEL_COUNT,
    blur_and_quantize,
    compute_difference_masses,
    increment_counts,
)
from jaxdist.models.video import Image, Images

# A live stream's counts are halved this often, so that they fit in 16 bits and old frames decay.
_HALF_LIFE_FRAMES = 2048

Histograms = Float[Array, "pixels 3 bins"]


class Adnn(PixelModel):
    config: AdnnConfig

    def __init__(self, config: AdnnConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        self.arithmetic = ArithmeticLayers(GRID, 3, config.arithmetic, rngs=rngs)
        self.mix = nnx.Linear(3 * self.arithmetic.outputs, 1, rngs=rngs)
        self.hidden = nnx.Linear(len(GRID), config.hidden, rngs=rngs)
        self.output = nnx.Linear(config.hidden, 2, rngs=rngs)

    @mark_foldable
    def __call__(self, histograms: Histograms) -> Float[Array, "pixels 2"]:
        """The network, layer by layer. `make_classifier` gives the same function, folded."""
        return self._classify(self._mix_channels(histograms))

    def preprocess(self, frame: Image) -> Image:
        return blur_and_quantize(frame)

    def make_classifier(self, *, training: bool) -> Callable[..., Float[Array, "pixels 2"]]:
        if not can_fold(self.__call__, self._mix_channels, self.arithmetic, self.mix):
            return lambda key, counts, levels: self(compute_difference_masses(counts, levels))
        # Folding stops at the mix: going through its 201 outputs is cheaper than one 603x512 layer.
        matrix, bias = fold_affine(
            lambda x: self._mix_channels(x.reshape(len(x), 3, -1)), 3 * len(GRID)
        )

        def classify(key: PRNGKeyArray, counts: Array, levels: Array) -> Float[Array, "pixels 2"]:
            histograms = compute_difference_masses(counts, levels)
            return self._classify(histograms.reshape(len(levels), -1) @ matrix + bias)

        return classify

    @mark_foldable
    def _mix_channels(self, histograms: Histograms) -> Float[Array, "pixels bins"]:
        rows = self.arithmetic(histograms).reshape(len(histograms), -1, len(GRID))
        return self.mix(rows.swapaxes(1, 2))[..., 0]

    def _classify(self, mixed: Float[Array, "pixels bins"]) -> Float[Array, "pixels 2"]:
        return self.output(jax.nn.relu(self.hidden(mixed)))

    def _get_background(self, state: PixelState) -> Image:
        totals = jnp.cumsum(state.history, axis=-1, dtype=jnp.int32)
        return to_uint8(jnp.sum(2 * totals < totals[..., -1:], axis=-1) * (255 / (LEVEL_COUNT - 1)))

    def _init_history(self, frames: Images) -> History:
        empty = jnp.zeros((*frames.shape[1:], LEVEL_COUNT), jnp.uint16)
        return jax.lax.scan(
            lambda counts, x: (increment_counts(counts, self.preprocess(x)), None), empty, frames
        )[0]

    def _update_history(
        self, key: PRNGKeyArray, history: History, values: Image, frame_count: Array
    ) -> History:
        history = run_if(frame_count % _HALF_LIFE_FRAMES == 0, lambda counts: counts >> 1, history)
        return increment_counts(history, values)
