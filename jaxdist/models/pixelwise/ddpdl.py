"""Dynamic deep pixel distribution learning (thesis, chapter 3)."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from jaxdist.config.models import DdpdlConfig
from jaxdist.models.ops.planes import to_uint8
from jaxdist.models.pixelwise.base import History, PixelModel, PixelState
from jaxdist.models.pixelwise.rpotp import rpotp
from jaxdist.models.video import Image, Images

Patches = Float[Array, "pixels _side _side _channels"]


class Ddpdl(PixelModel):
    """Table 3.1: no padding, every stride 1, and one ReLU."""

    config: DdpdlConfig
    unused_attributes = ("use_running_average",)
    """`Module.eval` sets it on each batch norm, but every call overrides it."""

    def __init__(self, config: DdpdlConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        init = nnx.initializers.normal(0.01)
        make_conv = partial(nnx.Conv, padding="VALID", use_bias=False, kernel_init=init, rngs=rngs)
        self.convolutions = nnx.List(
            make_conv(a, b, (config.kernel,) * 2) for a, b in pairwise([3, *config.widths])
        )
        self.norms = nnx.List(
            nnx.BatchNorm(width, momentum=0.95, rngs=rngs) for width in config.widths
        )
        self.output = nnx.Linear(config.widths[-1], 2, kernel_init=init, rngs=rngs)

    def compute_activations(self, patches: Patches, *, training: bool = False) -> list[Patches]:
        """The output of each block of convolution, batch norm and, except the last, max-pool."""
        outputs = [patches]
        for convolve, normalise in zip(self.convolutions, self.norms, strict=True):
            x = normalise(convolve(outputs[-1]), use_running_average=not training)
            outputs.append(x if x.shape[1] == 1 else _max_pool(x, self.config.pool))
        return outputs[1:]

    def make_classifier(self, *, training: bool) -> Callable[..., Float[Array, "pixels 2"]]:
        def classify(key: PRNGKeyArray, samples: Array, colours: Array) -> Float[Array, "pixels 2"]:
            patches = rpotp(key, samples.swapaxes(0, 1), colours, side=self.config.side)
            features = self.compute_activations(patches, training=training)[-1]
            return self.output(jax.nn.relu(features[:, 0, 0]))

        return classify

    def _get_background(self, state: PixelState) -> Image:
        return to_uint8(jnp.median(state.history, axis=2))

    def _init_history(self, frames: Images) -> History:
        return jnp.moveaxis(frames[jnp.arange(self.config.clip_samples) % len(frames)], 0, 2)

    def _update_history(
        self, key: PRNGKeyArray, history: History, values: Image, frame_count: Array
    ) -> History:
        # At this rate the samples stay evenly spread over the past.
        replaced = jax.random.uniform(key, (history.shape[2], 1)) < 1 / frame_count
        return jnp.where(replaced, values[:, :, None], history)


def _max_pool(x: Patches, size: int) -> Patches:
    """From shifted slices, whose gradient is far cheaper on a CPU than `reduce_window`'s."""
    side = x.shape[1] - size + 1
    rows = reduce(jnp.maximum, (x[:, k : k + side] for k in range(size)))
    return reduce(jnp.maximum, (rows[:, :, k : k + side] for k in range(size)))
