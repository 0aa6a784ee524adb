import json
import re
import subprocess
import sys
import wave
from pathlib import Path

import pytest

from jaxdist.commands.cli import main
from jaxdist.video.recordings import open_recording
from tests.helpers import encode_video


def run_python(code):
    return subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    ).stdout


def test_segment_then_evaluate(tmp_path, scene, capsys):
    main(["segment", str(scene), "-o", str(tmp_path), "--causal"])
    assert capsys.readouterr().out == f"40 frames: the results are in {tmp_path}\n"
    main(["evaluate", str(tmp_path), str(scene), "--json"])
    assert json.loads(capsys.readouterr().out)["mean"]["f_measure"] > 0.6


@pytest.mark.slow
def test_demo_says_that_it_is_synthetic_and_keeps_an_earlier_demo(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("jaxdist-demo").mkdir()
    main(["demo"])
    score = re.search(r"F-measure on this synthetic scene: (\S+)", capsys.readouterr().out)
    assert float(score[1]) > 0.85
    assert open_recording(Path("jaxdist-demo-2/results/overlay.mp4")).length == 150
    assert len(list(Path("jaxdist-demo-2/results").glob("bin*.png"))) == 150


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing.mp4", "no such file"),
        ("empty.mp4", "empty"),
        ("text.mp4", "not a video"),
        ("notes.txt", "not a video"),
        ("sound.wav", "not a video"),
        ("broken/1.png", "name their directory"),
        ("cut.mp4", "cut short"),
        ("directory", "no images"),
        ("broken", "cannot be read as an image"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, clip, monkeypatch, capfd, name, cause):
    monkeypatch.chdir(tmp_path)
    Path("empty.mp4").touch()
    for text in ("text.mp4", "notes.txt", "broken/1.png", "directory/readme"):
        Path(text).parent.mkdir(exist_ok=True)
        Path(text).write_text("These are words.\n" * 500)
    with wave.open("sound.wav", "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(1600))
    Path("cut.mp4").write_bytes(encode_video(tmp_path / "whole.mp4", clip[0]).read_bytes()[:3000])
    with pytest.raises(SystemExit) as stop:
        main(["segment", name, "-o", "out"])
    [line] = stop.value.code.splitlines()
    assert line.startswith(f"jaxdist: {name}") and cause in line
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_help_needs_neither_jax_nor_a_codec():
    code = "import sys, jaxdist.commands.cli; print({'jax', 'av', 'numpy'} & set(sys.modules))"
    assert run_python(code) == "set()\n"


@pytest.mark.slow
def test_the_core_and_training_need_neither_pyav_nor_tyro():
    code = """
import sys
sys.modules.update(av=None, tyro=None)
import jaxdist, jaxdist.training.recipes, jaxdist.training.checkpoints
print(jaxdist.load_model("default").config.kind, jaxdist.train.__name__)
"""
    assert run_python(code) == "default train\n"
