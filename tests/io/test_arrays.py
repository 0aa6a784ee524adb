import json

import numpy as np
import pytest

from jaxdist.io.arrays import FrameConverter
from tests.io.test_depth import BACKGROUND, FRAMES


def convert_frames(converter, frames):
    return np.stack([converter(frame)[..., 0] for frame in frames]).astype(int)


@pytest.mark.parametrize(
    ("floor", "dtype"), [(7000, ">u2"), (-3000, np.int16), (10**9, np.int32), (2**31, np.uint32)]
)
def test_a_floor_changes_only_the_brightness(floor, dtype):
    converter = FrameConverter()
    levels = convert_frames(converter, (floor + FRAMES).astype(dtype))
    assert np.ptp((levels - FRAMES)[FRAMES < 230]) == 0
    assert levels[3, 15, 25] > levels[0].max() + 70
    restored = FrameConverter()
    restored.guess = json.loads(json.dumps(converter.guess))
    np.testing.assert_array_equal(
        convert_frames(restored, (floor + FRAMES[3:]).astype(dtype)), levels[3:]
    )


@pytest.mark.parametrize("hot_row_count", [4, 20, 30, 48])
def test_contrast_returns_after_a_hot_object(hot_row_count):
    frames = np.uint16([7000 + BACKGROUND] * 3)
    frames[1, :hot_row_count] += 30000
    levels = convert_frames(FrameConverter(), frames)
    assert np.ptp(levels[2] - BACKGROUND) == 0


def test_a_drifting_floor_is_followed():
    frames = np.uint16([7000 + 10 * index + BACKGROUND for index in range(100)])
    assert convert_frames(FrameConverter(), frames).std(axis=(1, 2)).min() > 0.8 * BACKGROUND.std()


def test_a_blank_first_frame_does_not_set_the_range():
    levels = convert_frames(FrameConverter(), np.uint16([BACKGROUND * 0 + 7000, BACKGROUND + 7000]))
    assert np.ptp(levels[1] - BACKGROUND) == 0


def test_a_stored_white_is_kept_until_a_quarter_of_a_frame_exceeds_it():
    converter = FrameConverter()
    converter.guess = 4095
    converter(np.uint16(FRAMES[3] * 20))
    assert converter.guess == 4095
    converter(np.uint16(FRAMES[3] * 64))
    assert converter.guess == 16383


def test_white_is_a_python_float():
    assert json.dumps(FrameConverter(np.uint16(4095)).white) == "4095.0"
