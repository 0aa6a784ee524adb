"""Flax layers whose learnable kernels are histograms (thesis, section 5.2)."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from jaxdist.config.models import ArithmeticConfig
from jaxdist.distributions.arithmetic import Operation, push_forward
from jaxdist.distributions.grids import ArrayLike, validate_histograms
from jaxdist.distributions.histograms import convert_to_masses

Function = TypeVar("Function", bound=Callable[..., Any])

_FOLDABLE_FUNCTIONS: set[Any] = {nnx.Linear.__call__, convert_to_masses, push_forward}


def mark_foldable(function: Function) -> Function:
    """Declare a method safe to fold if its layers are. An override or a patch is not marked."""
    _FOLDABLE_FUNCTIONS.add(function)
    return function


class DistributionLayer(nnx.Module):
    """The masses of `operation(X, K)`, for a learnable K. Layers on one grid stack.

    Args:
        operation: as in `push_forward`.
        grid: the increasing bin centres.
        shape: the kernels are `(*shape, bins)`, and broadcast against the input.
        constrained: keep each kernel a distribution, as the softmax of its parameter. Otherwise
            it starts as one and is free after that, as in the thesis.

    >>> layer = DistributionLayer(jnp.maximum, [0, 1, 2], (4,), constrained=True, rngs=nnx.Rngs(0))
    >>> layer(jnp.ones((10, 1, 3)) / 3).shape, layer.masses.shape
    ((10, 4, 3), (4, 3))
    """

    def __init__(
        self,
        operation: Operation,
        grid: ArrayLike,
        shape: tuple[int, ...] = (),
        *,
        constrained: bool = False,
        rngs: nnx.Rngs,
    ) -> None:
        self.operation, self.constrained = nnx.static(operation), constrained
        self.grid = tuple(validate_histograms(grid)[0].tolist())
        taps = jnp.abs(jax.random.normal(rngs.params(), (*shape, len(self.grid))))
        masses = taps / taps.sum(axis=-1, keepdims=True)
        self.kernel = nnx.Param(jnp.log(masses + 1e-12) if constrained else masses)

    @property
    def masses(self) -> Float[Array, "... bins"]:
        """The kernels' histograms."""
        return jax.nn.softmax(self.kernel[...]) if self.constrained else self.kernel[...]

    @mark_foldable
    def __call__(self, x: ArrayLike) -> Float[Array, "... bins"]:
        return jnp.asarray(push_forward(self.operation, x, self.masses, self.grid))


class SumLayer(DistributionLayer):
    """The thesis's sum layer: a `DistributionLayer` for X + K."""

    def __init__(self, grid: ArrayLike, shape: tuple[int, ...] = (), **options: Any) -> None:
        super().__init__(jnp.add, grid, shape, **options)


class ProductLayer(DistributionLayer):
    """The thesis's product layer: a `DistributionLayer` for X * K."""

    def __init__(self, grid: ArrayLike, shape: tuple[int, ...] = (), **options: Any) -> None:
        super().__init__(jnp.multiply, grid, shape, **options)


class ArithmeticLayers(nnx.Module):
    """The product and sum layers side by side, added. Each channel has its own kernels."""

    def __init__(
        self,
        grid: ArrayLike,
        channels: int,
        config: ArithmeticConfig,
        *,
        rngs: nnx.Rngs,
    ) -> None:
        shape = (channels, config.kernels)
        self.product = ProductLayer(grid, shape, rngs=rngs) if config.product else None
        self.sum = SumLayer(grid, shape, rngs=rngs) if config.sum else None
        self.outputs = config.kernels if config.product or config.sum else 1

    @mark_foldable
    def __call__(
        self, x: Float[Array, "*batch channels bins"]
    ) -> Float[Array, "*batch channels outputs bins"]:
        x = x[..., None, :]
        results = [layer(x) for layer in (self.product, self.sum) if layer is not None]
        return sum(results[1:], results[0]) if results else x


def can_fold(*parts: Any) -> bool:
    """Whether each layer or function is known to be affine, and to treat each example alone."""
    return all(map(_is_foldable, parts))


def _is_foldable(part: Any) -> bool:
    if not isinstance(part, nnx.Module):
        return part is None or getattr(part, "__func__", part) in _FOLDABLE_FUNCTIONS
    if type(part).__call__ not in _FOLDABLE_FUNCTIONS:
        return False
    if isinstance(part, ArithmeticLayers):
        return can_fold(part.product, part.sum)
    if isinstance(part, DistributionLayer):
        return can_fold(push_forward)  # Linear in `x`, whatever the operation.
    return not isinstance(part, nnx.Linear) or has_default_arithmetic(part)


def has_default_arithmetic(layer: Any) -> bool:
    """Whether a `Linear` or `Conv` has no custom dtype, dtype promotion or product function."""
    defaults = type(layer).__init__.__kwdefaults__ or {}
    names = vars(layer).keys() & {"dtype", "promote_dtype", "dot_general", "conv_general_dilated"}
    return all(name in defaults and getattr(layer, name) is defaults[name] for name in names)


def fold_affine(
    affine: Callable[[Float[Array, "batch inputs"]], Float[Array, "batch outputs"]], inputs: int
) -> tuple[Float[Array, "inputs outputs"], Float[Array, " outputs"]]:
    """The matrix and bias of the one dense layer that equals a chain of affine layers.

    Gradients pass through, so the layers can be trained in this form too.
    """
    responses = affine(jnp.eye(inputs + 1, inputs))  # The last row is zero.
    return responses[:-1] - responses[-1], responses[-1]
