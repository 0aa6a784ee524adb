import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

from jaxdist.analysis.counting import LineCounter, ZoneCounter
from jaxdist.analysis.tracking.tracker import TrackedObject
from jaxdist.analysis.trajectories import summarise_trajectory
from jaxdist.config.shapes import parse_shape
from jaxdist.outputs.coco import encode_run_lengths


def run_counter(counter_type, shape_text, points):
    """Pass a 20x20 object through `points`, one a second, storing the state as JSON each time."""
    rows, state = [], None
    for time, (x, y) in enumerate(points):
        counter = counter_type(parse_shape(shape_text, "shape"), (200, 200), state)
        found = TrackedObject(1, round(x) - 10, round(y) - 10, 20, 20, 400, x, y)
        rows += counter.update(time + 1, time, [found])
        state = json.loads(json.dumps(counter.state))
    return rows + counter.get_open_rows()


@pytest.mark.parametrize("line", ["a=100,50 100,150", "a=100,150 100,50"])
@pytest.mark.parametrize(
    ("columns", "directions"),
    [
        ([60, 140], ["right"]),
        ([140, 100, 60, 140], ["left", "right"]),
        ([60, *[95, 105] * 9, 140], ["right"]),
        ([60, *[95, 105] * 9], ["right"]),
        ([60, *[95, 105] * 9, 60], []),
        ([60, 99], []),
    ],
)
def test_an_object_that_hovers_on_a_line_counts_once(line, columns, directions):
    crossings = run_counter(LineCounter, line, [(x, 100) for x in columns])
    assert [crossing.direction for crossing in crossings] == directions


def test_a_crossing_is_interpolated_and_must_lie_between_the_end_points():
    [crossing] = run_counter(LineCounter, "a=50,100 150,100", [(60, 130), (100, 90), (100, 20)])
    assert crossing == (0.75, 2, "a", "up", 1, 90, 100)
    assert run_counter(LineCounter, "a=50,100 150,100", [(170, 130), (170, 20)]) == []


@given(st.lists(st.integers(10, 190), min_size=2, max_size=30))
def test_the_net_count_is_the_change_of_side(columns):
    crossings = run_counter(LineCounter, "a=100.5,0 100.5,200", [(x, 50) for x in columns])
    net_count = sum(1 if crossing.direction == "right" else -1 for crossing in crossings)
    assert net_count == (columns[-1] > 100) - (columns[0] > 100)


def test_jitter_at_a_zones_edge_is_one_entry():
    columns = [20, 102, 98, 102, 150, 20, 150, 150]
    [visit] = run_counter(ZoneCounter, "z=100,0 199,0 199,199 100,199", [(x, 50) for x in columns])
    assert visit == ("z", 1, 2, 5, 1, 7)


@pytest.mark.parametrize("fps", [2, 25, 120])
def test_distance_and_speed_ignore_the_rate_and_jitter(fps):
    """A quarter circle of radius 100 in 4 s, then 20 s at rest."""
    times = np.arange(24 * fps + 1) / fps
    angles = np.minimum(times, 4) * np.pi / 8
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, (2, len(times)))
    x, y = 100 * np.array([np.cos(angles), np.sin(angles)]) + jitter
    summary = summarise_trajectory(zip(times, x, y, strict=True), pixel_size=0.1)
    assert summary == pytest.approx((0, 24, 5 * np.pi, 5 * np.pi / 24, 5 * np.pi / 4), rel=0.07)


@given(st.integers(0, 2**20 - 1), st.integers(0, 2), st.sampled_from([4, 6]))
def test_run_lengths_match_pycocotools(bits, x, height):
    mask, frame = np.reshape([bits >> k & 1 for k in range(20)], (4, 5)) > 0, np.zeros((height, 7))
    frame[height - 4 :, x : x + 5] = mask
    runs = {"size": frame.shape, "counts": encode_run_lengths(mask, x, height - 4, frame.shape)}
    np.testing.assert_array_equal(coco_mask.decode(coco_mask.frPyObjects(runs, height, 7)), frame)
