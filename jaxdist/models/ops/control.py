"""Control flow that suits large states."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

State = TypeVar("State")


def prevent_fusion(arrays: State) -> State:
    """Keep XLA from fusing the work behind `arrays` into each of their users, and repeating it.

    On a CPU this needs the compiler options in `inference/runner.py`.
    """
    return jax.lax.optimization_barrier(arrays)


def run_if(condition: Bool[Array, ""], update: Callable[[State], State], state: State) -> State:
    """Like `lax.cond`, but as a loop of 0 or 1 iterations, so that XLA does not copy `state`."""
    return jax.lax.while_loop(
        lambda carry: carry[0],
        lambda carry: (jnp.bool(False), update(carry[1])),
        (condition, state),
    )[1]
