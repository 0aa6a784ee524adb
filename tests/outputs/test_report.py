import shutil
from base64 import b64encode

import pytest
from playwright.sync_api import sync_playwright

import jaxdist
from jaxdist.io.images import encode_image, resize_image
from jaxdist.outputs.html import render_page
from jaxdist.outputs.index_page import FileSummary, render_index
from tests.helpers import encode_video, make_box_scene

NAME = "<img src=x onerror=alert(1)> href=\"a\" & 'b' #1 50%"


def launch_browser(playwright):
    browser_path = shutil.which("chromium") or shutil.which("google-chrome")
    assert browser_path, "this test needs Chromium or Chrome on PATH"
    return playwright.chromium.launch(executable_path=browser_path)


@pytest.mark.slow
def test_the_report_and_the_videos_work_in_a_browser(tmp_path):
    frames, _ = make_box_scene([None] * 30 + list(range(5, 105, 4)) + [None] * 245)
    videos = [encode_video(tmp_path / f"{name}.mp4", frames) for name in (NAME, "plain")]
    jaxdist.segment(
        videos,
        out := tmp_path / "out",
        save=["report", "clips", "overlay"],
        line={NAME: "60,0 60,95"},
        zone="nest=0,0 40,0 40,90 0,90",
    )
    with sync_playwright() as playwright:
        page = launch_browser(playwright).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((out / "report.html").as_uri())
        assert page.locator("h1").all_inner_texts() == [f"{NAME}.mp4", "plain.mp4"]
        widths = page.eval_on_selector_all("img", "all => all.map(x => x.naturalWidth)")
        assert widths == [128] * 4
        assert f"{NAME}, right: 1" in page.locator(".legend").all_inner_texts()
        assert page.locator("svg path.series").count() == 6
        assert "0:00:00.7 to 0:00:02.7" in page.locator("figure.event").first.inner_text()
        assert page.locator("svg path").first.bounding_box()["height"] > 100
        assert [url for url in requests if url[:5] != "data:"] == [(out / "report.html").as_uri()]

        def play_to_end():
            return page.eval_on_selector(
                "video",
                """video => new Promise((done, fail) => {
                    video.onended = () => done(video.currentTime);
                    video.onerror = fail;
                    Object.assign(video, {muted: true, playbackRate: 16}).play().catch(fail);
                })""",
            )

        assert play_to_end() == pytest.approx(2, abs=0.1)
        page.locator("a").first.click()
        assert play_to_end() == pytest.approx(2, abs=0.1)
        page.goto((out / "plain/overlay.mp4").as_uri())
        assert play_to_end() == pytest.approx(12, abs=0.1)


@pytest.mark.slow
def test_the_index_of_2000_files_opens_and_links_to_each_clip(tmp_path):
    image = make_box_scene([50])[0][0]
    thumbnail = b64encode(encode_image(resize_image(image, (180, 320)))).decode()
    event = {"event": 1, "start": 0, "end": 2, "peak": 1, "peak_share": 0.1, "clip": "a #1.mp4"}
    event["start_datetime"] = "2024-03-05T21:30:07.480"
    files = [
        FileSummary(f"{n}.mp4", f"{n}/", None, [event] * (n % 3), seconds=9) for n in range(1999)
    ]
    section = render_index([*files, FileSummary(NAME, "x/", NAME)], lambda _: [thumbnail] * 2, None)
    (tmp_path / "report.html").write_bytes(render_page("card", [section]))
    with sync_playwright() as playwright:
        page = launch_browser(playwright).new_page()
        page.goto((tmp_path / "report.html").as_uri(), timeout=120_000)
        assert page.locator("h1").inner_text() == "1,998 events in 2,000 files"
        assert page.locator('a[href="a%20%231.mp4"] > img').count() == 1998
        assert page.locator("time").first.inner_text() == "2024-03-05T21:30:07"
        assert page.locator("td:first-child").count() == 2000
        assert page.locator("td").first.inner_text() == NAME
