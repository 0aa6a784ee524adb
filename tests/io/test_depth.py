import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxdist.io.depth import convert_to_8_bit, estimate_intensity_range

BACKGROUND = np.kron(np.random.default_rng(0).integers(40, 140, (12, 16)), np.ones((4, 4), int))
FRAMES = np.stack([BACKGROUND] * 8)
FRAMES[3:5, 10:22, 20:30] = 230


def convert_frames(frames, samples=None):
    intensity_range = estimate_intensity_range(frames if samples is None else samples)
    return np.stack([convert_to_8_bit(x, intensity_range)[..., 0] for x in frames]).astype(int)


@pytest.mark.parametrize("bit_count", [8, 10, 12, 14, 16, 24, 32])
@pytest.mark.parametrize("has_noise", [False, True])
def test_full_range_data_keeps_its_high_bits(bit_count, has_noise):
    scale = 2 ** (bit_count - 8)
    noise = np.random.default_rng(0).integers(scale, size=FRAMES.shape) * has_noise
    frames = (FRAMES * scale + noise).astype(np.uint16 if bit_count <= 16 else np.uint32)
    np.testing.assert_array_equal(convert_frames(frames), FRAMES)


@pytest.mark.parametrize("frames", [FRAMES // 4 + 150, FRAMES * 0 + 200, (FRAMES > 200) * 30 + 99])
def test_low_contrast_8_bit_data_in_16_bits_is_not_stretched(frames):
    np.testing.assert_array_equal(convert_frames(np.uint16(frames * 257)), frames)


@pytest.mark.parametrize(
    "frames", [np.int16(FRAMES * 257 - 32768), np.int8(FRAMES - 128), FRAMES / 255, FRAMES * 1.0]
)
def test_signed_and_float_nominal_ranges_are_exact(frames):
    np.testing.assert_array_equal(convert_frames(frames), FRAMES)


@given(st.integers(500, 2**31) | st.integers(-(2**30), -500), st.sampled_from([1, 3, 16, 20]))
def test_a_floor_changes_only_the_brightness(floor, step):
    offsets = convert_frames((floor + FRAMES) * step) - FRAMES
    assert np.ptp(offsets) == 0


@pytest.mark.parametrize(("floor", "scale"), [(7000, 1), (0, 16), (0, 64)])
def test_hot_and_dead_pixels_do_not_change_the_range(floor, scale):
    frames = np.uint16(floor + FRAMES * scale)
    expected = estimate_intensity_range(frames)
    frames[:, 5:7, 5:7], frames[:, 30, 9], frames[:, :, 50] = 65535, 0, 0
    assert estimate_intensity_range(frames) == expected


@pytest.mark.parametrize("is_sampled", [False, True])
@pytest.mark.parametrize("scale", [1, 7.3])
def test_a_brief_hot_object_is_visible_and_keeps_the_contrast(is_sampled, scale):
    frames = np.uint16(20000 + np.where(FRAMES == 230, 30000, FRAMES * scale))
    levels = convert_frames(frames, frames if is_sampled else frames[:3])
    assert np.ptp(levels[0]) > 45
    assert levels[3, 15, 25] > levels[0].max() + 30


@pytest.mark.parametrize("scale", [1e-4, 1, 300])
def test_noise_in_a_flat_scene_is_not_amplified(scale):
    frames = np.random.default_rng(0).normal(1000, 1, FRAMES.shape) * scale
    assert convert_frames(frames).std() < 7


def test_non_finite_values_are_ignored():
    frames = np.float32(293 + FRAMES / 100)
    frames[0], frames[1:, 0, :3] = np.nan, (np.nan, np.inf, -np.inf)
    levels = convert_frames(frames)
    assert levels[1, 0, :3].tolist() == [0, 255, 0]
    assert np.corrcoef(levels[1:, 1:].ravel(), FRAMES[1:, 1:].ravel())[0, 1] > 0.999
