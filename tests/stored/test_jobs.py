import json
import math
import os
import shutil

import pytest

import jaxdist
from jaxdist import JaxdistError
from jaxdist.video import receiver
from jaxdist.video.recordings import open_recording
from tests.helpers import read_json, read_masks, read_tree
from tests.jobs.camera import serve_camera
from tests.stored.archives import STORED_DIRECTORY, extract_archive

ALL_OUTPUTS = ["masks", "probabilities", "overlay", "objects", "clips", "report"]
OPTIONS = {"save": ALL_OUTPUTS, "gap": 0.3, "padding": 0.1}
FINISHED_JOBS = {
    "finished": OPTIONS,
    "adnn": {"save": "events", "model": "adnn", "end": 0.2},
    "glbm": {"save": "events", "model": "glbm", "end": 0.2},
    "options": {
        **{"save": "events", "model": STORED_DIRECTORY / "0.1.0/default.safetensors"},
        **{"causal": True, "refine": "none", "sensitivity": 0.6, "min_size": 4},
        **{"watch": ["0,0 60,0 60,40 0,40"], "ignore": ["0,0 9,0 9,9"], "empty": "empty.png"},
        **{"start": 0.2, "end": 3, "stride": 2, "resolution": 48, "fps": 25, "patience": 30},
        **{"freeze": 0, "min_length": 0, "gap": 1, "padding": 0},
    },
}


@pytest.fixture(autouse=True)
def jobs(tmp_path, monkeypatch):
    monkeypatch.chdir(extract_archive("jobs", tmp_path))


def read_results(path):
    return {name: data for name, data in read_tree(path).items() if ".jaxdist" not in name}


def assert_keys_only_added(records, stored_records):
    for record, stored in zip(records, stored_records, strict=True):
        assert list(record.items())[: len(stored)] == list(stored.items())


@pytest.mark.parametrize("name", FINISHED_JOBS)
def test_a_finished_job_stays_finished(tmp_path, name):
    expected, stored = (
        read_results(tmp_path / name),
        read_json(tmp_path / name / ".jaxdist/job.json"),
    )
    with pytest.raises(JaxdistError, match="of another input or other settings"):
        jaxdist.segment("input.mp4", name, **FINISHED_JOBS[name] | {"padding": 9})
    for _ in range(2):
        [job] = jaxdist.segment("input.mp4", name, **FINISHED_JOBS[name]).jobs.values()
        assert json.loads(json.dumps(job._asdict())) == stored["result"]
    assert read_results(tmp_path / name) == expected
    assert (tmp_path / name / "events.csv").stat().st_mtime < 1_799_280_000  # When it was stored.


def test_a_finished_batch_keeps_its_summary(tmp_path):
    expected = read_results(tmp_path / "batch")
    jaxdist.segment(["input.mp4", "second.mp4"], "batch", save="report", model="fast", causal=True)
    actual = read_results(tmp_path / "batch")
    assert b'href="second/report.html"' in actual.pop("report.html")
    del expected["report.html"]
    tables = [results.pop("events.csv").splitlines() for results in (actual, expected)]
    assert all(new.startswith(old + b",") for new, old in zip(*tables, strict=True))
    new, old = (json.loads(results.pop("events.json")) for results in (actual, expected))
    assert new["missing"] == old["missing"]
    assert_keys_only_added(new["events"], old["events"])
    assert actual == expected


@pytest.mark.slow
def test_overwrite_replaces_stored_results_but_no_edited_one(tmp_path):
    edited = shutil.copytree("finished", tmp_path / "edited") / "events.csv"
    stored_mtime = edited.stat().st_mtime
    edited.write_text("notes")
    os.utime(edited, (stored_mtime, stored_mtime))
    with pytest.raises(JaxdistError, match=r"events\.csv: was edited"):
        jaxdist.segment("input.mp4", "edited", save="events", overwrite=True)
    jaxdist.segment("input.mp4", "finished", end=0.04, causal=True, overwrite=True)
    assert list(read_results(tmp_path / "finished")) == ["bin000001.png"]


@pytest.mark.slow
def test_an_interrupted_job_continues(tmp_path):
    """Its last checkpoint is at frame 50 of 100, and it has written 69 masks."""
    path = tmp_path / "interrupted"
    stored_mtime = (path / "bin000050.png").stat().st_mtime
    [job] = jaxdist.segment("input.mp4", path, **OPTIONS).jobs.values()
    assert (path / "bin000050.png").stat().st_mtime == stored_mtime
    assert read_results(path).keys() == read_results(tmp_path / "finished").keys()
    assert (read_masks(path) != read_masks(tmp_path / "finished")).mean() < 0.005
    assert [time for event in job.events for time in event[:2]] == pytest.approx(
        [0.5, 1.3, 2.5, 3.3], abs=0.05
    )
    assert open_recording(path / "overlay.mp4").length == job.frames == 100


@pytest.mark.slow
def test_a_live_job_continues(tmp_path, monkeypatch):
    path = tmp_path / "live"
    (path / "clips/event001.mp4").unlink()
    stored_events = read_json(path / "events.json")["events"]
    kept = {name: data for name, data in read_results(path).items() if name[-4:] == ".png"}
    stored_length = open_recording(path / "overlay.mp4").length
    monkeypatch.setattr(receiver, "redact_address", lambda _: "http://127.0.0.1:47613")
    with serve_camera(
        [frame for _, frame in open_recording(tmp_path / "input.mp4").read_numbered_frames()]
    ) as camera:
        [job] = jaxdist.segment(camera.url, path, end=4, **OPTIONS).jobs.values()
    assert kept.items() < read_results(path).items()
    assert_keys_only_added(read_json(path / "events.json")["events"][:2], stored_events[:2])
    assert len(job.events) > len(stored_events) and math.isfinite(job.gaps[0].end)
    assert open_recording(path / "overlay.mp4").length == job.frames > stored_length
    assert not list(path.rglob("*.new.*"))


def test_stored_crack_results_can_be_overwritten(tmp_path):
    extract_archive("cracks", tmp_path)
    jaxdist.cracks("photos", "cracks", overwrite=True)
    assert list(read_results(tmp_path / "cracks")) == ["a.png", "measurements.csv"]
