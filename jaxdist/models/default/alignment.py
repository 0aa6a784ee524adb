"""Estimate camera shake, pan and zoom, by registering each frame to the background."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Scalar

from jaxdist.models.default.warping import (
    IDENTITY,
    Homography,
    compute_corner_displacement,
    invert_homography,
    is_non_identity,
    warp_image,
)
from jaxdist.models.ops.blocks import Blocks
from jaxdist.models.ops.control import run_if
from jaxdist.models.ops.planes import compute_brightness, compute_cell_means, make_cell_matrix

Template = Float[Array, "_ _"]

_TEMPLATE_PIXELS = 2400
_PATCH_SIZE = 4
_NOISE_ENERGY = 0.006**2
_MIN_AGREEMENT = 0.6
_MIN_STEP_PIXELS, _MIN_WARP_PIXELS = 0.5, 0.8
_MAX_STEP_FRACTION = 0.3
_MIN_TEXTURED_FRACTION = 0.6
_MIN_VOTE_SPREAD = 0.17
"""Votes that fill the frame have a spread of 0.29; votes that fill half of each side, 0.14."""
_MAX_ITERATIONS = 4
_MIN_EXPLAINED_FRACTION = 0.15


class _Fit(NamedTuple):
    """A frame's warped template, compared with the background's."""

    warped: Template
    inside: Bool[Array, "_ _"]
    error: Float[Array, "_ _"]
    energy: Float[Array, "_ _"]
    """For each patch, the mean square of the templates' difference, and the sum of their own."""

    @property
    def agreement(self) -> Float[Array, "_ _"]:
        """1 for the same pattern, and about 0 for unrelated ones or none."""
        return (self.energy - self.error) / (self.energy + _NOISE_ENERGY)


class _Search(NamedTuple):
    homography: Homography
    fit: _Fit
    step: Homography
    iteration: Scalar


@jax.default_matmul_precision("highest")
def compute_template(blocks: Blocks) -> Template:
    """A small band-pass image, normalised to be invariant to illumination."""
    cell = _get_cell_size(blocks.shape[1:]) // 2
    sharp, soft = (
        _make_blur_matrix(blocks.shape[1], cell, width)
        @ compute_brightness(blocks)
        @ _make_blur_matrix(blocks.shape[2], cell, width).T
        for width in (0.7, 3)
    )
    return (sharp - soft) / (soft + 24)


@partial(jax.jit, static_argnames="require_spread")
@jax.default_matmul_precision("highest")
def estimate_homography(
    background: Template, frame: Blocks, homography: Homography, *, require_spread: bool = True
) -> tuple[Homography, Scalar]:
    """Refine the previous `homography`. Also returns the fraction of patches that match.

    Phase correlation finds the shift, and Gauss-Newton steps find the rest. Either can lock
    onto an object, so the patches then vote on whether the camera moved. With
    `require_spread`, votes on a plain background must span the frame, as one object's do not.
    """
    shape, cell, current = (
        (2 * frame.shape[1], 2 * frame.shape[2]),
        _get_cell_size(frame.shape[1:]),
        compute_template(frame),
    )
    if min(background.shape) < 3 * _PATCH_SIZE:
        return homography, jnp.float32(1)

    def fit(homography: Homography) -> _Fit:
        warped, inside = warp_image(current, homography, cell)
        squares = jnp.stack([(warped - background) ** 2, warped**2 + background**2]) * inside
        return _Fit(warped, inside, *compute_cell_means(squares, _PATCH_SIZE))

    def get_displacement(homography: Homography) -> Scalar:
        return jnp.abs(compute_corner_displacement(homography, shape)).max()

    before, textured = (
        fit(homography),
        compute_cell_means(background**2, _PATCH_SIZE) > 2 * _NOISE_ENERGY,
    )

    def get_match_fraction(fit: _Fit) -> Scalar:
        # A textureless background counts as a full match.
        fraction = jnp.mean(textured & (fit.agreement > _MIN_AGREEMENT)) / (textured.mean() + 1e-6)
        return jnp.where(textured.mean() > 0.15, fraction, 1)

    def should_continue(search: _Search) -> Scalar:
        return (get_displacement(search.step) > _MIN_STEP_PIXELS) & (
            search.iteration < _MAX_ITERATIONS
        )

    def iterate(search: _Search) -> _Search:
        homography = search.homography @ search.step
        after = fit(homography)
        return _Search(
            homography, after, _compute_step(background, after, cell), search.iteration + 1
        )

    def correlate(step: Homography) -> Homography:
        shift = _estimate_shift(background, before.warped * before.inside, cell)
        return jnp.where(is_non_identity(shift), shift, step)

    step = run_if(
        get_match_fraction(before) < 0.6, correlate, _compute_step(background, before, cell)
    )
    search = jax.lax.while_loop(
        should_continue, iterate, _Search(homography, before, step, jnp.int32(0))
    )
    estimate = search.homography @ search.step
    estimate = jnp.where(
        get_displacement(estimate) < _MIN_WARP_PIXELS, IDENTITY, estimate / estimate[2, 2]
    )
    votes = _collect_votes(search.fit, before)
    moved = votes.mean() > 2 * _collect_votes(before, search.fit).mean() + 0.06
    if require_spread:
        is_plain = textured.mean() < _MIN_TEXTURED_FRACTION
        edges = jnp.square(jnp.stack(jnp.gradient(background))).sum(axis=0)
        spread = _compute_spread(votes * compute_cell_means(edges, _PATCH_SIZE))
        moved &= ~is_plain | (spread > _MIN_VOTE_SPREAD)
    moved &= get_displacement(invert_homography(homography) @ estimate) < _MAX_STEP_FRACTION * max(
        shape
    )
    return jnp.where(moved, estimate, homography), jnp.where(
        moved, get_match_fraction(search.fit), get_match_fraction(before)
    )


def _collect_votes(fit: _Fit, alternative: _Fit) -> Bool[Array, "_ _"]:
    """The patches that clearly prefer `fit`."""
    is_better = fit.error < 0.7 * alternative.error - _NOISE_ENERGY / 8
    return (fit.agreement > _MIN_AGREEMENT) & is_better


def _compute_spread(weights: Float[Array, "_ _"]) -> Scalar:
    """The greater weighted standard deviation of x and y, as a fraction of that side."""
    positions = np.indices(weights.shape, np.float32) / np.reshape(weights.shape, (2, 1, 1))
    moments = jnp.float32(np.stack([positions, positions**2])) * weights
    mean, mean_square = moments.sum(axis=(2, 3)) / (weights.sum() + 1e-12)
    return jnp.sqrt(jnp.abs(mean_square - mean**2).max())


def _compute_step(background: Template, fit: _Fit, cell: int) -> Homography:
    """One inverse-compositional Gauss-Newton step, weighted by patch agreement."""
    height, width = background.shape
    radius = max(height, width) / 2
    x = (np.arange(width, dtype=np.float32) + 0.5 - width / 2) / radius
    y = (np.arange(height, dtype=np.float32)[:, None] + 0.5 - height / 2) / radius
    dy, dx = _make_gradient_matrix(height) @ background, background @ _make_gradient_matrix(width).T
    radial = dx * x + dy * y
    jacobian = [dx * x, dx * y, dx, dy * x, dy * y, dy, -radial * x, -radial * y]
    terms = jnp.stack([*jacobian, (fit.warped - background) / radius]).reshape(9, -1)
    patch_weights = jnp.maximum(fit.agreement, 0) ** 4 / (fit.energy + 8 * _NOISE_ENERGY)
    weights = (
        make_cell_matrix(height, _PATCH_SIZE).T
        @ patch_weights
        @ make_cell_matrix(width, _PATCH_SIZE)
        * fit.inside
    )
    system = (terms * weights.ravel()) @ terms.T
    # Translation is damped less than the affine and perspective terms.
    damping = jnp.diag(jnp.float32([1, 1, 0.2, 1, 1, 0.2, 2, 2, 0]))[:8] * 1e-4 * background.size
    step = _solve_system(system[:8] + damping)
    # A step that would explain little of the error comes from noise or from objects.
    change = jnp.append(
        step * (step @ system[8, :8] > _MIN_EXPLAINED_FRACTION * system[8, 8]), 0
    ).reshape(3, 3)
    centring = np.array([[1, 0, -width / 2], [0, 1, -height / 2], [0, 0, radius]])
    centring = centring @ np.diag([1 / cell, 1 / cell, 1])
    return -jnp.float32(np.linalg.inv(centring)) @ change @ jnp.float32(centring) + IDENTITY


def _solve_system(system: Float[Array, "8 9"]) -> Float[Array, " 8"]:
    """Gauss-Jordan elimination. `jnp.linalg` would import SciPy at the start of every run."""

    def eliminate(index: Array, system: Array) -> Array:
        pivot = system[index] / system[index, index]
        return (system - system[:, index, None] * pivot).at[index].set(pivot)

    return jax.lax.fori_loop(0, 8, eliminate, system)[:, 8]


def _estimate_shift(background: Template, warped: Template, cell: int) -> Homography:
    """The shift between two templates, in whole template pixels, by phase correlation."""
    shape = np.array(warped.shape)
    window = np.outer(*map(np.hanning, shape)).astype(np.float32) ** 0.5
    current, reference = jnp.fft.rfft2(jnp.stack([warped, background]) * window)
    cross = current * reference.conj()
    match = jnp.fft.irfft2(
        cross * jax.lax.rsqrt(cross.real**2 + cross.imag**2 + 0.01), warped.shape
    )
    # A large textured object makes a peak too, but then the unmoved background keeps its own.
    peak = jnp.where(match[0, 0] > 0.4 * match.max(), 0, match.argmax())
    steps = (jnp.stack(jnp.unravel_index(peak, warped.shape)) + shape // 2) % shape - shape // 2
    return jnp.asarray(IDENTITY).at[:2, 2].set(steps[::-1] * float(cell))


def _get_cell_size(shape: tuple[int, ...]) -> int:
    """Frame pixels per template pixel, for a block grid of `shape`."""
    return 2 * min(max(math.ceil(math.sqrt(math.prod(shape) / _TEMPLATE_PIXELS)), 2), 4)


def _make_blur_matrix(side: int, step: int, width: float) -> np.ndarray:
    offsets = np.arange(max(side // step, 1))[:, None] + 0.5 - (np.arange(side) + 0.5) / step
    weights = np.exp(-0.5 * (offsets / width) ** 2) * (np.abs(offsets) < 4 * width)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _make_gradient_matrix(side: int) -> np.ndarray:
    return np.asarray(np.gradient(np.eye(side), axis=0), np.float32)
