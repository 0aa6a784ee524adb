import numpy as np
import pytest
from PIL import Image

from jaxdist.analysis.regions import build_region_mask

SHAPE = (12, 16)
POLYGON = "2,1 9,1 9,5 2,5"


@pytest.mark.parametrize("name", ["", "door=", "a=b 1,2=", 'porte "é"/1=', "x" * 300 + "="])
def test_a_name_does_not_change_a_polygon(name):
    expected = np.zeros(SHAPE, bool)
    expected[1:6, 2:10] = True
    assert np.array_equal(build_region_mask([name + POLYGON], (), SHAPE), expected)
    assert np.array_equal(build_region_mask((), name + POLYGON, SHAPE), ~expected)


def test_an_existing_file_takes_precedence_over_polygon_text(tmp_path):
    expected, path = np.eye(*SHAPE, dtype=bool), tmp_path / f"door={POLYGON}"
    Image.fromarray(expected).save(path, "png")
    assert np.array_equal(build_region_mask([str(path)], (), SHAPE), expected)


def test_a_polygon_may_extend_far_beyond_the_frame():
    assert build_region_mask(["0,0 9999999,0 0,9999999"], (), SHAPE).all()
