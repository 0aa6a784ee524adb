"""Compile a function of a model for use in a Python loop."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax

from jaxdist.forking import require_unforked_process
from jaxdist.models.code_tracking import clear_stale_caches


def bind_model(function: Callable[..., Any], model: Any, jit: Any = jax.jit) -> Callable[..., Any]:
    """`function(model, ...)`, compiled by `jit`. Models of one structure share compiled code."""
    require_unforked_process()
    clear_stale_caches()
    # Traversing a Flax module costs more than a frame does, so the weights are passed as a list.
    weights, structure = jax.tree.flatten(model)
    return partial(_compile(function, structure, jit), weights)


@cache
def _compile(function: Callable[..., Any], structure: Any, jit: Any) -> Callable[..., Any]:
    def call(weights: list[jax.Array], *arguments: Any) -> Any:
        return function(structure.unflatten(weights), *arguments)

    call.__name__ = function.__name__
    return jit(call)
