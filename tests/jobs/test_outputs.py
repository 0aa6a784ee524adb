import csv
from fractions import Fraction

import jax
import numpy as np
import pytest
from PIL import Image

import jaxdist
from jaxdist import JaxdistError
from jaxdist.commands.cli import main
from jaxdist.video.encoding import open_encoder
from jaxdist.video.recordings import open_recording
from tests.helpers import compute_f_measure, encode_video, read_json, read_masks

ALL_OUTPUTS = ["masks", "probabilities", "overlay", "objects", "clips", "report", "mot", "coco"]
SHAPES = {"line": "gate=60,0 60,95", "zone": "nest=30,0 90,0 90,95 30,95"}


def read_event_times(directory):
    return [
        x[name] for x in read_json(directory / "events.json")["events"] for name in ("start", "end")
    ]


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


@pytest.fixture(scope="module")
def results(tmp_path_factory, video):
    jaxdist.segment(video, directory := tmp_path_factory.mktemp("results"), save=ALL_OUTPUTS)
    return directory


def test_events_and_their_clips(results, crossings):
    assert read_event_times(results) == pytest.approx([1.5, 3.5, 7.5, 9.5], abs=0.05)
    for row, event in zip(
        read_csv_rows(results / "events.csv"),
        read_json(results / "events.json")["events"],
        strict=True,
    ):
        assert float(row["peak"]) == event["peak"] == pytest.approx((event["peak_frame"] - 1) / 25)
        assert event["peak_share"] == pytest.approx(320 / 96 / 128, rel=0.2)
        clip_frames = np.stack(
            [frame for _, frame in open_recording(results / row["clip"]).read_numbered_frames()]
        )
        first = int(np.ceil(25 * event["start"]))
        event_length = int(np.ceil(25 * event["end"])) - first
        assert 0 <= len(clip_frames) - event_length <= 3  # Those that B-frames refer to.
        assert np.abs(clip_frames[20].astype(int) - crossings[0][first + 20])[40:60].mean() < 8


def test_objects_probabilities_and_the_overlay_agree_with_the_masks(results, crossings):
    masks, objects = read_masks(results), read_json(results / "objects.json")["objects"]
    assert compute_f_measure(masks, crossings[1]) > 0.9
    assert sum(x["area"] for x in objects) == np.count_nonzero(masks)
    assert [
        {k: float(v) for k, v in x.items()} for x in read_csv_rows(results / "objects.csv")
    ] == objects
    [box] = [list(x.values()) for x in objects if x["frame"] == 61]
    assert box[1:6] + box[7:] == pytest.approx([2.4, 45, 40, 16, 20, 52.5, 49.5], abs=2)
    probability_map = np.asarray(Image.open(results / "probability/prob000061.png"))
    np.testing.assert_array_equal(probability_map > 127, masks[60] > 0)
    overlay = open_recording(results / "overlay.mp4")
    assert overlay.times == pytest.approx(np.arange(301) / 25)
    changed = np.abs(
        overlay.read_first_frame([60]).render_frame().astype(int) - crossings[0][60]
    ).max(axis=-1)
    assert changed[masks[60] > 0].mean() > 25 > 3 * changed[:30].mean()


@pytest.mark.slow
def test_a_range_a_stride_and_a_resolution_leave_the_inputs_pixels_and_times(tmp_path, crossings):
    large = encode_video(tmp_path / "large.mp4", crossings[0].repeat(2, 1).repeat(2, 2))
    options = {"start": "0:06", "end": 11, "stride": 3, "resolution": 96, "padding": 0}
    jaxdist.segment(large, tmp_path / "all", save=["masks", "objects", "events"], **options)
    names = sorted(path.name for path in tmp_path.glob("all/bin*"))
    assert names == [f"bin{number:06d}.png" for number in range(151, 276, 3)]
    truths = crossings[1][150:275:3].repeat(2, 1).repeat(2, 2)
    assert compute_f_measure(read_masks(tmp_path / "all"), truths) > 0.9
    [box] = [x for x in read_json(tmp_path / "all/objects.json")["objects"] if x["frame"] == 211]
    assert [box["time"], box["x"], box["y"]] == pytest.approx([8.4, 90, 80], abs=3)
    assert read_event_times(tmp_path / "all") == pytest.approx([8, 9], abs=0.13)
    for name, expected, extra_options in (
        ("left", [8, 8.6], {"watch": ["0,0 120,0 120,191 0,191"]}),
        ("large", [8, 9], {"min_size": 1000}),
        ("huge", [], {"min_size": 1600}),
    ):
        jaxdist.segment(large, tmp_path / name, save="events", **options, **extra_options)
        assert read_event_times(tmp_path / name) == pytest.approx(expected, abs=0.13)


def test_times_are_the_files_own(tmp_path, crossings):
    milliseconds = 90_000 + np.cumsum(np.where(np.arange(300) < 100, 20, 100))
    video = encode_video(tmp_path / "uneven.mkv", crossings[0], milliseconds=milliseconds)
    jaxdist.segment(video, tmp_path / "out", save=["events", "overlay"], padding=0)
    assert read_event_times(tmp_path / "out") == pytest.approx([1, 1.5, 12.08, 14.58], abs=0.11)
    times = open_recording(tmp_path / "out/overlay.mp4").times[:-1]
    assert times == pytest.approx((milliseconds - milliseconds[0]) / 1000)


@pytest.mark.slow
def test_the_empty_scene_and_freezing(tmp_path, crossings):
    Image.fromarray(crossings[0][0]).save(tmp_path / "empty.png")
    video = encode_video(tmp_path / "resting.mp4", [crossings[0][60]] * 200)
    options = {
        "save": "events",
        "empty": tmp_path / "empty.png",
        "patience": 4,
        "padding": 0,
        "trigger": "presence",
    }
    jaxdist.segment(video, tmp_path / "fades", **options)
    jaxdist.segment(video, tmp_path / "stays", freeze=0, **options)
    assert read_event_times(tmp_path / "fades") == pytest.approx([0, 4.4], abs=0.4)
    assert read_event_times(tmp_path / "stays") == [0, 8]


def test_a_batch_names_bad_files_finishes_the_rest_and_sums_them_up(tmp_path, video, crossings):
    (unusual := tmp_path / "=SUM(1) é 50%.mp4").symlink_to(video)
    (tmp_path / "junk.mp4").write_bytes(b"junk" * 999)
    cut = encode_video(tmp_path / "cut.mkv", crossings[0])
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    for _ in range(2):  # A second run recalls the first, faults and all.
        with pytest.raises(JaxdistError) as error:
            jaxdist.segment([tmp_path / "junk.mp4", cut, unusual], tmp_path / "out", save="clips")
        assert error.match(r"junk.mp4: not a video.*\n.*cut.mkv: missing [4-7].\d+ s to 12.00 s")
    table = read_csv_rows(tmp_path / "out/events.csv")
    assert [row["input"] for row in table] == ["'" + unusual.name] * 2 + ["cut.mkv"]
    assert all((tmp_path / "out" / row["clip"].lstrip("'")).exists() for row in table)
    assert read_json(tmp_path / "out/cut/events.json")["missing"][0]["end"] == 12


def test_clips_of_any_length_share_their_compiled_code(tmp_path, crossings, results, caplog):
    videos = [
        encode_video(tmp_path / f"{length}.mp4", crossings[0][:length])
        for length in (1, 7, 31, 57, 90)
    ]
    with jax.log_compiles():
        jaxdist.segment(videos, tmp_path / "out")
    assert "Compiling" not in caplog.text
    assert len(read_masks(tmp_path / "out/57")) == 57


def test_an_output_can_be_added_from_outside(tmp_path, video, monkeypatch):
    class AreaWriter(jaxdist.OutputWriter):
        file_pattern = r"area\.txt"

        def __init__(self, context):
            super().__init__(context)
            self.area = context.checkpoint.get("area", np.array(0))

        def write_frame(self, result):
            self.area = self.area + np.count_nonzero(result.mask)

        def save_state(self):
            return {"area": np.array(self.area)}

        def write_summary(self, *, final):
            self.context.directory.write_bytes("area.txt", b"%d" % self.area)

    monkeypatch.setitem(jaxdist.WRITERS, "area", AreaWriter)
    main(["segment", str(video), "-o", str(tmp_path), "--save", "area", "masks", "--end", "3"])
    assert int((tmp_path / "area.txt").read_text()) == np.count_nonzero(read_masks(tmp_path)) > 0


def test_the_help_names_every_output():
    assert all(name in jaxdist.segment.__doc__ for name in jaxdist.WRITERS)


def test_clips_and_the_overlay_keep_the_sample_aspect_ratio(tmp_path, crossings):
    with open_encoder(tmp_path / "in.mp4", 25, Fraction(2)) as encoder:
        for index, frame in enumerate(crossings[0][:100]):
            encoder.add_frame(index / 25, frame)
    jaxdist.segment(tmp_path / "in.mp4", tmp_path, save=["clips", "overlay"])
    for name in ("overlay.mp4", "clips/event001.mp4"):
        assert open_recording(tmp_path / name).sample_aspect_ratio == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"save": ["mask"]}, "save must be among masks"),
        ({"sensitivity": 50}, "sensitivity must be at most 1"),
        ({"stride": 0}, "stride must be at least 1"),
        ({"start": "noon"}, "start must be seconds or"),
        ({"start": 5, "end": 2}, "must come after start"),
        ({"start": "1:00"}, "no frames in that range; it lasts 12.00 s"),
        ({"watch": "0,0 5,5"}, "three or more corners"),
        ({"watch": "0,0 0.5,0 0.5,1"}, "in pixels, not"),
        ({"watch": "500,0 600,0 600,90"}, "lies outside the frame"),
        ({"ignore": [np.ones((96, 128))]}, "leave nothing"),
        ({"ignore": [np.ones((9, 12))]}, "is 12x9, but the frames are 128x96"),
        ({"line": "gate=1,2 3"}, "line 'gate=1,2 3': expected x,y points"),
        ({"line": "gate=1,2 1,2"}, "line 'gate': needs two points"),
        ({"line": "gate=0,0.5 1,0.5"}, "line 'gate': needs two points, in pixels"),
        ({"line": ["a=0,9 9,9", "a=0,5 9,5"]}, "line 'a': the name is used twice"),
        ({"line": "gate=0,480 640,480"}, "line 'gate': lies outside the 128x96 frame"),
        ({"zone": "nest=0,0 9,9"}, "zone 'nest': needs three or more points"),
        ({"zone": "nest=200,0 300,0 300,9"}, "zone 'nest': lies outside"),
        ({"save": "counts"}, "needs at least one --line"),
        ({"pixel_size": 2}, "--pixel-size and --unit go together"),
        ({"model": "adnn", "patience": 3}, "adnn has no patience"),
    ],
)
def test_a_bad_option_is_named_before_anything_is_written(tmp_path, video, options, message):
    with pytest.raises(JaxdistError, match=message):
        jaxdist.segment(video, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
