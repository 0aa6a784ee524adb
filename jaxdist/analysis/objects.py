"""Objects are the 8-connected components of a mask."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxdist.analysis.runs import find_runs
from jaxdist.errors import JaxdistError


class Object(NamedTuple):
    """In pixels, from the image's top left. `x` and `y` are the bounding box's top left pixel."""

    x: int
    y: int
    width: int
    height: int
    area: int
    centroid_x: float
    centroid_y: float


def find_objects(mask: ArrayLike) -> list[Object]:
    """The bounding box, area and centroid of each 8-connected component, in raster order.

    >>> find_objects([[0, 0, 0], [0, 255, 255]])
    [Object(x=1, y=1, width=2, height=1, area=2, centroid_x=1.5, centroid_y=1.0)]
    """
    array = np.asarray(mask)
    if array.ndim != 2:
        raise JaxdistError(f"a mask must be (height, width), not {array.shape}")
    runs = find_runs(array)
    lengths, areas = runs.stops - runs.starts, runs.get_areas()
    centres = np.array([(runs.starts + runs.stops - 1) / 2, runs.rows])
    centroids = (runs.sum_components(centres * lengths) / areas).tolist()
    left, top, right, bottom = runs.get_boxes()
    columns = np.array([left, top, right - left, bottom - top, areas]).tolist()
    return list(map(Object, *columns, *([round(x, 2) for x in axis] for axis in centroids)))


def get_largest_area(mask: np.ndarray) -> int:
    return int(find_runs(mask).get_areas().max(initial=0))


def remove_small_objects(mask: np.ndarray, min_area: float) -> None:
    """Clear the objects of less than `min_area` pixels, in place."""
    runs = find_runs(mask)
    is_small = (runs.get_areas() < min_area).repeat(np.diff(runs.offsets, append=len(runs.rows)))
    stops, lengths = runs.stops[is_small], (runs.stops - runs.starts)[is_small]
    columns = (stops - lengths.cumsum()).repeat(lengths) + np.arange(lengths.sum())
    mask[runs.rows[is_small].repeat(lengths), columns] = 0
