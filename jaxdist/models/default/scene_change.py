"""Detect a permanent change of the background: a cut, a lamp, or a switch to infrared."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Scalar

MIN_MATCH_FRACTION = 0.1
"""Below this fraction of matching template patches, a frame may show another scene."""
_CONFIRMATION_SECONDS = 0.5
_MAX_STATIC_FRACTION = 0.55


class SceneChangeState(NamedTuple):
    activity: Scalar
    """Moving average of the fraction of blocks that change between frames."""
    baseline_fraction: Scalar
    """The foreground fraction before the alert."""
    alert_seconds: Scalar
    """Time left, after an abrupt change, in which a small static foreground is evidence."""
    evidence: Scalar
    """Reaches 1 after `_CONFIRMATION_SECONDS`, and at least two frames."""

    @property
    def is_cut(self) -> Bool[Scalar, ""]:
        return self.evidence >= 1


def init_scene_change() -> SceneChangeState:
    return SceneChangeState(*jnp.float32([0.2, 0, 0, 0]))


def update_scene_change(
    state: SceneChangeState,
    foreground: Bool[Array, "rows columns"],
    static: Bool[Array, "rows columns"],
    match: Scalar,
    period: Scalar,
) -> SceneChangeState:
    masks = foreground, foreground & static, ~static
    foreground_fraction, static_fraction, changed = (
        jnp.float32(mask[::4, ::4]).mean() for mask in masks
    )
    is_abrupt = changed > 0.3 + 3 * state.activity
    alert_seconds = jnp.where(
        is_abrupt, 2 * _CONFIRMATION_SECONDS + period, jnp.maximum(state.alert_seconds - period, 0)
    )
    max_fraction = jnp.minimum(
        jnp.where(alert_seconds > 0, 0.05 + 2 * state.baseline_fraction, 1), _MAX_STATIC_FRACTION
    )
    suspect = (match < MIN_MATCH_FRACTION) | (static_fraction > max_fraction)
    return SceneChangeState(
        activity=state.activity + (changed - state.activity) / 15,
        baseline_fraction=jnp.where(
            alert_seconds > 0, state.baseline_fraction, foreground_fraction
        ),
        alert_seconds=alert_seconds * ~state.is_cut,
        evidence=(state.evidence + jnp.minimum(period / _CONFIRMATION_SECONDS, 0.5))
        * (suspect & ~state.is_cut),
    )
