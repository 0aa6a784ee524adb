"""A synthetic night and weather test set, passed through H.264.

It shares its effects with training, but not its seeds, its clip length or its backgrounds.
"""

import tempfile
from functools import cache
from pathlib import Path

import jax
import numpy as np

from benchmarks.scenes import Scene
from jaxdist.config.training import EpisodesConfig
from jaxdist.io.labels import FOREGROUND
from jaxdist.synthesis.episodes.rendering import Effects, render_episode
from jaxdist.training.sampling.episodes import PAST_FRAME_COUNT, EpisodeSampler
from jaxdist.video.encoding import write_video
from jaxdist.video.recordings import open_recording

FRAME_COUNT, UNSCORED_FRAME_COUNT, SIDE = 300, 100, 160
_MIN_FOREGROUND_FRACTION, _MAX_FOREGROUND_FRACTION = 0.003, 0.1

NIGHT_SCENES = {
    "wet road": Effects(night=True, light_pools=True, white_balance=True),
    "spray": Effects(spray=True, water=True),
    "lamps in view": Effects(lamps=True),
    "sun and cloud": Effects(sky=True, illumination=True, exposure=True),
    "night rain": Effects(night=True, precipitation=True, light_pools=True),
    "infrared and webs": Effects(night=True, grey=True, lens_clutter=True),
}


@cache
def get_sampler() -> EpisodeSampler:
    config = EpisodesConfig(size=SIDE, length=FRAME_COUNT, sprites=300)
    return EpisodeSampler(np.random.default_rng(list(b"night test set")), [], config)


def make_night_scene(name: str, seed: int) -> Scene:
    """The first episode from `seed` that is at the full frame rate and has enough foreground."""
    rng, sampler = np.random.default_rng([seed, *name.encode()]), get_sampler()
    render = jax.jit(render_episode, static_argnames="shape")
    while True:
        spec = sampler(rng).spec._replace(effects=NIGHT_SCENES[name])
        has_vehicles = spec.placements.is_emissive.any()
        if spec.times[-1] != FRAME_COUNT - 1 or has_vehicles != (name == "wet road"):
            continue
        clip = jax.device_get(render(sampler.assets, spec, (SIDE, SIDE)))
        frames, labels = (part[PAST_FRAME_COUNT:] for part in clip)
        scored, hidden = labels[UNSCORED_FRAME_COUNT:] == FOREGROUND, labels[0] == FOREGROUND
        # An object that never leaves its first position is background to a causal method.
        is_fair = scored[:, hidden].sum() < 0.2 * scored.sum()
        if is_fair and _MIN_FOREGROUND_FRACTION < scored.mean() < _MAX_FOREGROUND_FRACTION:
            break
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "scene.mp4")
        write_video(path, np.ascontiguousarray(np.moveaxis(frames, 1, -1)), 25)
        decoded = [frame for _, frame in open_recording(path).read_numbered_frames()]
    return Scene(name, decoded, [None] * UNSCORED_FRAME_COUNT + list(labels[UNSCORED_FRAME_COUNT:]))
