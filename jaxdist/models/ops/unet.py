"""The learned refinement."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from jaxdist.distributions.layers import has_default_arithmetic

FeatureMap = Float[Array, "_height _width _channels"]

_CONV_CALL = nnx.Conv.__call__
_BLOCK_CONVOLUTION: dict[str, Any] = {
    "kernel_size": (2, 2),
    "strides": 2,
    "padding": "VALID",
    "input_dilation": 1,
    "kernel_dilation": 1,
    "feature_group_count": 1,
    "use_bias": True,
}


class UNet(nnx.Module):
    """Corrects the features at each position from those around it.

    Edges stay sharp because nothing is pooled: each 2x2 block is packed into channels on the way
    down, and unpacked on the way up.

    Args:
        widths: the input's channels, then those of each level, at half the size of the last.
        depths: how many 3x3 convolutions run at each size. An odd one runs on the way up.
    """

    def __init__(self, widths: Sequence[int], depths: Sequence[int], *, rngs: nnx.Rngs) -> None:
        self.levels = nnx.List(
            _Level(outer, inner, depth, rngs)
            for (outer, inner), depth in zip(pairwise(widths), depths[1:], strict=True)
        )
        self.encode, self.decode = _make_convolutions(widths[0], depths[0], rngs)

    def __call__(
        self, features: Float[Array, "height width channels"]
    ) -> Float[Array, "height width channels"]:
        height, width = features.shape[:2]
        stride = 2 ** len(self.levels)
        padded = jnp.pad(features, [(0, -height % stride), (0, -width % stride), (0, 0)])
        inputs = [_apply_residual(self.encode, padded)]
        for level in self.levels:
            inputs.append(level.downsample(inputs[-1]))
        x = inputs.pop()
        for level in reversed(self.levels):
            x = inputs.pop() + level.upsample(x)
        return _apply_residual(self.decode, jax.nn.relu(x))[:height, :width]


class _Level(nnx.Module):
    def __init__(self, outer: int, inner: int, depth: int, rngs: nnx.Rngs) -> None:
        self.down = nnx.Conv(outer, inner, **_BLOCK_CONVOLUTION, rngs=rngs)
        self.encode, self.decode = _make_convolutions(inner, depth, rngs)
        self.up = nnx.Linear(inner, 4 * outer, rngs=rngs)

    def downsample(self, x: FeatureMap) -> FeatureMap:
        if not _is_block_convolution(self.down):
            return _apply_residual(self.encode, jax.nn.relu(self.down(x)))
        # `self.down(x)` as a matrix product, which a CPU runs faster with so few channels.
        rows, columns = len(x) // 2, x.shape[1] // 2
        blocks = x.reshape(rows, 2, columns, -1).swapaxes(1, 2).reshape(rows * columns, -1)
        weights: Any = self.down
        x = blocks @ weights.kernel[...].reshape(blocks.shape[1], -1) + weights.bias[...]
        return _apply_residual(self.encode, jax.nn.relu(x).reshape(rows, columns, -1))

    def upsample(self, x: FeatureMap) -> FeatureMap:
        return unpack_blocks(self.up(_apply_residual(self.decode, x)))


def _is_block_convolution(layer: Any) -> bool:
    """Whether `layer` is a plain convolution of disjoint 2x2 blocks, as `_Level` builds it."""
    return (
        type(layer).__call__ is _CONV_CALL
        and has_default_arithmetic(layer)
        and all(getattr(layer, name) == value for name, value in _BLOCK_CONVOLUTION.items())
        and layer.mask is None
    )


def _make_convolutions(width: int, depth: int, rngs: nnx.Rngs) -> tuple[nnx.List, nnx.List]:
    layers = [nnx.Conv(width, width, (3, 3), rngs=rngs) for _ in range(depth)]
    return nnx.List(layers[: depth // 2]), nnx.List(layers[depth // 2 :])


def _apply_residual(layers: nnx.List, x: FeatureMap) -> FeatureMap:
    for layer in layers:
        x = x + jax.nn.relu(layer(x))
    return x


def unpack_blocks(x: FeatureMap) -> FeatureMap:
    height, width = x.shape[:2]
    return x.reshape(height, width, 2, 2, -1).swapaxes(1, 2).reshape(2 * height, 2 * width, -1)
