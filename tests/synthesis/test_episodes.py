import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from jaxdist.config.training import EpisodesConfig
from jaxdist.io.labels import FOREGROUND
from jaxdist.synthesis.episodes.atlas import build_atlas, sample_atlas
from jaxdist.synthesis.episodes.camera import apply_codec
from jaxdist.synthesis.episodes.context import PARAMETER_COUNT, FrameContext
from jaxdist.synthesis.episodes.rendering import Effects, build_sprite_atlas, render_episode
from jaxdist.synthesis.sprites import Sprite
from jaxdist.training.sampling.episodes import PAST_FRAME_COUNT, EpisodeSampler

SHAPE = 48, 64


def make_context(seed, time):
    values = jax.random.uniform(jax.random.key(seed), (PARAMETER_COUNT,))
    return FrameContext(values, jnp.float32(time), jnp.float32(100), SHAPE)


def test_atlas_interpolates_as_scipy_does():
    rng = np.random.default_rng(0)
    clips = [
        rng.integers(256, size=shape, dtype=np.uint8) for shape in [(2, 4, 5, 9), (3, 4, 8, 6)]
    ]
    rows, columns = np.float32(rng.uniform(-2, 9, (2, 10, 10)))
    colours, labels = jax.jit(sample_atlas)(build_atlas(clips), jnp.int32(1), 2, rows, columns)
    for plane, actual, order in zip(clips[1][2], [*colours, labels], [1, 1, 1, 0], strict=True):
        expected = ndimage.map_coordinates(plane, [rows, columns], float, order, mode="nearest")
        np.testing.assert_allclose(actual, expected, atol=0.6)


def test_field_has_unit_variance_and_moves_at_its_velocity():
    @jax.jit
    def draw(seed, time):
        return make_context(seed, time).draw_field(3, velocity=(1, -2), is_fine=True)

    before, after = draw(0, 0), draw(0, 5)
    assert 0.85 < before.std() < 1.15
    np.testing.assert_allclose(after[5:, :-10], before[:-5, 10:], atol=0.05)
    assert abs(np.corrcoef(before.ravel(), draw(1, 0).ravel())[0, 1]) < 0.2


def test_codec_keeps_a_smooth_image_and_removes_fine_chroma():
    rows, columns = np.indices(SHAPE, np.float32)
    smooth = np.stack([60 + rows, 100 + columns, 150 - rows])
    image = smooth + np.float32([0, -40 * 0.114 / 0.587, 40])[:, None, None] * (-1) ** (
        rows + columns
    )
    encode = jax.jit(lambda x: apply_codec(make_context(0, 0), jnp.bool(False), x, 0 * x)[0])
    assert np.abs(encode(image) - smooth).mean(axis=(1, 2)).max() < 5


@pytest.mark.slow
def test_labels_follow_the_objects_and_each_effect_changes_only_the_frames():
    sampler = EpisodeSampler(np.random.default_rng(0), [], EpisodesConfig(64, 16, 4, sprites=1))
    spec = sampler(np.random.default_rng(1)).spec
    square = np.full((9, 9), FOREGROUND, np.uint8)
    sprite = Sprite(np.zeros((3, 9, 9), np.uint8), np.zeros((1, 9, 9), np.float32), square)
    assets = sampler.assets._replace(sprites=build_sprite_atlas([sprite]))
    placements, times = spec.placements, np.arange(PAST_FRAME_COUNT + 16)
    centres = np.full_like(placements.centres, -1e4)
    centres[:, 0] = np.stack([0 * times + 20.5, times + 10.5], axis=1)
    placements = placements._replace(
        sprite_indices=0 * placements.sprite_indices,
        centres=centres,
        scales=np.ones_like(placements.scales),
        is_emissive=np.ones_like(placements.is_emissive),
        camouflage=0 * placements.camouflage,
    )

    def render(**effects):
        changed = spec._replace(effects=Effects(**effects), placements=placements)
        return jax.device_get(jax.jit(render_episode, static_argnums=2)(assets, changed, (64, 64)))

    frames, labels = render()
    positions = np.array([np.argwhere(label).mean(axis=0) for label in labels])
    np.testing.assert_allclose(positions, centres[:, 0], atol=2.5)
    brightness = frames.mean(axis=1)
    assert brightness[labels > 0].mean() < 0.6 * brightness[labels == 0].mean()
    for name in Effects._fields:
        altered_frames, altered_labels = render(**{name: True})
        assert (altered_frames != frames).any(), name
        assert name == "camera_motion" or ((altered_labels > 0) == (labels > 0)).all(), name
