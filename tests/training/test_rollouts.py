import json

import jax
import numpy as np
import pytest

import jaxdist
from jaxdist.config.models import DefaultConfig
from jaxdist.config.training import EpisodesConfig
from jaxdist.models.storage import create_model
from jaxdist.training.recipes import copy_weights
from jaxdist.training.sampling.episodes import PAST_FRAME_COUNT, EpisodeSampler

CONFIG = """
steps = 30
batch = 4
log_every = 10
model = {kind = "default", history = 4, recent_history = 2, widths = [4, 4], depths = [0, 1]}
optimizer.learning_rate = 0.02
episodes = {size = 32, length = 4, snapshots = 2, count = 4, refresh_every = 20, sprites = 10}
"""


def test_episode_depends_only_on_its_generator(scene):
    config = EpisodesConfig(size=32, length=6, snapshots=3, sprites=10)
    sampler = EpisodeSampler(np.random.default_rng(0), [scene], config)
    first, again = ([sampler(np.random.default_rng(seed)) for seed in range(80)] for _ in range(2))
    np.testing.assert_equal(first, again)
    for episode in first:
        assert len(episode.spec.times) == PAST_FRAME_COUNT + 6
        assert episode.spec.window.frame_indices.min() >= 0
    assert {bool(episode.spec.window.is_labelled) for episode in first} == {False, True}


@pytest.mark.slow
def test_copied_weights_ignore_the_added_inputs():
    key, sizes = jax.random.key(0), {"widths": (4, 4), "depths": (0, 1)}
    source = create_model(DefaultConfig(**sizes), key)
    target = create_model(DefaultConfig(recent_history=2, **sizes), jax.random.key(1))
    features = jax.random.uniform(key, (39, 4, 4))
    actual = copy_weights(source, target).network(features)
    np.testing.assert_allclose(actual[..., :4], source.network(features[:27]), atol=1e-5)
    with pytest.raises(jaxdist.JaxdistError, match="initial_model has no"):
        copy_weights(target, source)


@pytest.mark.slow
def test_closed_loop_training_lowers_the_loss(tmp_path):
    (tmp_path / "config.toml").write_text(CONFIG)
    result = jaxdist.train(tmp_path / "config.toml", output=tmp_path / "model.safetensors")
    losses = [json.loads(line)["loss"] for line in result.log.read_text().splitlines()]
    assert losses[-1] < 0.9 * losses[0]
    assert jaxdist.load_model(result.model).config.recent_history == 2
