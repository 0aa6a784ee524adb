import numpy as np
import pytest
from scipy import ndimage

import jaxdist
from jaxdist import JaxdistError
from tests.helpers import compute_f_measure, read_masks, write_images


@pytest.mark.parametrize("model", ["default", pytest.param("adnn", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_three_labels_teach_a_users_own_idea_of_foreground(tmp_path, scene, clip, model):
    expected_masks = ndimage.maximum_filter(clip[1], (1, 5, 5))
    for number in (5, 20, 35):
        write_images(
            tmp_path / "labels", [expected_masks[number - 1] // 255], "label_{}.png", number
        )
    jaxdist.finetune(scene, tmp_path / "labels", tmp_path / "tuned", model=model, steps=100)
    unseen, scores = np.delete(np.arange(40), [4, 19, 34]), []
    for name in (model, tmp_path / "tuned"):
        jaxdist.segment(scene, tmp_path / "masks", model=name, overwrite=True)
        scores.append(
            compute_f_measure(read_masks(tmp_path / "masks")[unseen], expected_masks[unseen])
        )
    assert scores[1] > scores[0] + 0.02


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("gt41.png", (96, 128), "gt41.png: .* has no frame 41"),
        ("gt0.png", (96, 128), "gt0.png: .* has no frame 0"),
        ("gt7.png", (48, 64), "gt7.png: is 64x48, but frame 7 is 128x96"),
        ("7_mask.png", (96, 128), "7_mask.png: a label's name must end in"),
    ],
)
def test_a_label_that_does_not_fit_is_refused_by_name(tmp_path, scene, clip, name, shape, message):
    write_images(tmp_path, clip[1][:1])
    write_images(tmp_path, [np.zeros(shape, np.uint8)], name)
    with pytest.raises(JaxdistError, match=message):
        jaxdist.finetune(scene, tmp_path, tmp_path / "tuned")


@pytest.mark.slow
def test_suggestions_are_the_models_masks_and_are_never_overwritten(tmp_path, scene):
    numbers = jaxdist.suggest(scene, tmp_path / "labels").frames
    jaxdist.segment(scene, tmp_path / "all")
    assert len(numbers) == 3 and min(np.diff(numbers)) > 4
    expected = read_masks(tmp_path / "all")[np.array(numbers) - 1]
    np.testing.assert_array_equal(read_masks(tmp_path / "labels"), expected)
    assert (tmp_path / f"labels/frames/in{numbers[0]:06d}.png").exists()
    with pytest.raises(JaxdistError, match="holds images already"):
        jaxdist.suggest(scene, tmp_path / "labels")
