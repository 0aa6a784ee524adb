import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import jaxdist
from jaxdist import JaxdistError
from jaxdist.commands.cli import main
from tests.helpers import encode_video, make_box_scene
from tests.jobs.camera import PASSWORD, serve_camera


@pytest.fixture
def frames(tmp_path, monkeypatch):
    """The frames of card/b.mp4. Only the first has no foreground."""
    monkeypatch.chdir(tmp_path)
    Path("card").mkdir()
    frames, _ = make_box_scene([None, *range(5, 105, 9)])
    encode_video(Path("card/b.mp4"), frames)
    return frames


def read_background(path):
    encoded = re.search(r"data:image/jpeg;base64,([^\"]+)", path.read_text(encoding="utf-8"))[1]
    return np.array(Image.open(io.BytesIO(base64.b64decode(encoded))), int)


def test_a_directory_shows_the_background_of_its_first_video(frames, capsys):
    Path("card/a.mp4").write_text("corrupt")
    Image.new("RGB", (64, 48)).save("card/a.jpg")
    encode_video(Path("card/c.mp4"), 255 - frames)
    for _ in range(2):
        main(["regions", "card", "-o", "card/page.html", "--overwrite"])
    assert "Wrote card/page.html" in capsys.readouterr().out
    assert np.abs(read_background(Path("card/page.html")) - frames[0])[40:60].mean() < 8


@pytest.mark.parametrize("output", ["card/b.mp4", "door.toml", "mask.png"])
def test_no_input_is_overwritten(frames, output):
    Path("door.toml").write_text("ignore = 'mask.png'")
    Image.new("L", (128, 96)).save("mask.png")
    with pytest.raises(JaxdistError, match="input"):
        jaxdist.regions("card", output, config="door.toml", overwrite=True)


def test_an_existing_page_needs_overwrite(frames):
    Path("regions.html").touch()
    with pytest.raises(JaxdistError, match="--overwrite"):
        jaxdist.regions("card/b.mp4")


def test_an_invalid_setting_or_input_is_named(frames):
    Path("door.toml").write_text("stride = 0")
    with pytest.raises(SystemExit, match=r"door\.toml: stride must be"):
        main(["regions", "card", "--config", "door.toml"])
    with pytest.raises(JaxdistError, match=r"absent\.mp4: no such file"):
        jaxdist.regions("absent.mp4")


@pytest.mark.slow
def test_a_live_input_is_sampled_and_its_password_is_omitted(frames):
    with serve_camera(frames[:1]) as server:
        path = jaxdist.regions(server.url).path
    assert np.abs(read_background(path) - frames[0]).mean() < 8
    assert PASSWORD not in path.read_text(encoding="utf-8")


@pytest.mark.parametrize("value", ['"{}"', '["{}"]'])
def test_an_address_in_the_settings_is_left_out_of_the_page(frames, value):
    Path("door.toml").write_text("inputs = " + value.format("rtsp://me:hunter2@127.0.0.1:9/a"))
    assert "hunter2" not in jaxdist.regions("card", config="door.toml").path.read_text()
