import motmetrics
import numpy as np
import pytest
from pycocotools.coco import COCO

import jaxdist
from jaxdist.commands.cli import main
from tests.helpers import compute_f_measure, encode_video, make_box_scene, read_json
from tests.jobs.test_outputs import read_csv_rows


@pytest.fixture(scope="module")
def results(tmp_path_factory, video):
    """The box moves right at 100 pixels a second, and its centroid is at x = 60 after 0.475 s."""
    directory = tmp_path_factory.mktemp("tracks")
    shapes = ["--line", "=gate=60,0 60,95", "--zone", "nest=30,0 90,0 90,95 30,95"]
    options = "--line 0,9,127,9 --save mot coco --pixel-size 0.5 --unit mm"
    main(["segment", str(video), "-o", str(directory), *shapes, *options.split()])
    return directory


def test_each_crossing_is_one_track_with_its_speed(results):
    rows = read_csv_rows(results / "tracks.csv")
    [row] = [list(map(float, row.values())) for row in rows if row["frame"] == "61"]
    assert row[:7] + row[8:] == pytest.approx([61, 2.4, 1, 45, 40, 16, 20, 52.5, 49.5], abs=2)
    summaries = read_csv_rows(results / "track_summary.csv")
    assert [(row["track"], row["unit"]) for row in summaries] == [("1", "mm"), ("2", "mm")]
    for row in summaries:
        assert [float(row["mean_speed"]), float(row["peak_speed"])] == pytest.approx([50, 50], 0.1)


def test_lines_and_zones_are_counted_and_their_names_stay_text(results):
    assert [list(row.values()) for row in read_csv_rows(results / "counts.csv")] == [
        *(["'=gate", "left", "0"], ["'=gate", "right", "2"]),
        *(["line2", "up", "0"], ["line2", "down", "0"]),
    ]
    times = [float(row["time"]) for row in read_csv_rows(results / "crossings.csv")]
    assert times == pytest.approx([2.475, 8.475], abs=0.02)
    visits = [(x["entries"], float(x["seconds"])) for x in read_csv_rows(results / "zones.csv")]
    assert visits == [("1", pytest.approx(0.6, abs=0.05))] * 2


def test_motmetrics_and_pycocotools_load_the_exports(results, crossings):
    rows = read_csv_rows(results / "tracks.csv")
    table = motmetrics.io.loadtxt(results / "mot.txt").reset_index()
    expected = [[float(row[key]) for key in ("frame", "track", "x", "y", "width")] for row in rows]
    assert table[["FrameId", "Id", "X", "Y", "Width"]].to_numpy().tolist() == expected
    coco = COCO(results / "coco.json")
    [annotation] = coco.loadAnns(coco.getAnnIds(imgIds=61))
    assert (len(coco.imgs), len(coco.anns), annotation["track_id"]) == (300, len(rows), 1)
    assert compute_f_measure(coco.annToMask(annotation), crossings[1][60]) > 0.9


def test_a_parked_object_is_an_event_only_by_presence(tmp_path):
    frames, _ = make_box_scene([None] * 100 + list(range(0, 100, 4)) + [100] * 150)
    video = encode_video(tmp_path / "parks.mp4", frames)
    for trigger, end in {"motion": 5, "presence": 11}.items():
        options = {"trigger": trigger, "padding": 0, "causal": True}
        jaxdist.segment(video, tmp_path / trigger, save="events", **options)
        [event] = read_json(tmp_path / trigger / "events.json")["events"]
        np.testing.assert_allclose([event["start"], event["end"]], [4, end], atol=0.5)
