"""No command deletes or replaces an input, a label, or a result that the user has changed."""

import os
import shutil

import numpy as np
import pytest
import tifffile

import jaxdist
from jaxdist import JaxdistError
from tests.helpers import read_tree, write_images


def test_only_a_jobs_own_results_are_replaced(tmp_path, video):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(JaxdistError, match="holds earlier results"):
        jaxdist.segment(video, tmp_path, save="report")
    jaxdist.segment(video, tmp_path, save="clips", end=4)
    expected = read_tree(tmp_path)
    for source, options, message in (
        (video, {}, "holds earlier results"),
        (tmp_path / "gone.mp4", {"overwrite": True}, "no such file"),
        (tmp_path / "clips/event001.mp4", {"overwrite": True}, "is an input"),
    ):
        with pytest.raises(JaxdistError, match=message):
            jaxdist.segment(source, tmp_path, save="clips", end=1, **options)
    assert read_tree(tmp_path) == expected
    (tmp_path / "events.csv").unlink()
    jaxdist.segment(video, tmp_path, save="clips", end=4)
    assert read_tree(tmp_path) == expected
    jaxdist.segment(video, tmp_path, end=0.04, overwrite=True)
    names = [name for name in read_tree(tmp_path) if not name.startswith(".jaxdist")]
    assert names == ["bin000001.png", "report.html"]


def test_a_rerun_restores_missing_results_and_keeps_renamed_and_edited_ones(tmp_path, video):
    jaxdist.segment(video, tmp_path, save="clips")
    expected = read_tree(tmp_path)
    (tmp_path / "clips/event001.mp4").rename(tmp_path / "clips/event001 fox.mp4")
    (tmp_path / "events.csv").write_text("notes")
    jaxdist.segment(video, tmp_path, save="clips")
    expected |= {"clips/event001 fox.mp4": expected["clips/event001.mp4"], "events.csv": b"notes"}
    assert read_tree(tmp_path) == expected
    with pytest.raises(JaxdistError, match=r"events\.csv: was edited"):
        jaxdist.segment(video, tmp_path, save="clips", end=4, overwrite=True)
    assert read_tree(tmp_path) == expected
    jaxdist.segment(video, tmp_path, end=0.04, overwrite=True)
    names = [name for name in read_tree(tmp_path) if not name.startswith(".jaxdist")]
    assert names == ["bin000001.png", "clips/event001 fox.mp4", "events.csv"]


def test_an_edited_summary_is_kept(tmp_path, video):
    inputs = [shutil.copy(video, tmp_path / f"{name}.mp4") for name in "abc"]
    jaxdist.segment(inputs[:2], output := tmp_path / "out", save="events", end=4)
    (output / "events.csv").write_text("notes")
    jaxdist.segment(inputs, output, save="events", end=4)
    assert (output / "events.csv").read_text() == "notes"
    assert len((output / "events.new.csv").read_text().splitlines()) == 1 + 3


def test_a_mask_that_is_passed_as_a_region_is_not_removed(tmp_path, video):
    jaxdist.segment(video, tmp_path, start=2.4, end=2.44)
    with pytest.raises(JaxdistError, match="is an input"):
        jaxdist.segment(video, tmp_path, ignore=[tmp_path / "bin000061.png"], overwrite=True)


@pytest.fixture
def dataset(tmp_path, monkeypatch, clip):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("stack.tif", clip[0][:3], photometric="rgb")
    os.link("stack.tif", "link.tif")
    write_images(tmp_path / "scene/input", clip[0][:3])
    write_images(tmp_path / "scene/groundtruth", clip[1][:3], "gt{:06d}.png")
    write_images(tmp_path / "scene", clip[0][:1], "background.png")
    write_images(tmp_path / "labels", clip[1][:1], "bin{:06d}.png")
    write_images(tmp_path / "photos", clip[0][:1], "a.jpg")
    for name in ("photos", "outlines"):
        write_images(tmp_path / name, np.uint8(clip[1][:1]), "a.png")
    jaxdist.save_model(jaxdist.load_model("fast"), "model.safetensors")
    return tmp_path


@pytest.mark.parametrize(
    ("command", "arguments", "options"),
    [
        ("background", ["stack.tif", "stack.tif"], {}),
        ("background", ["stack.tif", "link.tif"], {}),
        ("background", ["scene", "scene/background.png"], {}),
        ("background", ["scene", "scene/groundtruth/gt000001.png"], {}),
        ("background", ["scene/input", "scene/input/in000002.png"], {}),
        ("segment", ["scene", "labels"], {}),
        ("segment", ["scene", "scene/groundtruth"], {}),
        ("cracks", ["photos", "photos"], {}),
        ("cracks", ["photos/a.jpg", "photos"], {}),
        ("cracks", ["photos", "outlines"], {}),
        ("vessels", ["photos/a.jpg", "outlines"], {}),
        ("finetune", ["stack.tif", "labels", "stack.tif"], {}),
        ("finetune", ["stack.tif", "labels", "labels/bin000001.png"], {}),
        ("finetune", ["stack.tif", "labels", "model.safetensors"], {"model": "model.safetensors"}),
        ("finetune", ["photos/a.jpg", "outlines", "outlines/a.png"], {"model": "cracks"}),
    ],
)
def test_overwrite_never_replaces_an_input_or_a_label(dataset, command, arguments, options):
    expected = read_tree(dataset)
    with pytest.raises(JaxdistError, match="write the results elsewhere"):
        getattr(jaxdist, command)(*arguments, overwrite=True, **options)
    assert {x: y for x, y in read_tree(dataset).items() if ".jaxdist/" not in x} == expected
