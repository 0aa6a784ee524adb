"""Connected components from a mask's horizontal runs, at a cost that follows their number."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Shaped


class Runs(NamedTuple):
    """Ordered by 8-connected component, then in raster order. So are the components."""

    rows: Int[np.ndarray, " runs"]
    starts: Int[np.ndarray, " runs"]
    stops: Int[np.ndarray, " runs"]
    offsets: Int[np.ndarray, " components"]
    """The index of each component's first run."""

    def sum_components(self, values: Shaped[np.ndarray, "... runs"]) -> np.ndarray:
        return np.add.reduceat(values, self.offsets, axis=-1)

    def get_areas(self) -> Int[np.ndarray, " components"]:
        return self.sum_components(self.stops - self.starts)

    def get_boxes(self) -> Int[np.ndarray, "4 components"]:
        """Left, top, right and bottom. The last two are exclusive."""
        return np.array(
            [
                np.minimum.reduceat(self.starts, self.offsets),
                self.rows[self.offsets],
                np.maximum.reduceat(self.stops, self.offsets),
                np.maximum.reduceat(self.rows, self.offsets) + 1,
            ]
        )

    def draw_components(
        self, components: np.ndarray, x: int, y: int, width: int, height: int
    ) -> Bool[np.ndarray, "height width"]:
        """The pixels of `components` within a box."""
        bounds = np.append(self.offsets, len(self.rows))
        indices = np.concatenate([np.arange(*bounds[index : index + 2]) for index in components])
        indices = indices[(self.rows[indices] >= y) & (self.rows[indices] < y + height)]
        edges = np.zeros((height, width + 1), int)
        for columns, sign in (self.starts, 1), (self.stops, -1):
            np.add.at(edges, (self.rows[indices] - y, (columns[indices] - x).clip(0, width)), sign)
        return edges.cumsum(axis=1)[:, :-1] > 0


def find_runs(mask: Shaped[np.ndarray, "height width"]) -> Runs:
    """The runs of non-zero pixels.

    >>> np.vstack(find_runs(np.array([[1, 0, 1, 1], [1, 0, 0, 0]]))[:3]).T.tolist()
    [[0, 0, 1], [1, 0, 1], [0, 2, 4]]
    """
    height, pitch = mask.shape[0], mask.shape[1] + 1
    padded = np.zeros(height * pitch + 1, bool)
    np.not_equal(mask, 0, out=padded[1:].reshape(height, pitch)[:, :-1])
    starts, stops = (padded[1:] != padded[:-1]).nonzero()[0].reshape(-1, 2).T.copy()
    if not len(starts):
        return Runs(starts, starts, starts, starts)
    roots = _find_roots(
        stops.searchsorted(starts - pitch), starts.searchsorted(stops - pitch, "right")
    )
    order = roots.argsort(kind="stable")
    offsets = (roots[order] == order).nonzero()[0]
    starts, stops = starts[order], stops[order]
    rows = starts // pitch
    return Runs(rows, starts - rows * pitch, stops - rows * pitch, offsets)


def _find_roots(first: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """Union-find: each run's lowest connected index. Run i touches runs `first[i]:stop[i]`."""
    counts = stop - first
    roots = np.where(counts > 0, first, np.arange(len(first)))
    branching = (counts > 1).nonzero()[0]
    counts = counts[branching] - 1
    lower = branching.repeat(counts)
    upper = (stop[branching] - counts.cumsum()).repeat(counts) + np.arange(len(lower))
    while True:
        while ((ancestors := roots[roots]) != roots).any():
            roots = ancestors[ancestors]
        lower, upper = roots[lower], roots[upper]
        if (lower == upper).all():
            return roots
        np.minimum.at(roots, np.maximum(lower, upper), np.minimum(lower, upper))
