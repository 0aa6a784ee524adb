import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from skimage.measure import label, regionprops

from jaxdist import find_objects
from jaxdist.analysis.objects import get_largest_area, remove_small_objects


@given(arrays(bool, (7, 9), elements=st.sampled_from([False, False, True])))
def test_objects_match_scikit_image(mask):
    expected = [
        (left, top, right - left, bottom - top, part.area, *part.centroid[::-1])
        for part in regionprops(label(mask, connectivity=2))
        for top, left, bottom, right in [part.bbox]
    ]
    assert np.ravel(find_objects(mask)) == pytest.approx(np.ravel(expected), abs=0.006)


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12)), st.integers(1, 6))
def test_small_objects_are_removed_as_scipy_labels_them(mask, min_area):
    labels = ndimage.label(mask, np.ones((3, 3)))[0]
    areas = np.bincount(labels[labels > 0], minlength=1)
    assert get_largest_area(mask) == areas.max()
    remove_small_objects(mask, min_area)
    np.testing.assert_array_equal(mask, (areas >= min_area)[labels])
