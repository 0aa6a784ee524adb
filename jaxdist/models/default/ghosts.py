"""Remove from a background estimate an object that is stationary for most of a clip.

Where a sample differs from the estimate, the object is in the image that has an edge along the
boundary of the differing region. If that is the estimate, the region is a ghost.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, UInt8

from jaxdist.distributions.histograms import compute_colour_distance
from jaxdist.models.ops.planes import get_neighbours, pad_edges
from jaxdist.sampling import get_uniform_indices

Cells = UInt8[Array, "3 rows columns"]
Mask = Bool[Array, "rows columns"]

_MAX_TESTED_SAMPLES = 32
_MIN_EDGE_RATIO = 1.8
_OFFSETS = (0, 1), (1, 0), (0, -1), (-1, 0)


def find_revealing_samples(
    samples: UInt8[Array, "samples 3 rows columns"], estimate: Cells, tolerance: int
) -> Bool[Array, "samples rows columns"]:
    """Where each sample shows the background behind an object of `estimate`.

    Two successive tested samples must agree to `tolerance` grey levels, which a passing object
    that hides a feature of the background does not.
    """
    indices = np.array(get_uniform_indices(len(samples), _MAX_TESTED_SAMPLES))
    tested = samples[indices]
    ghosts = jax.lax.map(lambda sample: _find_ghosts(sample, estimate, tolerance), tested)
    is_static = compute_colour_distance(tested[1:], tested[:-1]) <= tolerance // 2
    revealing = jnp.zeros((len(samples), *samples.shape[2:]), bool)
    return revealing.at[indices[1:]].set(ghosts[1:] & ghosts[:-1] & is_static)


def _find_ghosts(sample: Cells, estimate: Cells, tolerance: int) -> Mask:
    differs = compute_colour_distance(sample, estimate) > tolerance
    labels, is_inside = _label_components(differs), get_neighbours(pad_edges(differs, 1), 1)

    def sum_boundary_edges(image: Cells) -> Array:
        neighbours = get_neighbours(pad_edges(image, 1), 1)
        edges = sum(
            jnp.float32(compute_colour_distance(image, neighbours[offset])) * ~is_inside[offset]
            for offset in _OFFSETS
        )
        return jnp.zeros(labels.size + 1).at[labels].add(edges)

    is_ghost = sum_boundary_edges(estimate) > _MIN_EDGE_RATIO * sum_boundary_edges(sample)
    return differs & is_ghost[labels]


def _label_components(mask: Mask) -> Int[Array, "rows columns"]:
    """A positive number for each 8-connected component, and 0 outside the mask."""

    def propagate(pair: tuple[Array, Array]) -> tuple[Array, Array]:
        neighbours = jnp.stack(list(get_neighbours(pad_edges(pair[0], 1), 1).values()))
        labels = neighbours.max(axis=0) * mask
        # A label is 1 + a cell's index. Taking that cell's label doubles the distance covered.
        return labels.ravel()[labels - 1] * mask, pair[0]

    labels = jnp.arange(1, mask.size + 1, dtype=jnp.int32).reshape(mask.shape) * mask
    return jax.lax.while_loop(
        lambda pair: (pair[0] != pair[1]).any(), propagate, (labels, jnp.zeros_like(labels))
    )[0]
