import re
import runpy
import shlex
import subprocess
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

from tests.helpers import COMMAND, encode_video, write_images

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def files(tmp_path, monkeypatch, clip):
    """What the examples name."""
    monkeypatch.chdir(tmp_path)
    Path("nights").mkdir()
    for name in ("video.mp4", "night.mp4", "monday.mp4", "tuesday.mp4", "nights/a.mp4"):
        encode_video(tmp_path / name, clip[0])
    for name in ("photos", "retinas"):
        write_images(tmp_path / name, clip[0][:1], "{}.jpg")
    write_images(tmp_path / "outlines", clip[1][:1], "{}.png")
    write_images(tmp_path, clip[0][:1], "empty-yard.png")
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("page", [x for x in PAGES if examples(x, "python")], ids=lambda x: x.name)
def test_the_python_examples_run(page, files, clip):
    names = {"frame": clip[0][0]}
    for code in examples(page, "python"):
        exec(code, names)
    assert any(isinstance(value, np.ndarray) for name, value in names.items() if name != "frame")


@pytest.mark.slow
@pytest.mark.parametrize("page", [x for x in PAGES if examples(x, "sh")], ids=lambda x: x.name)
def test_the_commands_run(page, files):
    """Blocks marked `text` need what a test lacks: a camera, a cluster or a data set."""
    lines = [line for block in examples(page, "sh") for line in block.splitlines()]
    for line in (line for line in lines if line.startswith("jaxdist ")):
        arguments = shlex.split(line, comments=True)[1:]
        brief = ["--steps", "2"] * (arguments[0] == "finetune")
        subprocess.run([*COMMAND, *arguments, *brief], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_the_notebooks_run_and_plot(path):
    cells = NotebookClient(nbformat.read(path, 4)).execute().cells
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)


def test_the_api_reference_is_current():
    built = runpy.run_path(str(ROOT / "docs/build_api.py"))["build"]()
    assert (ROOT / "docs/api.md").read_text(encoding="utf-8") == built


@each_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
