import shutil

import numpy as np
import pytest
from PIL import Image

import jaxdist
from jaxdist import JaxdistError
from tests.helpers import compute_f_measure, encode_video, read_masks, write_images


@pytest.mark.slow
def test_several_inputs_each_get_a_directory_and_a_bad_one_stops_no_other(tmp_path, scene, clip):
    video = encode_video(tmp_path / "film.mp4", clip[0])
    with pytest.raises(JaxdistError, match=r"gone\.mp4: no such file"):
        jaxdist.segment([tmp_path / "gone.mp4", video, scene], tmp_path / "out")
    for name in ("film", "scene"):
        assert compute_f_measure(read_masks(tmp_path / "out" / name), clip[1]) > 0.8


def test_causal_masks_are_the_subtractors_and_keep_the_frames_numbers(tmp_path, clip):
    directory = write_images(tmp_path / "frames", clip[0][:12], "f{}.png", start=95)
    jaxdist.segment(str(directory), tmp_path / "out", causal=True)
    subtractor = jaxdist.Subtractor()
    expected = [subtractor.apply(frame) for frame in clip[0]][:12]
    np.testing.assert_array_equal(read_masks(tmp_path / "out"), expected)
    assert min(path.name for path in (tmp_path / "out").glob("*.png")) == "bin000095.png"


@pytest.mark.slow
def test_one_frame_is_enough(tmp_path, clip):
    jaxdist.segment(write_images(tmp_path / "frames", clip[0][:1]), tmp_path / "out")
    assert not read_masks(tmp_path / "out").any()


@pytest.mark.slow
def test_a_refinement_can_follow_any_model(tmp_path, scene):
    for refine in ("none", "bayesian"):
        jaxdist.segment(scene, tmp_path / refine, causal=True, refine=refine)
    frame = np.asarray(Image.open(scene / "input/in000040.png"))
    expected = jaxdist.bayesian_refinement(frame, read_masks(tmp_path / "none")[-1])
    np.testing.assert_array_equal(read_masks(tmp_path / "bayesian")[-1] > 0, expected)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.slow
def test_masks_before_a_frame_of_another_size_stay(tmp_path, scene, clip, causal):
    directory = shutil.copytree(scene / "input", tmp_path / "frames")
    write_images(directory, [clip[0][0, :50]], start=41)
    with pytest.raises(
        JaxdistError,
        match=r"1\.60 s to 1\.64 s \(frame 41 is 128x50, but earlier frames are 128x96",
    ):
        jaxdist.segment(directory, tmp_path / "out", causal=causal)
    assert len(read_masks(tmp_path / "out")) == 40


def test_results_are_never_mixed(tmp_path, scene, clip):
    write_images(tmp_path / "out", clip[1][:1], "bin{:06d}.png", start=900)
    with pytest.raises(JaxdistError, match="holds earlier results"):
        jaxdist.segment(scene, tmp_path / "out")
    with pytest.raises(JaxdistError, match="would share"):
        jaxdist.segment([tmp_path / "a/day.mp4", tmp_path / "b/day.avi"], tmp_path / "out")
    with pytest.raises(JaxdistError, match="holds the input"):
        jaxdist.segment(tmp_path / "out", tmp_path / "out", overwrite=True)
    with pytest.raises(
        JaxdistError, match=r"bin000900\.png: was edited, or not written by jaxdist"
    ):
        jaxdist.segment(scene, tmp_path / "out", overwrite=True)
    assert len(read_masks(tmp_path / "out")) == 1
