"""The paths of objects that cross the frame, stop in it, leave it or pass in a stream."""

import numpy as np
from jaxtyping import Float, Int

from jaxdist.synthesis.episodes.rendering import Placements
from jaxdist.synthesis.textures import sample_log_uniform

OBJECT_COUNT = 7
"""The objects that a frame has room for. Those not in use are out of view."""
_OUT_OF_VIEW = -1e4
_GHOST_FRACTION = 0.3

Path = tuple[Int[np.ndarray, " time"], Float[np.ndarray, "time 2"], Float[np.ndarray, " time"]]
"""At each time, the sprite's index, its centre and its scale."""


def sample_placements(
    rng: np.random.Generator,
    times: np.ndarray,
    size: int,
    extents: np.ndarray,
    objects: range,
    object_count: int,
    traffic: range | None,
    *,
    is_traffic_emissive: bool,
) -> Placements:
    """`object_count` separate objects, sometimes a ghost, and optionally a stream of traffic.

    Args:
        extents: the square root of each sprite's area.
        objects: the indices of the sprites to choose from, in order of size. So is `traffic`.
    """
    paths = [_sample_path(rng, times, size, extents, objects) for _ in range(object_count)]
    if rng.random() < _GHOST_FRACTION:
        paths.append(_sample_ghost(rng, times, size, objects))
    separate_count = len(paths)
    if traffic:
        count = int(rng.integers(1, OBJECT_COUNT - separate_count + 1))
        paths += _sample_traffic(rng, times, size, extents, traffic, count)
    unused = 0 * times, np.full((len(times), 2), _OUT_OF_VIEW), np.ones(len(times))
    paths += [unused] * (OBJECT_COUNT - len(paths))
    indices, centres, scales = (np.stack(parts, axis=1) for parts in zip(*paths, strict=True))
    is_emissive = is_traffic_emissive & (np.arange(OBJECT_COUNT) >= separate_count)
    camouflage = rng.uniform(0.3, 0.75, OBJECT_COUNT) * (rng.random(OBJECT_COUNT) < 0.15)
    return Placements(
        indices.astype(np.int32),
        centres.astype(np.float32),
        scales.astype(np.float32),
        np.broadcast_to(is_emissive, scales.shape),
        np.broadcast_to(np.float32(camouflage * ~is_emissive), scales.shape),
    )


def _sample_path(
    rng: np.random.Generator, times: np.ndarray, size: int, extents: np.ndarray, sprites: range
) -> Path:
    index, role, duration = rng.integers(sprites.start, sprites.stop), rng.random(), times[-1]
    speed = sample_log_uniform(rng, 0.4, 5) * (1 + extents[index] / 60)
    elapsed = times - rng.uniform(0, 0.9) * duration
    if role < 0.4:  # It stops, perhaps before the first frame.
        elapsed = np.minimum(elapsed + 0.55 * duration, 0)
    elif role < 0.5:  # It leaves a ghost.
        elapsed = np.maximum(elapsed + 0.4 * duration, 0)
    elif role < 0.58:  # It pauses.
        pause = rng.uniform(0.1, 0.5) * duration
        elapsed = elapsed - np.clip(elapsed, 0, pause)
    elif role < 0.66:  # It walks back and forth.
        period = rng.uniform(60, 300)
        elapsed = np.sin(elapsed * 2 * np.pi / period) * period / (2 * np.pi)
    rates, phases = rng.uniform(0.05, 0.4, 2), rng.uniform(0, 7, 2)
    sway = sample_log_uniform(rng, 0.2, 2) * (rng.random() < 0.4)
    centres = rng.uniform(0, size, 2) + elapsed[:, None] * _sample_velocity(rng, speed)
    centres += sway * np.sin(rates * times[:, None] + phases)
    growth = np.tanh(elapsed * speed / size) * rng.normal(0, 0.15)
    return np.full(len(times), index), centres, rng.uniform(0.85, 1.15) * np.exp(growth)


def _sample_ghost(rng: np.random.Generator, times: np.ndarray, size: int, sprites: range) -> Path:
    """A large object that is stationary until soon after time 0, and then leaves fast."""
    index = sprites[int(rng.uniform(0.35, 1) * len(sprites))]
    velocity = _sample_velocity(rng, sample_log_uniform(rng, 3, 20))
    centres = rng.uniform(0, size, 2) + np.maximum(times - rng.integers(8), 0)[:, None] * velocity
    return np.full(len(times), index), centres, np.ones(len(times))


def _sample_traffic(
    rng: np.random.Generator,
    times: np.ndarray,
    size: int,
    extents: np.ndarray,
    sprites: range,
    count: int,
) -> list[Path]:
    """Objects of similar size along one lane. Each path takes a new sprite for each crossing."""
    rank, perspective = rng.uniform(0, 0.85), rng.normal(0, 0.3)
    extent = extents[sprites[int(rank * len(sprites))]]
    speed = sample_log_uniform(rng, 0.6, 7) * (1 + extent / 60)
    velocity, centre = _sample_velocity(rng, speed), rng.uniform(0.2, 0.8, 2) * size
    paths = []
    for _ in range(count):
        period = (1.5 * size + 6 * extent) / speed * sample_log_uniform(rng, 1, 2.5)
        crossings, elapsed = np.divmod(times + rng.uniform(0, period), period)
        elapsed = (elapsed - period / 2) * rng.uniform(1, 1.3)
        ranks, dy, dx = rng.random((3, 16))[:, crossings.astype(int) % 16]
        indices = sprites.start + ((rank + 0.15 * ranks) * len(sprites)).astype(int)
        offsets = (np.stack([dy, dx], axis=1) - 0.5) * (14 + 2 * extent)
        scales = np.exp(perspective * np.tanh(elapsed * speed / size))
        paths.append((indices, centre + offsets + elapsed[:, None] * velocity, scales))
    return paths


def _sample_velocity(rng: np.random.Generator, speed: float) -> np.ndarray:
    angle = rng.uniform(0, 2 * np.pi)
    return speed * np.array([0.8 * np.sin(angle), np.cos(angle)])
