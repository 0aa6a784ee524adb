"""Random permutations of spatial pixels (thesis, section 4.1)."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jaxdist.config.models import RpospConfig, validate_windows
from jaxdist.errors import JaxdistError

_BANK_SIZE = 32


def rposp(
    key: PRNGKeyArray,
    image: ArrayLike,
    *,
    windows: Sequence[int] = RpospConfig.windows,
    side: int = RpospConfig.side,
    positions: ArrayLike | None = None,
) -> Float[Array, "... side side features"]:
    """Each pixel's differences from its neighbours, shuffled into a square for each window.

    From each window, `side**2` neighbours are drawn without replacement. Each pixel has its own
    draw, which its channels share. The image is mirrored at its borders.

    Args:
        image: `(height, width, channels)`, or `(height, width)`.
        windows: the odd sides of the squares around the pixel, none less than `side`.
        positions: `(*pixels, 2)` rows and columns. By default every pixel, which at the default
            sizes takes 13.5 kB each.

    Returns:
        `neighbour - pixel` as `(*pixels, side, side, windows * channels)` floats, unscaled.

    >>> image = jnp.arange(9).reshape(3, 3)
    >>> sorted(rposp(jax.random.key(0), image, windows=[3], side=3)[1, 1].ravel().tolist())
    [-4.0, -3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.0, 4.0]
    """
    image = jnp.asarray(image)
    if image.ndim not in (2, 3):
        raise JaxdistError(f"expected an image (height, width, channels), not {image.shape}")
    validate_windows(windows, side)
    image, margin = jnp.atleast_3d(image).astype(jnp.float32), max(windows) // 2
    if positions is None:
        positions = jnp.stack(jnp.indices(image.shape[:2]), axis=-1)
    coordinates = jnp.asarray(positions)
    padded = jnp.pad(image, [(margin, margin), (margin, margin), (0, 0)], "symmetric")
    stride, flat = padded.shape[1], padded.reshape(-1, image.shape[2])
    centres = ((coordinates[..., 0] + margin) * stride + coordinates[..., 1] + margin).ravel()

    def sample_window(key: PRNGKeyArray, window: int) -> Array:
        steps = np.arange(window, dtype=np.int32) - window // 2
        offsets = np.add.outer(steps * stride, steps).ravel()
        bank_key, pixels_key = jax.random.split(key)
        # A sort for each pixel is too slow. Each takes a run from one of a few permutations.
        bank = jax.random.permutation(bank_key, jnp.tile(offsets, (_BANK_SIZE, 1)), 1, True)
        bank = jnp.tile(bank, 2)
        draws = jax.random.randint(pixels_key, centres.shape, 0, _BANK_SIZE * len(offsets))

        def gather_differences(centre: Array, draw: Array) -> Array:
            run = jax.lax.dynamic_slice(bank, divmod(draw, len(offsets)), (1, side**2))[0]
            return flat.take(centre + run, axis=0, mode="clip") - flat[centre]

        return jax.vmap(gather_differences)(centres, draws)

    squares = list(map(sample_window, jax.random.split(key, len(windows)), windows))
    return jnp.concatenate(squares, axis=-1).reshape(*coordinates.shape[:-1], side, side, -1)
