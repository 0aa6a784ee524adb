import numpy as np
import pytest
from safetensors.numpy import load, save

from jaxdist.analysis.objects import find_objects
from jaxdist.analysis.tracking.tracker import Tracker
from jaxdist.errors import JaxdistError
from tests.analysis.tracking.scenes import BLUE, RED, SHAPE, render_boxes, render_crossing
from tests.helpers import make_box_scene


def track_scene(render, seconds, fps=10, **options):
    tracker = Tracker(fps=fps, **options)
    return [tracker.update(*render(time)) for time in np.arange(0, seconds, 1 / fps)]


def get_identities(results):
    return {item.track for objects in results for item in objects}


def test_a_crossing_box_is_one_moving_track():
    tracker, scene = Tracker(), make_box_scene(range(0, 100, 4))
    results = [tracker.update(*pair) for pair in zip(*scene, strict=True)]
    assert get_identities(results) == {1}
    assert results[-1] == [(1, 96, 40, 16, 20, 320, 103.5, 49.5)]
    assert tracker.get_object_mask(1).all()
    assert tracker.motion_start is not None


def test_a_separate_object_is_measured_as_find_objects_does_with_a_smaller_grey_frame():
    frame, mask = render_boxes((20, 30, 9, 20, RED), (25, 45, 20, 7, RED))
    tracker = Tracker(object_count=1)
    [item] = tracker.update(frame[::2, ::2, 0], mask)
    assert [item[1:]] == find_objects(mask)
    assert (tracker.get_object_mask(1) == mask[30:52, 20:45]).all()


@pytest.mark.parametrize("fps", [2.5, 10, 30])
@pytest.mark.parametrize("object_count", [None, 2])
def test_merged_objects_keep_their_identities(fps, object_count):
    results = track_scene(render_crossing, 4, fps, object_count=object_count)
    assert all([item.track for item in objects] == [1, 2] for objects in results[2:])
    assert results[2][0].x < 80 < results[-1][0].x


def test_the_masks_of_touching_objects_divide_their_blob():
    tracker = Tracker(fps=10)
    for index in range(19):
        objects = tracker.update(*render_crossing(index / 10))
    counts = np.zeros(SHAPE, int)
    for track, x, y, width, height, *_ in objects:
        counts[y : y + height, x : x + width] += tracker.get_object_mask(track)
    assert counts.max() == 1
    assert counts.sum() > 0.9 * render_crossing(1.8)[1].sum()


@pytest.mark.parametrize("obstacle", [np.s_[:, 70:74], np.s_[:, 60:100], np.s_[50:60, 50:120]])
def test_an_obstacle_makes_no_second_track(obstacle):
    def render(time):
        frame, mask = render_boxes((5 + 30 * time, 40, 16, 30, RED))
        mask[obstacle] = False
        return frame, mask

    assert get_identities(track_scene(render, 4.5)) == {1}


def test_objects_that_arrive_together_get_a_track_each_when_they_part():
    def render(time):
        return render_boxes((60 - 8 * time, 40, 16, 30, RED), (68 + 8 * time, 40, 16, 30, BLUE))

    assert [item.width for item in track_scene(render, 3)[-1]] == [16, 16]


def test_counted_animals_are_not_joined_as_fragments():
    def render(time):
        x = 10 + 20 * time
        return render_boxes((x, 40, 16, 16, RED), (x, 58 + 30 * max(1 - time, 0), 16, 16, RED))

    assert [item.height for item in track_scene(render, 3, object_count=2)[-1]] == [16, 16]


def test_an_identity_is_not_reused():
    tracker = Tracker()
    for time, x in (0, 10), (0.2, 12), (60, 120):
        objects = tracker.update(*render_boxes((x, 40, 16, 30, RED)), time)
    assert [item.track for item in objects] == tracker.live_tracks == [2]


def test_a_counted_animal_keeps_its_row_while_its_mask_has_faded():
    def render(time):
        x = 10 + 20 * (min(time, 2) + max(time - 10, 0))
        frame, mask = render_boxes((x, 40, 16, 16, RED))
        return frame, mask & (not 4 < time < 10.5)

    results = track_scene(render, 12, object_count=1)
    assert [objects[0].x for objects in results[20:100]] == pytest.approx([50] * 80, abs=1)
    assert results[-1][0][:2] == (1, 88)


@pytest.mark.parametrize("object_count", [None, 2])
def test_a_stored_state_continues_exactly(object_count):
    tracker, resumed = Tracker(object_count=object_count), Tracker(object_count=object_count)
    for time in np.arange(0, 8, 0.1):
        arrays, resumed = load(save(resumed.export_state())), Tracker(object_count=object_count)
        resumed.import_state(arrays)
        pair = render_crossing(time)
        assert resumed.update(*pair, time) == tracker.update(*pair, time)
        assert resumed.motion_start == tracker.motion_start


def test_the_state_is_bounded_under_thousands_of_specks():
    rng, tracker = np.random.default_rng(0), Tracker(min_size=1)
    for _ in range(12):
        tracker.update(
            rng.integers(256, size=(240, 320), dtype=np.uint8), rng.random((240, 320)) < 0.1
        )
    assert sum(array.nbytes for array in tracker.export_state().values()) < 2**20


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mask": np.zeros((*SHAPE, 3))}, "a mask must be"),
        ({"mask": np.zeros((9, 9))}, "keep the shapes"),
        ({"frame": np.zeros(SHAPE)}, "uint8"),
        ({"frame": None}, "uint8"),
        ({"time": 0.5}, "must not decrease"),
        ({"time": float("nan")}, "time"),
    ],
)
def test_bad_input_is_named(change, message):
    tracker, (frame, mask) = Tracker(), render_boxes()
    tracker.update(frame, mask, 1)
    with pytest.raises(JaxdistError, match=message):
        tracker.update(**{"frame": frame, "mask": mask, "time": 2} | change)
