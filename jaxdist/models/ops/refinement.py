"""The thesis's two refinements. Each takes any image and any mask, and returns a better mask."""

from collections.abc import Callable
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxdist.errors import JaxdistError
from jaxdist.models.ops.planes import pad_edges

_XYZ_FROM_RGB = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_D65_WHITE = np.array([[0.95047], [1], [1.08883]])
_FEATURE_WEIGHTS = np.array([[0.4], [0.15], [0.15], [0.15], [0.15]], np.float32)
_EPSILON = 1e-6
_CHUNK_PIXELS = 512

Differences = Float[Array, "5 neighbours pixels"]
"""Each neighbour's L, a, b, row and column, minus the pixel's own."""
Labels = Float[Array, "neighbours pixels"]


@partial(jax.jit, static_argnames="radius")
def bayesian_refinement(
    image: ArrayLike, mask: ArrayLike, *, radius: int = 4, passes: int | Array = 3
) -> Bool[Array, "height width"]:
    """Neighbours vote, each weighted by its proximity in colour and position (thesis, Eq. 3.12).

    A neighbour's weight is `1 / sqrt((dc / mean dc)^2 + (ds / mean ds)^2)`, where `dc` is its
    distance in Lab and `ds` its distance in pixels.

    Args:
        image: uint8 `(height, width, 3)` in RGB, or `(height, width)`.
        mask: `(height, width)`; anything but zero is foreground.
    """
    distances = np.hypot(*_get_offsets(radius))[:, None].astype(np.float32)
    spatial_terms = (distances / distances.mean()) ** 2

    def classify(differences: Differences, labels: Labels) -> Bool[Array, " pixels"]:
        colour = jnp.sqrt(differences[0] ** 2 + differences[1] ** 2 + differences[2] ** 2)
        squared = (colour / (colour.mean(axis=0) + _EPSILON)) ** 2 + spatial_terms
        return jnp.sum((2 * labels - 1) / jnp.sqrt(squared), axis=0) > 0

    return _run_passes(classify, *_convert_inputs(image, mask), radius, passes)


@partial(jax.jit, static_argnames="radius")
def improved_bayesian_refinement(
    image: ArrayLike,
    mask: ArrayLike,
    *,
    radius: int = 2,
    passes: int | Array = 20,
    bias: float | Array = 0.8,
) -> Bool[Array, "height width"]:
    """Each class of neighbours scores the pixel by how well it fits them (thesis, Eq. 5.10).

    Over the features L, a, b, row and column, a class scores the weighted sum of
    `max(0, 1 - |x - mean| / (2 sigma))`, times its number of neighbours. `sigma` joins the two
    classes' mean absolute deviations. Foreground wins with `bias` times the background's score.
    The image and the mask are as in `bayesian_refinement`.
    """

    def classify(differences: Differences, labels: Labels) -> Bool[Array, " pixels"]:
        members = jnp.stack([1 - labels, labels])[:, None]
        counts = members.sum(axis=2)
        weights = members / jnp.maximum(counts, 1)[:, :, None]
        means = jnp.sum(weights * differences, axis=2)
        deviations = jnp.sum(weights * jnp.abs(differences - means[:, :, None]), axis=2)
        sigma = jnp.sqrt(deviations[0] ** 2 + deviations[1] ** 2)
        similarities = jnp.maximum(1 - jnp.abs(means) / (2 * sigma + _EPSILON), 0)
        background, foreground = jnp.sum(counts * similarities * _FEATURE_WEIGHTS, axis=1)
        return foreground > bias * background

    return _run_passes(classify, *_convert_inputs(image, mask), radius, passes)


def _run_passes(
    classify: Callable[[Differences, Labels], Bool[Array, " pixels"]],
    lab: Float[Array, "3 height width"],
    mask: Bool[Array, "height width"],
    radius: int,
    passes: int | Array,
) -> Bool[Array, "height width"]:
    """Relabel every pixel from its neighbours' previous labels, `passes` times.

    Unanimous neighbours determine a pixel's label, and unchanged ones cannot change it. So
    `classify` runs only on the other pixels, which gives the same masks many times faster.
    """
    height, width = mask.shape
    down, right = _get_offsets(radius)[..., None]
    size, colours = min(_CHUNK_PIXELS, mask.size), lab.reshape(3, -1)

    def run_pass(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        pass_count, mask, changed = carry
        votes = _count_neighbours(mask, radius)
        unanimous = (votes == 0) | (votes == len(down))
        is_pending = (~unanimous & (_count_neighbours(changed, radius) > 0)).ravel()
        [queue] = jnp.nonzero(is_pending, size=mask.size + size, fill_value=mask.size)

        def relabel(index: Array, result: Array) -> Array:
            pixels = jax.lax.dynamic_slice_in_dim(queue, index * size, size)
            row, column = pixels // width, pixels % width
            rows, columns = (row + down).clip(0, height - 1), (column + right).clip(0, width - 1)
            neighbours = rows * width + columns
            centres = [plane.take(pixels, mode="clip") for plane in colours] + [row, column]
            values = [plane.take(neighbours, mode="clip") for plane in colours] + [rows, columns]
            differences = jnp.stack(list(map(jnp.subtract, values, centres)), dtype=jnp.float32)
            labels = mask.ravel().take(neighbours, mode="clip").astype(jnp.float32)
            return result.at[pixels].set(classify(differences, labels), mode="drop")

        resolved = jnp.where(unanimous, votes > 0, mask).ravel()
        chunk_count = -(-is_pending.sum() // size)
        result = jax.lax.fori_loop(0, chunk_count, relabel, resolved).reshape(mask.shape)
        return pass_count + 1, result, result != mask

    start = jnp.int32(0), mask, jnp.ones_like(mask)
    return jax.lax.while_loop(lambda c: (c[0] < passes) & c[2].any(), run_pass, start)[1]


def _get_offsets(radius: int) -> Int[np.ndarray, "2 neighbours"]:
    offsets = np.indices((2 * radius + 1,) * 2, np.int32).reshape(2, -1) - radius
    return offsets[:, offsets.any(axis=0)]


def _count_neighbours(mask: Bool[Array, "height width"], radius: int) -> Int[Array, "height width"]:
    (height, width), padded = mask.shape, pad_edges(mask, radius).astype(jnp.int16)
    rows = reduce(jnp.add, (padded[k : k + height] for k in range(2 * radius + 1)))
    return reduce(jnp.add, (rows[:, k : k + width] for k in range(2 * radius + 1))) - mask


def _convert_inputs(
    image: ArrayLike, mask: ArrayLike
) -> tuple[Float[Array, "3 height width"], Bool[Array, "height width"]]:
    """The image in Lab, and the mask as booleans."""
    image, mask = jnp.asarray(image), jnp.asarray(mask)
    shapes_match = mask.ndim == 2 and image.shape in (mask.shape, (*mask.shape, 3))
    if image.dtype != jnp.uint8 or not shapes_match:
        raise JaxdistError(
            "expected a uint8 image and a mask of the same height and width, "
            f"not {image.dtype} {image.shape} and {mask.shape}"
        )
    levels = np.arange(256) / 255
    linear = np.where(levels > 0.04045, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92)
    image = jnp.broadcast_to(jnp.atleast_3d(image), (*mask.shape, 3))
    rgb, matrix = jnp.asarray(linear, jnp.float32)[image], np.float32(_XYZ_FROM_RGB / _D65_WHITE)
    xyz = jnp.einsum("xc,hwc->xhw", matrix, rgb, precision="highest")
    x, y, z = jnp.where(xyz > 0.008856, jnp.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return jnp.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)]), mask != 0


REFINEMENTS = {"bayesian": bayesian_refinement, "improved": improved_bayesian_refinement}
