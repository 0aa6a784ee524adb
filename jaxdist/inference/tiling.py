"""Run a model over an image of any size, in tiles of a few fixed sizes."""

from collections.abc import Iterator
from itertools import product

import jax
import numpy as np

from jaxdist.inference.compilation import bind_model
from jaxdist.io.images import Frame, Mask
from jaxdist.models.images.base import StillModel
from jaxdist.models.ops.planes import to_uint8

_TILE_SIZES = (256, 640, 1280)
_ALIGNMENT = 64
"""Tiles start at multiples of this, so that the network's pooling grid is the same in each."""


def predict_tiled(model: StillModel, image: Frame, scale: float = 1.0) -> Mask:
    """Each pixel's probability from 0 to 255. Tiles overlap by the receptive radius."""
    predict = bind_model(_predict_tile, model)
    halo = -(-model.receptive_radius // _ALIGNMENT) * _ALIGNMENT
    side = next(
        (side for side in _TILE_SIZES if side >= max(image.shape)), max(_TILE_SIZES[-1], 4 * halo)
    )
    result = np.empty(image.shape[:2], np.uint8)
    for (top, rows), (left, columns) in product(
        *(_get_spans(n, side, halo) for n in image.shape[:2])
    ):
        tile = image[top : top + side, left : left + side]
        padding = [(0, side - length) for length in tile.shape[:2]]
        probability = predict(np.pad(tile, [*padding, (0, 0)], "symmetric"), scale)
        window = result[top : top + side, left : left + side]
        window[rows, columns] = np.asarray(probability)[rows, columns]
    return result


def _get_spans(length: int, side: int, halo: int) -> Iterator[tuple[int, slice]]:
    """Where each tile starts, and the part of it to keep."""
    for start in range(0, max(length - 2 * halo, 1), max(side - 2 * halo, 1)):
        is_last = start + side >= length
        yield start, slice(halo if start else 0, length - start if is_last else side - halo)
        if is_last:
            return


def _predict_tile(model: StillModel, tile: jax.Array, scale: float) -> jax.Array:
    return to_uint8(255 * model.probability(jax.random.key(0), tile, scale))
