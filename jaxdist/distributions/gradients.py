"""Check a layer's derivatives against finite differences."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxdist.errors import JaxdistError
from jaxdist.tables import format_table
from jaxdist.trees import flatten_with_names

Function = Callable[[Array], Array]


class Errors(NamedTuple):
    """Relative to the finite difference. `forward` is None for a layer with a `custom_vjp`."""

    forward: float | None
    reverse: float
    second_order: float


@dataclass(frozen=True)
class GradientReport:
    """The `errors` for each argument and parameter. It is true if all are within `tolerance`."""

    errors: dict[str, Errors]
    tolerance: float

    @property
    def failures(self) -> list[str]:
        return [
            f"{name} ({mode.replace('_', ' ')})"
            for name, errors in self.errors.items()
            for mode, error in errors._asdict().items()
            if error is not None and not error <= self.tolerance
        ]

    def __bool__(self) -> bool:
        return not self.failures

    def __repr__(self) -> str:
        rows = (
            [name, *("not defined" if error is None else f"{error:.1e}" for error in errors)]
            for name, errors in self.errors.items()
        )
        table = format_table(["relative error", "forward", "reverse", "second order"], rows)
        summary = "Passed: all" if self else f"FAILED: {', '.join(self.failures)} not"
        return f"{table}\n{summary} within {self.tolerance:.0e} of the finite differences"


def check_gradients(
    layer: Callable[..., Any], *arguments: Any, seed: int = 0, tolerance: float | None = None
) -> GradientReport:
    """Compare a layer's derivatives with central differences, in float64, along random directions.

    Forward mode, reverse mode and second order are checked for each floating-point array among
    the arguments, and for each parameter of a Flax module. An argument called `grid` is held fixed.

    Args:
        layer: a function or a Flax NNX module, which returns arrays.
        arguments: where to check it. Avoid its kinks, such as samples on a bin's centre.
        tolerance: by default, the cube root of the precision of the layer's output.

    Returns:
        A report that prints as a table, and is true if every check passed.

    >>> from jaxdist import sum_distribution
    >>> bool(check_gradients(sum_distribution, np.ones(3), np.ones(3), np.arange(3.0)))
    True
    """
    rng, errors = np.random.default_rng(seed), {}
    with jax.enable_x64():
        for name, (function, point) in _make_partial_functions(layer, arguments).items():
            precision = float(jnp.finfo(function(point).dtype).eps)
            errors[name] = _compute_errors(rng, function, point, precision)
    if not errors:
        raise JaxdistError(
            "nothing to check: the layer has no floating-point argument or parameter"
        )
    return GradientReport(errors, precision ** (1 / 3) if tolerance is None else tolerance)


def _make_partial_functions(
    layer: Callable[..., Any], arguments: tuple[Any, ...]
) -> dict[str, tuple[Function, Array]]:
    """For each input by name, the layer's flattened output as a function of that one alone."""
    bound = inspect.signature(layer).bind(*arguments)
    split: Any = nnx.split(layer, nnx.Param, ...) if isinstance(layer, nnx.Module) else [None] * 3
    graph, parameters, rest = split
    inputs = dict(bound.arguments), {"layer": parameters}
    named = flatten_with_names(inputs[0]) | flatten_with_names(inputs[1])
    leaves = [
        jnp.asarray(x, jnp.float64) if _is_float_array(x) else x for x in jax.tree.leaves(inputs)
    ]
    structure: Any = jax.tree.structure(inputs)

    def make_function(index: int) -> Function:
        def function(value: Array) -> Array:
            values, weights = structure.unflatten([*leaves[:index], value, *leaves[index + 1 :]])
            bound.arguments.update(values)
            call = nnx.merge(graph, weights["layer"], rest, copy=True) if graph else layer
            return jnp.concatenate([jnp.ravel(x) for x in jax.tree.leaves(call(*bound.args))])

        return function

    return {
        name: (make_function(index), leaves[index])
        for index, (name, leaf) in enumerate(named.items())
        if _is_float_array(leaf) and name != "grid"
    }


def _is_float_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray) and jnp.issubdtype(leaf.dtype, jnp.floating)


def _compute_errors(rng: np.random.Generator, f: Function, x: Array, precision: float) -> Errors:
    output = f(x)
    direction = jnp.asarray(rng.standard_normal(x.shape)) * (float(jnp.abs(x).mean()) or 1)
    weights = jnp.asarray(rng.standard_normal(output.shape)) / (jnp.abs(output).max() or 1)

    def weighted_sum(x: Array) -> Array:
        return jnp.vdot(weights, f(x))

    # Squaring gives even a linear layer a second derivative.
    gradient = jax.grad(lambda x: jnp.vdot(weights, f(x) ** 2))

    def compute_error(g: Function, derivative: Array) -> float:
        """The minimum over several steps: a long one may cross a kink, and a short one rounds."""
        errors, floor = [], precision**0.25 * jnp.linalg.norm(g(x).ravel()) + math.ulp(0) ** 0.5
        for step in precision ** np.array([1 / 4, 3 / 8, 1 / 2]):
            slope = (g(x + step * direction) - g(x - step * direction)) / (2 * step)
            size = jnp.maximum(jnp.linalg.norm(slope.ravel()), floor)
            errors.append(float(jnp.linalg.norm((derivative - slope).ravel()) / size))
        return min(errors)

    try:
        forward = compute_error(f, jax.jvp(f, [x], [direction])[1])
    except TypeError as exception:
        if "custom_vjp" not in str(exception):
            raise
        forward = None
    reverse = compute_error(weighted_sum, jnp.vdot(jax.grad(weighted_sum)(x), direction))
    second = compute_error(gradient, jax.grad(lambda x: jnp.vdot(gradient(x), direction))(x))
    return Errors(forward, reverse, second)
