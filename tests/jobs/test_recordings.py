"""Directories of videos, concatenation, and dates and times."""

import shutil
from datetime import UTC, datetime

import numpy as np
import pytest

import jaxdist
from jaxdist import JaxdistError
from jaxdist.commands.cli import main
from jaxdist.inference import streaming
from jaxdist.jobs import inputs
from jaxdist.outputs.journal import Journal
from jaxdist.video.recordings import open_recording
from tests.helpers import encode_video, read_json, read_tree
from tests.jobs.test_outputs import read_csv_rows, read_event_times
from tests.video.beeps import find_beep_times, write_beeping_video

LOSSLESS = {"g": "25", "qp": "0"}


def write_videos(directory, frames_by_name):
    for name, frames in frames_by_name.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        encode_video(directory / name, frames)
    return directory


def record_opened_names(monkeypatch):
    names = []

    def open_and_record(path, fps):
        names.append(path.name)
        return open_recording(path, fps)

    monkeypatch.setattr(inputs, "open_recording", open_and_record)
    return names


def test_a_card_is_summarised_and_a_rerun_does_only_new_files(tmp_path, crossings, monkeypatch):
    moving, static = crossings[0][35:85], crossings[0][:9]
    card = write_videos(tmp_path / "card", {"100/a.mp4": moving})
    options = {"output": (out := card / "results"), "save": ["report", "summary"]}
    jaxdist.segment(card, **options)
    write_videos(card, {"100/a.avi": static, "101/a.mp4": static, "20240305_213007.mp4": moving})
    (card / "101/é.mp4").write_bytes(b"junk")
    (card / "100/a.THM").write_bytes(b"junk")
    opened_names = record_opened_names(monkeypatch)
    with pytest.raises(JaxdistError, match=r"é\.mp4: not a video.*\n4 of 5 files"):
        jaxdist.segment(card, **options)
    assert opened_names == ["a.avi", "a.mp4", "é.mp4", "20240305_213007.mp4"]
    files = read_json(out / "events.json")["files"]
    assert [(x["input"], x["directory"], x["status"]) for x in files] == [
        ("100/a.mp4", "100/a/", "events"),
        ("100/a.avi", "100/a.avi/", "empty"),
        ("101/a.mp4", "101/a/", "empty"),
        ("101/é.mp4", "101/é/", "failed"),
        ("20240305_213007.mp4", "20240305_213007/", "events"),
    ]
    rows = read_csv_rows(out / "events.csv")
    assert [(x["input"], x["status"]) for x in rows] == [(x["input"], x["status"]) for x in files]
    assert rows[-1]["start_datetime"].startswith("2024-03-05T21:30:07.")
    clip_length = sum(open_recording(out / row["clip"]).length for row in rows if row["clip"])
    assert open_recording(out / "summary.mp4").length == clip_length > 80
    assert all(x["input"] in (out / "report.html").read_text() for x in files)


def test_output_directories_never_collide(tmp_path):
    names = ["a.mp4", "A.avi", "a.mp4.avi", "b.mp4", "b/c.mp4", "summary.mp4", "summary.mov"]
    names += ["events.csv.mp4"]
    job_inputs = inputs.list_tree_inputs(tmp_path, [tmp_path / name for name in names])
    paths = inputs.assign_tree_outputs(tmp_path, job_inputs, out := tmp_path / "out")
    expected = [*names[:4], "b/c", "summary.mp4.results", *names[6:]]
    assert list(paths) == [out / name for name in expected]


def test_an_interrupted_directory_job_ends_as_an_uninterrupted_one(
    tmp_path, crossings, monkeypatch
):
    monkeypatch.setattr(streaming, "CHECKPOINT_FRAME_COUNT", 20)
    card = write_videos(tmp_path / "card", dict.fromkeys(["a.mp4", "b.mp4"], crossings[0][35:85]))
    jaxdist.segment(card, tmp_path / "uninterrupted", save=["report", "summary"])
    commit = Journal.commit

    def interrupt_second_job(journal, checkpoint):
        if (tmp_path / "resumed/b").exists() and journal.frame_count == 40:
            raise KeyboardInterrupt
        commit(journal, checkpoint)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "commit", interrupt_second_job)
        jaxdist.segment(card, tmp_path / "resumed", save=["report", "summary"])
    opened_names = record_opened_names(monkeypatch)
    jaxdist.segment(card, tmp_path / "resumed", save=["report", "summary"])
    assert opened_names == ["b.mp4"]
    assert read_tree(tmp_path / "resumed") == read_tree(tmp_path / "uninterrupted")


def test_a_recording_cut_into_files_gives_the_results_of_the_uncut_one(tmp_path, crossings):
    frames, parts = np.roll(crossings[0], 15, axis=0), tmp_path / "parts"
    metadata = {"creation_time": "2024-03-05T21:30:07Z"}
    options = {"settings": LOSSLESS, "metadata": metadata}
    parts.mkdir()
    whole = write_beeping_video(tmp_path / "whole.mp4", frames, [], **options)
    for index in range(4):
        part = frames[75 * index :][:75]
        write_beeping_video(parts / f"part{index + 8}.mp4", part, [0.2], **options)
    for source, name in ((whole, "uncut"), (parts, "cut")):
        line = "gate=60,0 60,95"
        jaxdist.segment(source, tmp_path / name, save="clips", concatenate=True, line=line)
    for table in ("crossings.csv", "events.csv"):
        uncut, cut = (read_csv_rows(tmp_path / name / table) for name in ("uncut", "cut"))
        origins = [(row.pop("file"), float(row.pop("offset"))) for row in cut]
        assert cut == [{key: row[key] for key in cut[0]} for row in uncut]
    starts = [float(row["start"]) for row in cut]
    assert origins == [("part8.mp4", starts[0]), ("part10.mp4", pytest.approx(starts[1] - 6))]
    for row, start, beep_time in zip(cut, starts, (3.2, 9.2), strict=True):
        actual = find_beep_times(tmp_path / "cut" / row["clip"])
        assert actual == pytest.approx([beep_time - start], abs=0.045)


def test_a_break_is_missing_but_only_damage_is_an_error(tmp_path, crossings):
    names = ["z_20240305_235958.mp4", "a_20240307_000000.mp4"]
    card = write_videos(tmp_path / "card", dict.fromkeys(names, crossings[0][25:65]))
    save = ["report", "overlay", "summary"]
    [job] = jaxdist.segment(card, tmp_path / "out", concatenate=True, save=save).jobs.values()
    assert job.gaps == [(1.6, 86402, "not recorded")]
    events = read_json(tmp_path / "out/events.json")["events"]
    assert [(x["file"], x["peak_datetime"][:18]) for x in events] == [
        (names[0], "2024-03-05T23:59:5"),
        (names[1], "2024-03-07T00:00:0"),
    ]
    assert open_recording(tmp_path / "out/overlay.mp4").times[-1] == pytest.approx(3.2)
    (card / "0.mp4").write_bytes(b"junk")
    for _ in range(2):
        with pytest.raises(JaxdistError, match=r"0\.mp4: not a video"):
            jaxdist.segment(card, tmp_path / "damaged", concatenate=True, save="events")
    assert read_event_times(tmp_path / "damaged") == read_event_times(tmp_path / "out")


def test_a_start_time_may_be_text_a_datetime_or_a_toml_value(tmp_path, video):
    (settings := tmp_path / "settings.toml").write_text("start_time = 2024-03-05T21:30:00Z")
    command = ["segment", str(video), "-o", str(out := tmp_path / "out"), "--save", "events"]
    main([*command, "--start", "1", "--end", "3", "--start-time", "2024-03-05 21:30Z"])
    for options in ({"config": settings}, {"start_time": datetime(2024, 3, 5, 21, 30, tzinfo=UTC)}):
        jaxdist.segment(video, out, save="events", start=1, end=3, **options)  # The same job.
    [row] = read_csv_rows(out / "events.csv")
    assert row["end_datetime"] == "2024-03-05T21:30:03.000+00:00"
    assert (row["file"], row["time_source"]) == ("yard.mp4", "start_time option")
    with pytest.raises(JaxdistError, match="start_time must be like"):
        jaxdist.segment(video, out, start_time="21:30")
    with pytest.raises(JaxdistError, match="is for one recording"):
        jaxdist.segment([video, shutil.copy(video, tmp_path / "b.mp4")], out, start_time="20240305")
