import numpy as np
import pytest

from benchmarks.photographs import draw_fundus
from jaxdist.analysis.fundus import compute_working_scale, find_field_of_view
from tests.helpers import compute_f_measure


@pytest.mark.parametrize("change", ["none", "white", "cropped", "caption", "dark spot"])
@pytest.mark.parametrize("diameter", [300, 900])
def test_the_field_and_the_scale_are_found(diameter, change):
    image, _, disc = draw_fundus(diameter, margin=diameter // 4)
    if change == "white":
        image[~disc] = 255
    elif change == "cropped":
        image, disc = (part[diameter // 6 : -diameter // 6] for part in (image, disc))
    elif change == "caption":
        image[5:15, 5:60] = 255
    elif change == "dark spot":
        image[140:170, diameter // 2 : diameter // 2 + 30] = 6
    field = find_field_of_view(image)
    assert compute_f_measure(field.get_mask(image.shape), disc) > 0.99
    assert compute_working_scale(field, image.shape) == pytest.approx(540 / diameter, rel=0.02)


def test_image_without_surround_has_full_field_and_unit_scale():
    for image in (draw_fundus(540)[0][170:397, 170:397], np.zeros((30, 40, 3), np.uint8)):
        field = find_field_of_view(image)
        assert field.get_mask(image.shape).all()
        assert compute_working_scale(field, image.shape) == 1
