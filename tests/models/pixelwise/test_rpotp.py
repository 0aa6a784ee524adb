import jax
import numpy as np
import pytest
from scipy.stats import chisquare

from jaxdist import JaxdistError, rpotp

KEY = jax.random.key(0)


def get_sampled_times(key, length, side, pixels=(4, 5)):
    """With a history whose values are its times, the feature tells which were drawn."""
    history = np.zeros((length, *pixels, 3), np.uint8) + np.uint8([0, 1, 2])
    history += np.arange(length, dtype=np.uint8).reshape(-1, 1, 1, 1)
    features = np.asarray(rpotp(key, history, history[0] + np.uint8(7), side=side)) + 7
    assert features.shape == (*pixels, side, side, 3)
    assert (features == features[..., :1]).all()
    return features[..., 0].reshape(-1, side**2).astype(int)


def test_pixels_share_the_frames_and_differ_in_order():
    times = get_sampled_times(KEY, 100, 5)
    assert len(set(times[0])) == 25
    assert (np.sort(times) == np.sort(times[0])).all()
    assert len(np.unique(times, axis=0)) == len(times)


@pytest.mark.slow
def test_short_history_is_cycled():
    assert sorted(np.bincount(get_sampled_times(KEY, 4, 3)[0])) == [2, 2, 2, 3]


def test_result_depends_only_on_the_key():
    assert (get_sampled_times(KEY, 100, 5) == get_sampled_times(KEY, 100, 5)).all()
    assert set(get_sampled_times(KEY, 100, 5)[0]) != set(
        get_sampled_times(jax.random.key(1), 100, 5)[0]
    )


def test_every_frame_is_equally_likely_at_each_position():
    times = get_sampled_times(KEY, 9, 3, (60, 60))
    assert min(chisquare(np.bincount(place)).pvalue for place in times.T) > 1e-4


def test_shapes_must_agree():
    with pytest.raises(JaxdistError, match="cannot have shape"):
        rpotp(KEY, np.zeros((5, 2, 3)), np.zeros((4, 3)))
