import numpy as np
import pytest

from jaxdist.analysis.tracking.tracker import MAX_MOTION_LOOKBACK_SECONDS, Tracker
from tests.analysis.tracking.scenes import BACKGROUND, RED, SHAPE, render_boxes


def find_intervals(render, times, gap=1.0):
    tracker, intervals = Tracker(), []
    for time in times:
        tracker.update(*render(time), time)
        if (start := tracker.motion_start) is not None:
            assert 0 <= time - start <= MAX_MOTION_LOOKBACK_SECONDS
            while intervals and start <= intervals[-1][1] + gap:
                start = min(start, intervals.pop()[0])
            intervals.append((start, time))
    return np.reshape(intervals, (-1, 2))


def render_sway(time):
    return render_boxes((70 + 6 * np.sin(3 * time), 40, 20, 24, RED))


def render_blinking(time):
    return render_boxes(*[(70, 40, 12, 12, RED)] * int(time % 1 < 0.5))


def render_rain(time):
    corners = np.random.default_rng(round(100 * time)).random((4, 2)) * SHAPE[::-1]
    return render_boxes(*[(x, y, 2, 12, 255) for x, y in corners])


def render_snow(time):
    return render_boxes(*[(x, (x + 40 * time) % SHAPE[0], 4, 4, 255) for x in range(10, 150, 30)])


def render_beam(time):
    beam = np.exp(-(((np.arange(SHAPE[1]) - 40 * time + 40) / 20) ** 2)) * np.ones((SHAPE[0], 1))
    return (BACKGROUND * (0.4 + 2 * beam[..., None])).clip(0, 255).astype(np.uint8), beam > 0.4


def render_signal_loss(time):
    return (np.zeros((*SHAPE, 3), np.uint8), np.ones(SHAPE)) if 2 < time < 4 else render_boxes()


@pytest.mark.parametrize("fps", [2.5, 25])
@pytest.mark.parametrize(
    "render",
    [render_sway, render_blinking, render_rain, render_snow, render_beam, render_signal_loss],
)
def test_a_nuisance_is_no_motion(render, fps):
    assert not find_intervals(render, np.arange(0, 6, 1 / fps)).size


@pytest.mark.parametrize("fps", [2.5, 10, 25])
def test_an_arrival_and_a_departure_are_motion_but_not_the_rest_between(fps):
    def render(time):
        return render_boxes((40 * (min(time, 3) + max(time - 7, 0)) - 60, 40, 20, 24, RED))

    intervals = find_intervals(render, np.arange(0, 11, 1 / fps))
    assert intervals == pytest.approx(np.array([(1, 3), (7, 9.5)]), abs=0.05 + 2 / fps)


def test_a_small_slow_object_is_motion_throughout():
    times = np.arange(0, 8, 0.1)
    intervals = find_intervals(lambda time: render_boxes((20 + 3 * time, 40, 3, 7, RED)), times)
    assert intervals == pytest.approx(np.array([(0, 8)]), abs=0.5)


def test_an_object_that_fills_the_view_is_motion_while_it_sways():
    def render(time):
        x = 200 * max(2 - time, 0) + 3 * np.sin(4 * time)
        return render_boxes((x + 10, 0, 140, 120, RED), (x + 60, 0, 30, 120, 20))

    intervals = find_intervals(render, np.arange(0, 8, 0.1))
    assert intervals == pytest.approx(np.array([(1.3, 7.9)]), abs=0.5)


def test_an_object_in_one_photograph_is_motion():
    intervals = find_intervals(
        lambda time: render_boxes(*[(70, 40, 20, 24, RED)] * (time == 120)), range(0, 300, 60)
    )
    assert intervals.tolist() == [[120, 120]]
