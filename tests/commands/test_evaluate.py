import json

import numpy as np
import pytest
from PIL import Image

import jaxdist
from jaxdist import JaxdistError
from tests.helpers import write_images

TRUTH = np.uint8([[255, 255, 0, 50, 170, 0]])
PREDICTED = np.uint8([[255, 0, 0, 255, 255, 255]])


def write_masks_and_truth(root, name, predicted=(PREDICTED,) * 3, masks_name=None):
    write_images(root / "truth" / name / "groundtruth", [TRUTH] * 3, "gt{:06d}.png")
    masks = write_images(root / "masks" / (masks_name or name), predicted, "bin{:06d}.png")
    return masks, root / "truth" / name


def test_the_region_and_period_of_interest_limit_the_score(tmp_path):
    masks, scene = write_masks_and_truth(tmp_path, "one", [255 - TRUTH, PREDICTED])
    Image.fromarray(np.uint8([[255] * 5 + [0]])).save(scene / "ROI.bmp")
    (scene / "temporalROI.txt").write_text("\ufeff2 2\r\n")
    for truth in (scene, scene / "groundtruth"):
        scores = jaxdist.evaluate(masks, truth).mean
        assert (scores["f_measure"], scores["specificity"], scores["pwc"]) == (0.5, 0.5, 50)


def test_a_tree_is_averaged_over_scenes(tmp_path):
    write_masks_and_truth(tmp_path, "day/one")
    write_masks_and_truth(tmp_path, "night/two.1", [TRUTH * 0] * 3, masks_name="two.1")
    report = json.loads(str(jaxdist.evaluate(tmp_path / "masks", tmp_path / "truth", json=True)))
    assert report["scenes"]["day/one"]["f_measure"] == 0.4
    assert report["scenes"]["night/two.1"]["precision"] is None
    assert report["mean"]["f_measure"] == 0.2
    assert "| mean " in str(jaxdist.evaluate(tmp_path / "masks", tmp_path / "truth"))


@pytest.mark.parametrize(
    ("predicted", "message"),
    [
        ([PREDICTED] * 2, "no mask for frame 3"),
        ([PREDICTED.T] * 3, "is 1x6, but gt000001.png is 6x1"),
    ],
)
def test_missing_and_mismatched_masks_are_refused(tmp_path, predicted, message):
    with pytest.raises(JaxdistError, match=message):
        jaxdist.evaluate(*write_masks_and_truth(tmp_path, "one", predicted))


@pytest.mark.parametrize(("truth", "pwc"), [([255, 0, 0, 85], 100 / 3), ([255, 0, 0, 0], 0)])
def test_an_roi_of_another_size_is_scaled_unless_the_labels_encode_it(tmp_path, truth, pwc):
    write_images(tmp_path / "scene/groundtruth", [np.uint8([truth])])
    masks = write_images(tmp_path / "masks", [np.uint8([[255, 0, 255, 255]])])
    Image.fromarray(np.uint8([[255] * 4 + [0] * 4] * 2)).save(tmp_path / "scene/ROI.bmp")
    assert jaxdist.evaluate(masks, tmp_path / "scene").mean["pwc"] == pytest.approx(pwc)
