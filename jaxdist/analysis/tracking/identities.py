"""Which tracks have identities."""

import numpy as np

from jaxdist.analysis.tracking.association import solve_assignment

TIMEOUT_SECONDS = 2.0
_TENTATIVE_TIMEOUT_SECONDS = 0.1
_TIMEOUT_AGE_RATIO, _MOVING_AGE_RATIO, _MAX_MERGED_SECONDS = 2.0, 8.0, 10.0
_CONFIRMATION_COUNT, _CONFIRMATION_SECONDS = 3, 0.14
_MIN_BODY_FRACTION, _MIN_COLOUR_SIMILARITY, _MAX_JUMP_SIZES = 0.3, 0.7, 4.0
_MAX_COST = 100.0


def find_confirmed_tracks(tracks: np.ndarray, time: float, *, is_gap: bool) -> np.ndarray:
    """The indices of the tracks that have no identity, and have been seen often enough for one."""
    is_old = time - tracks["first_time"] >= (0 if is_gap else _CONFIRMATION_SECONDS)
    is_old |= tracks["observation_count"] >= _CONFIRMATION_COUNT
    return (is_old & (tracks["identity"] == 0) & (tracks["last_time"] == time)).nonzero()[0]


def find_expired_tracks(tracks: np.ndarray, time: float, shape: tuple[int, ...]) -> np.ndarray:
    """Whether each has left the view, or been lost, hidden or merged for too long for its age."""
    ratios = np.where(tracks["motion_time"] > -np.inf, _MOVING_AGE_RATIO, _TIMEOUT_AGE_RATIO)
    max_seconds = ratios * (tracks["separate_time"] - tracks["first_time"])
    timeouts = np.minimum(max_seconds, TIMEOUT_SECONDS)
    timeouts[tracks["identity"] == 0] = _TENTATIVE_TIMEOUT_SECONDS
    is_outside = ((tracks["position"] < 0) | (tracks["position"] > shape[::-1])).any(axis=1)
    merged_seconds = tracks["last_time"] - tracks["separate_time"]
    return (
        (time - tracks["visible_time"] > timeouts)
        | (is_outside & (tracks["last_time"] < time))
        | (merged_seconds > np.minimum(max_seconds, _MAX_MERGED_SECONDS))
    )


def assign_fixed_identities(tracks: np.ndarray, object_count: int, time: float) -> None:
    """Keep the identities from 1 to `object_count` on the tracks most likely to be the objects."""
    identities, areas = tracks["identity"], tracks["area"]
    is_lost = (identities > 0) & (tracks["last_time"] < time)
    tracks["velocity"][is_lost] = 0  # A lost animal is at rest, and has faded from the mask.
    candidates = ((identities == 0) & (tracks["last_time"] == time)).nonzero()[0]
    if not len(candidates):
        return
    min_area = _MIN_BODY_FRACTION * np.median(np.sort(areas)[-object_count:])
    candidates = candidates[areas[candidates] >= min_area]
    candidates = candidates[(-areas[candidates]).argsort(kind="stable")]
    holders = identities.nonzero()[0]
    new, candidates = np.split(candidates, [object_count - len(holders)])
    identities[new] = len(holders) + 1 + np.arange(len(new))
    if not len(holders) or not len(candidates):
        return
    old, young = tracks[holders][:, None], tracks[candidates]
    similarities = np.sqrt(old["histogram"] * young["histogram"]).sum(axis=2)
    is_displaced = (old["separate_time"] < time) & (similarities > _MIN_COLOUR_SIMILARITY)
    # A speck, or the ghost of an animal that rested at the start, yields to one that moves.
    is_false = (old["area"] < min_area) | (
        (old["motion_time"] == -np.inf)
        & (young["motion_time"] == time)
        & (similarities < _MIN_COLOUR_SIMILARITY)
    )
    distances = np.linalg.norm(old["position"] - young["position"], axis=2) / np.sqrt(young["area"])
    is_ready = young["observation_count"] >= _CONFIRMATION_COUNT
    is_allowed = (is_displaced & ((distances < _MAX_JUMP_SIZES) | is_ready)) | (is_false & is_ready)
    matches = solve_assignment(np.where(is_allowed, np.log1p(distances), _MAX_COST), _MAX_COST)
    holders, candidates = holders[matches >= 0], candidates[matches[matches >= 0]]
    identities[candidates], identities[holders] = identities[holders], 0
