"""Random permutations of temporal pixels (thesis, section 3.1)."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jaxdist.errors import JaxdistError

_BANK_SIZE = 64


def rpotp(
    key: PRNGKeyArray, history: ArrayLike, frame: ArrayLike, *, side: int = 25
) -> Float[Array, "... side side channels"]:
    """Each pixel's differences from its history, shuffled into a square.

    All pixels use the same `side**2` frames, drawn without replacement; a shorter history is
    cycled through. Each pixel has its own order, which its channels share.

    Args:
        history: `(time, *pixels, channels)`.
        frame: `(*pixels, channels)`.

    Returns:
        `history - frame` as `(*pixels, side, side, channels)` floats, unscaled.

    >>> history, frame = jnp.array([[10], [20], [30], [40]]), jnp.array([10])
    >>> sorted(rpotp(jax.random.key(0), history, frame, side=2).ravel().tolist())
    [0.0, 10.0, 20.0, 30.0]
    """
    history, frame = jnp.asarray(history), jnp.asarray(frame)
    if frame.ndim == 0 or history.shape[1:] != frame.shape or len(history) == 0:
        raise JaxdistError(f"a history of {frame.shape} frames cannot have shape {history.shape}")
    size, pixels, channels = side**2, math.prod(frame.shape[:-1]), frame.shape[-1]
    frames_key, bank_key, pixels_key = jax.random.split(key, 3)
    times = jnp.resize(jax.random.permutation(frames_key, len(history)), (size,))
    # A sort for each pixel is too slow. Two of a small bank of permutations, with a rotation
    # between them, give each pixel one of `_BANK_SIZE**2 * size` orders.
    bank = jax.random.permutation(bank_key, jnp.tile(jnp.arange(size), (2, _BANK_SIZE, 1)), 2, True)
    outer = jnp.tile(times[bank[1]], 2)
    limits = jnp.array([_BANK_SIZE, size, _BANK_SIZE])
    draws = jax.random.randint(pixels_key, (pixels, 3), 0, limits)

    def shuffle(samples: Array, draw: Array) -> Array:
        return samples[outer[draw[2], bank[0, draw[0]] + draw[1]]]

    shuffled = jax.vmap(shuffle, (1, 0))(history.reshape(len(history), pixels, channels), draws)
    differences = shuffled.astype(jnp.float32) - frame.reshape(pixels, 1, channels)
    return differences.reshape(*frame.shape[:-1], side, side, channels)
