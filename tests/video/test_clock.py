import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxdist.video.clock import StreamClock

PERIOD = 0.04
CAPTURE_TIMES = 1000 + PERIOD * np.arange(5000)


def convert_timestamps(timestamps, arrivals):
    """Each frame's time, or NaN within the backlog."""
    clock, times, final_count = StreamClock(), np.full(len(arrivals), np.nan), 0
    for index, pair in enumerate(zip(timestamps, arrivals.tolist(), strict=True)):
        pause_seconds = clock.pause_seconds
        times[index] = clock.convert_timestamp(*pair, PERIOD) or np.nan
        times[final_count:index] += clock.pause_seconds - pause_seconds
        final_count = final_count if clock.is_provisional else index + 1
    return times


@given(st.integers(1, 250), st.integers(1, 3), st.floats(-1e4, 1e4), st.floats(0, 1))
def test_segments_keep_their_spacing(segment_length, backlog_count, origin, jitter):
    segments = np.arange(len(CAPTURE_TIMES)) // segment_length
    duration = segment_length * PERIOD
    delays = np.random.default_rng(0).uniform(0, jitter * duration / 2, len(segments))[segments]
    arrivals = 1000 + duration * np.maximum(segments + 1, backlog_count) + delays
    times = convert_timestamps(CAPTURE_TIMES + origin, np.maximum.accumulate(arrivals))
    first = np.isnan(times).sum()
    assert first <= (backlog_count + 1) * segment_length + 25
    assert np.diff(times[first:]) == pytest.approx(PERIOD, rel=0.01)
    assert times[first:] == pytest.approx(CAPTURE_TIMES[first:], abs=jitter * duration / 2 + 0.15)


@pytest.mark.parametrize("rate", [0.997, 1.003])
def test_a_drifting_camera_clock_is_corrected(rate):
    times = convert_timestamps(CAPTURE_TIMES * rate, CAPTURE_TIMES)
    assert times[25:] == pytest.approx(CAPTURE_TIMES[25:], abs=0.1)


@pytest.mark.parametrize("rate", [0, 0.5, 2])
def test_wrong_timestamps_stay_near_the_local_clock(rate):
    times = convert_timestamps(CAPTURE_TIMES * rate, CAPTURE_TIMES)[200:]
    assert (np.diff(times) > 0).all() and times == pytest.approx(CAPTURE_TIMES[200:], abs=6)


@given(st.floats(-1e5, -0.1) | st.floats(2, 1e5), st.integers(1, 200))
def test_a_jump_in_the_timestamps_is_removed(jump, index):
    timestamps = CAPTURE_TIMES[:400] + jump * (np.arange(400) >= index)
    times = convert_timestamps(timestamps, CAPTURE_TIMES[:400])
    assert times[50:] == pytest.approx(CAPTURE_TIMES[50:400], abs=0.11)


@pytest.mark.parametrize("do_timestamps_pause", [False, True])
def test_a_pause_of_the_camera_appears_in_the_times(do_timestamps_pause):
    arrivals = CAPTURE_TIMES + 4 * (np.arange(5000) >= 100)
    times = convert_timestamps(CAPTURE_TIMES if do_timestamps_pause else arrivals, arrivals)
    assert times[25:] == pytest.approx(arrivals[25:], abs=0.11)
    assert (np.diff(times) > 1).sum() == 1


def test_a_pause_between_segments_appears_in_the_times():
    pauses = 14 * (np.arange(5000) >= 300)
    arrivals = 1000 + 3 * (np.arange(5000) // 75 + 1) + pauses
    times = convert_timestamps(CAPTURE_TIMES, arrivals)
    assert times[75:] == pytest.approx((CAPTURE_TIMES + pauses)[75:], abs=0.2)


def test_a_network_stall_leaves_the_times_unchanged():
    arrivals = np.where((CAPTURE_TIMES > 1010) & (CAPTURE_TIMES < 1018), 1018, CAPTURE_TIMES)
    assert convert_timestamps(CAPTURE_TIMES, arrivals)[25:] == pytest.approx(
        CAPTURE_TIMES[25:], abs=0.05
    )


def test_frames_without_timestamps_are_a_period_apart():
    times = convert_timestamps([None] * 100, CAPTURE_TIMES[:100])
    assert times[25:] == pytest.approx(CAPTURE_TIMES[25:100], abs=1e-3)
