import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from jaxdist.analysis.events import Event, EventDetector
from jaxdist.config.jobs import EventsConfig


@given(st.lists(st.booleans(), min_size=30, max_size=30), *[st.integers(0, 3)] * 3)
def test_events_match_a_per_frame_reference(has_motion, min_length, gap, padding):
    times = np.flatnonzero(has_motion)
    covered = np.zeros(30, bool)
    for group in np.split(times, np.flatnonzero(np.diff(times) > gap + 1) + 1):
        if len(group) >= max(min_length, 1):
            covered[max(group[0] - padding, 0) : group[-1] + 1 + padding] = True
    expected = [(x.start, x.stop) for (x,) in ndimage.find_objects(ndimage.label(covered)[0])]
    detector = EventDetector(EventsConfig(min_length, gap, padding), 0)
    for time in range(30):
        settled_time = detector.get_settled_time(time)
        settled = [event[:2] for event in detector.get_events(30) if event.end < settled_time]
        assert settled == expected[: len(settled)]
        assert all(start >= settled_time for start, _ in expected[len(detector.get_events(30)) :])
        if has_motion[time]:
            detector.add_interval(Event(time, time + 1, time, time, 0.1))
    for first_index in range(len(expected) + 1):
        assert [x[:2] for x in detector.get_events(30, first_index)] == expected[first_index:]
