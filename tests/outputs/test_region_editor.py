import csv
import shutil
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import jaxdist
from jaxdist.analysis.counting import LineCounter
from jaxdist.commands.cli import main
from jaxdist.config.shapes import parse_shape
from jaxdist.outputs.region_editor.page import render_editor
from tests.helpers import SHAPE, encode_video, make_box_scene, read_masks

pytestmark = pytest.mark.slow

NAME = "</script><!-- \"a\" 'b' \\ $data x=1,2 門 🦊"
DESKTOP = {"viewport": {"width": 1200, "height": 760}}
PHONE = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True}
each_device = pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["mouse", "touch"])


class EditorDriver:
    """Operates the page by mouse or touch. Points are in the input's pixels."""

    def __init__(self, page, has_touch):
        self.page, self.has_touch = page, has_touch
        self.devtools = page.context.new_cdp_session(page)

    def press_button(self, name):
        button = self.page.get_by_role("button", name=name).first
        button.tap() if self.has_touch else button.click()

    def drag_pointer(self, *points):
        """With one point, this is a click or a tap."""
        self.page.evaluate("scrollTo(0, 0)")
        box = self.page.locator("#background").bounding_box()
        positions = (np.add(points, 0.5) * box["width"] / SHAPE[1] + (box["x"], box["y"])).tolist()
        for index, (x, y) in enumerate(positions):
            if self.has_touch:
                self.send_touch("touchMove" if index else "touchStart", [{"x": x, "y": y}])
            else:
                self.page.mouse.move(x, y)
                if not index:
                    self.page.mouse.down()
        self.send_touch("touchEnd", []) if self.has_touch else self.page.mouse.up()

    def send_touch(self, event_type, points):
        """Events are 10 ms apart whatever the CPU load, so every drag ends as a fling."""
        self.timestamp = time.time() if event_type == "touchStart" else self.timestamp + 0.01
        event = {"type": event_type, "touchPoints": points, "timestamp": self.timestamp}
        self.devtools.send("Input.dispatchTouchEvent", event)

    def draw_shape(self, tool, *points):
        self.press_button(tool)
        self.drag_pointer(*points)

    def rename_shape(self, index, name):
        self.page.get_by_label("Name").nth(index).fill(name)

    def read_preview(self):
        return tomllib.loads(self.page.locator("#preview").text_content())

    def download_settings(self, path):
        with self.page.expect_download() as download:
            self.press_button("Download")
        download.value.save_as(path)
        return tomllib.loads(path.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def browser():
    browser_path = shutil.which("chromium") or shutil.which("google-chrome")
    assert browser_path, "this test needs Chromium or Chrome on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser_path)


@pytest.fixture
def open_editor(browser, tmp_path):
    """Opens a page, blank by default. It must log no error and request nothing but itself."""
    errors, requests, pages = [], [], []

    def open_page(device=DESKTOP, path=None, **settings):
        if not path:
            path, background = tmp_path / "page.html", np.zeros((*SHAPE, 3), np.uint8)
            path.write_bytes(render_editor(NAME, background, settings, "settings.toml"))
        pages.append(page := browser.new_page(**device))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("[aria-pressed]")
        return EditorDriver(page, device is PHONE)

    yield open_page
    assert errors == []
    assert [url for url in requests if not url.startswith("data:")] == [x.url for x in pages]
    for page in pages:
        page.close()


@each_device
def test_segment_uses_what_was_drawn(open_editor, tmp_path, device):
    frames, _ = make_box_scene([None] * 30 + list(range(5, 105, 4)) + [None] * 20)
    video = encode_video(tmp_path / "yard.mp4", frames)
    editor = open_editor(device, jaxdist.regions(video, tmp_path / "regions.html").path)
    editor.draw_shape("Watch", (2, 20), (131, 80))
    editor.draw_shape("Ignore", (100, 30), (120, 70))
    editor.press_button("Line")
    for point in [(60, 5), (60, 90)]:
        editor.drag_pointer(point)
    editor.press_button("Zone")
    for point in [(20, 25), (50, 25), (50, 75), (20, 75), (20, 25)]:
        editor.drag_pointer(point)
    editor.draw_shape("Measure", (10, 10), (50, 40))
    editor.page.get_by_label("Real length").press_sequentially("2.5")
    editor.page.get_by_label("Unit").fill("µm")
    for index, name in enumerate(["", NAME, NAME, "nest"]):
        editor.rename_shape(index, name)
    path = tmp_path / "settings.toml"
    assert editor.download_settings(path) == {
        "watch": ["2,20 127,20 127,80 2,80"],
        "ignore": [f"{NAME}=100,30 120,30 120,70 100,70"],
        "line": [f"{NAME}=60,5 60,90"],
        "zone": ["nest=20,25 50,25 50,75 20,75"],
        "pixel_size": 0.05,
        "unit": "µm",
    }
    assert editor.page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    output = tmp_path / "output"
    main(["segment", str(video), "-o", str(output), "--config", str(path), "--model", "fast"])
    counts, zones = (
        list(csv.DictReader((output / name).read_text(encoding="utf-8-sig").splitlines()))
        for name in ("counts.csv", "zones.csv")
    )
    assert [(x["line"], x["direction"], x["count"]) for x in counts] == [
        (NAME, "left", "0"),
        (NAME, "right", "1"),
    ]
    assert [(row["zone"], row["entries"]) for row in zones] == [("nest", "1")]
    is_foreground = read_masks(output).any(axis=0)
    assert is_foreground[50, 90:100].all() and not is_foreground[50, 100:121].any()


@each_device
def test_each_edit_can_be_undone_and_redone(open_editor, device):
    editor = open_editor(device, zone="a=20,20 80,20 80,70")
    edits = [
        (lambda: editor.drag_pointer((65, 35), (55, 45)), "a=10,30 70,30 70,80"),
        (lambda: editor.drag_pointer((70, 80), (90, 99)), "a=10,30 70,30 90,95"),
        (lambda: editor.drag_pointer((40, 30), (40, 10)), "a=10,30 40,10 70,30 90,95"),
        (lambda: editor.press_button("Delete point"), "a=10,30 70,30 90,95"),
        (lambda: editor.drag_pointer((60, 45), (30, 45)), "a=0,30 60,30 80,95"),
        (lambda: editor.rename_shape(0, "b"), "b=0,30 60,30 80,95"),
        (lambda: editor.press_button("Delete zone b"), None),
    ]
    history = [editor.read_preview()]
    for apply_edit, expected in edits:
        apply_edit()
        history.append(editor.read_preview())
        assert history[-1] == ({"zone": [expected]} if expected else {})
    for button, states in (("Undo", history[-2::-1]), ("Redo", history[1:])):
        for expected in states:
            editor.press_button(button)
            assert editor.read_preview() == expected
        expect(editor.page.get_by_role("button", name=button)).to_be_disabled()


def test_a_shape_can_be_added_and_edited_by_keyboard(open_editor):
    editor = open_editor()
    editor.page.get_by_role("button", name="Line").focus()
    for key in ["Enter", "Enter", "Shift+ArrowLeft", "Space", "ArrowUp", "Delete", "Control+z"]:
        editor.page.keyboard.press(key)
    assert editor.read_preview() == {"line": ["line1=33,31 75,64"]}


def test_coordinates_do_not_depend_on_zoom_or_panning(open_editor):
    editor = open_editor()
    editor.press_button("Zoom in")
    editor.drag_pointer((60, 50), (70, 55))
    editor.draw_shape("Line", (30, 25), (70, 50))
    assert editor.read_preview() == {"line": ["line1=30,25 70,50"]}


def test_direction_names_are_those_of_the_counter(open_editor):
    lines = [f"{x} {y}=60,50 {60 + x},{50 + y}" for x in (-30, 0, 20) for y in (-30, 5, 20)]
    page = open_editor(line=lines).page
    assert page.locator("h1").text_content().startswith(NAME)
    for index, line in enumerate(lines):
        directions = LineCounter(parse_shape(line, "line"), SHAPE).directions
        first, second, _ = page.locator(f"g[data-shape='{index}'] text").all()
        assert (first.text_content(), second.text_content()) == directions
        axis = "x" if "left" in directions else "y"
        assert float(first.get_attribute(axis)) < float(second.get_attribute(axis))


def test_invalid_settings_are_not_downloaded(open_editor):
    editor, downloads = open_editor(line=["a=10,10 10,80", "b=40,10 40,80"]), []
    editor.page.on("download", lambda download: downloads.append(download))
    for apply_edit, message in [
        (lambda: editor.rename_shape(1, " a"), "used twice"),
        (lambda: editor.rename_shape(1, " "), "needs a name"),
        (lambda: [editor.drag_pointer((40, 30)), editor.drag_pointer((40, 10), (40, 80))], "close"),
        (lambda: editor.draw_shape("Zone", (60, 10), (90, 10)), "no area"),
        (lambda: editor.draw_shape("Ignore", (-1, -1), (128, 96)), "whole frame"),
        (lambda: editor.draw_shape("Measure", (60, 10), (90, 10)), "real length"),
        (lambda: editor.draw_shape("Zone", (60, 10)), "Finish or cancel"),
    ]:
        apply_edit()
        editor.press_button("Download")
        expect(editor.page.get_by_role("alert")).to_contain_text(message)
        editor.press_button("Undo")
        expect(editor.page.locator("#download-error")).to_be_hidden()
    assert downloads == []


def test_other_settings_keep_their_meaning_in_another_directory(open_editor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (site := tmp_path / 'site "é"').mkdir()
    Image.fromarray(np.eye(*SHAPE, dtype=bool)).save(site / "tree.png")
    (site / "door.toml").write_text("""
        model = "fast"
        min-size = 9
        patience = inf
        start = 00:00:01
        output = "results"
        pixel_size = 1.23456789e-7
        unit = "m"
        watch = [[0, 0], [99.5, 0], [99, 90]]
        ignore = ["tree.png", "clock=0,0 9,0 9,9"]
        [line]
        "a\\u007f\\nb" = [[0, 9], [99, 9]]
    """)
    video = encode_video(tmp_path / "yard.mp4", make_box_scene([None] * 12)[0])
    result = jaxdist.regions(video, config=Path(site.name, "door.toml"))
    editor = open_editor(path=result.path.absolute())
    read_alpha = "(shade, x) => shade.getContext('2d').getImageData(x, 30, 1, 1).data[3]"
    editor.press_button("Delete watch")
    assert [editor.page.locator("#shade").evaluate(read_alpha, x) for x in (30, 31)] == [255, 0]
    editor.press_button("Undo")
    settings = editor.download_settings(tmp_path / "new.toml")
    assert str(settings.pop("start")) == "00:00:01"
    assert settings == {
        **{"model": "fast", "min_size": 9, "patience": np.inf, "output": str(site / "results")},
        **{"pixel_size": 1.23456789e-7, "unit": "m", "watch": ["0,0 99.5,0 99,90"]},
        "ignore": [str(site / "tree.png"), "clock=0,0 9,0 9,9"],
        "line": ["a\x7f\nb=0,9 99,9"],
    }
