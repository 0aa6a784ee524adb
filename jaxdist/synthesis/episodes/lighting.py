"""Illumination: night, sun and cloud, lamps, headlights, exposure and white balance."""

import jax.numpy as jnp
from jaxtyping import Array

from jaxdist.synthesis.episodes.context import (
    FrameContext,
    Plane,
    Planes,
    compute_soft_step,
    make_channel_values,
)

_LAMP_COUNT = 4


def draw_ambient_light(context: FrameContext, albedo: Planes, is_night: Array) -> Planes:
    """A gain. At night it is dim, tinted and uneven, as under street lamps or an illuminator."""
    tint = make_channel_values(1.1, 1, 0.62) ** context.draw_uniform(-0.6, 1.6)
    falloff = jnp.exp(
        context.draw_uniform(0, 0.55) * context.draw_field(context.draw_uniform(25, 120))
    )
    night = tint * falloff * context.draw_uniform(30, 125) / (albedo.mean() + 10)
    day = jnp.where(
        context.draw_bernoulli(0.5), context.draw_log_uniform(0.5, 1.5) * context.draw_tint(0.07), 1
    )
    return jnp.where(is_night, night, day)


def vary_illumination(context: FrameContext, image: Planes, albedo: Planes, sky: Plane) -> Planes:
    """Sun, clouds or room lights: a gain map that fades in, switches on or fluctuates.

    Only some surfaces are lit directly, so the map follows the outlines in `albedo`.
    """
    level = (albedo * context.draw_tint(0.5)).mean(axis=0)
    threshold = level.mean() + 30 * context.draw_logistic()
    surfaces = jnp.sin((albedo * 0.011 * context.draw_logistic((3, 1, 1))).sum(axis=0) + threshold)
    cast = context.draw_field(context.draw_log_uniform(10, 70), stretch=context.draw_uniform(1, 3))
    cast += 0.3 * context.draw_field(context.draw_log_uniform(2, 8), is_fine=True)
    maps = (
        context.draw_field(context.draw_log_uniform(25, 150)) * 0.6,
        jnp.tanh((level - threshold) / context.draw_uniform(10, 60)),
        surfaces * 0.6,
        compute_soft_step(context.draw_log_uniform(1, 8) * (cast + context.draw_logistic())),
    )
    pattern = context.draw_uniform(0, 1.5) + sum(
        context.draw_bernoulli(0.5) * context.draw_uniform(-0.4, 1) * plane for plane in maps
    )
    pattern += sky * (0.35 * context.draw_logistic() - pattern)
    amount = jnp.where(
        context.draw_bernoulli(0.7),
        context.draw_switch(context.draw_log_uniform(0.5, 100)) - context.draw_uniform(),
        0.5 * context.draw_signal(context.draw_log_uniform(15, 400)),
    )
    strength = context.draw_log_uniform(0.15, 1.1) * jnp.sign(context.draw_logistic())
    log_gain = 1.3 * jnp.tanh(strength * pattern / 1.3) * context.draw_tint(0.13)
    return image * jnp.exp(amount * log_gain)


def add_moving_shadows(context: FrameContext, image: Planes) -> Planes:
    """Of clouds, trees, or objects that are out of view."""
    velocity = context.draw_log_uniform(0.1, 3) * context.draw_logistic((2,))
    shade = context.draw_field(
        context.draw_log_uniform(10, 70),
        context.draw_log_uniform(20, 300),
        (0.5 * velocity[0], velocity[1]),
        stretch=context.draw_uniform(1, 3),
    )
    shade = compute_soft_step(
        context.draw_log_uniform(0.6, 6) * (shade - context.draw_uniform(0, 1.4))
    )
    return image * (1 - context.draw_uniform(0.15, 0.55) * context.draw_tint(0.08) * shade)


def add_lamps(context: FrameContext, image: Planes) -> Planes:
    """Fixtures in view that switch on or off together, or blink, with the light that they cast."""
    shape = _LAMP_COUNT, 1, 1
    dy, dx = (
        (axis - context.draw_uniform(0, side, shape)) / context.draw_log_uniform(1, radius, shape)
        for axis, side, radius in zip(
            (context.rows, context.columns), context.shape, (7, 18), strict=True
        )
    )
    distance = dy**2 + (dx + context.draw_logistic() * 0.5 * dy) ** 2
    distance = jnp.where(context.draw_bernoulli(0.65, shape), distance, 1e6).min(axis=0)
    emission = compute_soft_step(context.draw_log_uniform(0.5, 4) * (1 - distance))
    emission += context.draw_uniform(0, 0.5) / (1 + distance / context.draw_uniform(1, 5))
    gain = context.draw_uniform(0, 1) / (1 + distance / context.draw_log_uniform(5, 100))
    room = 1 + 0.4 * context.draw_field(context.draw_uniform(25, 80))
    gain += context.draw_uniform(-0.5, 1.5).clip(0) * room.clip(0)
    amount = context.draw_switch(context.draw_log_uniform(0.5, 5))
    amount = jnp.where(context.draw_bernoulli(0.4), 1 - amount, amount)
    blinking = context.draw_signal(context.draw_log_uniform(6, 120)) > 0
    amount = jnp.where(context.draw_bernoulli(0.2), blinking, amount)
    lit = image * (1 + amount * gain * context.draw_tint(0.1))
    lit /= 1 + gain.mean() * context.draw_uniform(0.3, 1)
    tint = context.draw_tint(jnp.where(context.draw_bernoulli(0.06), 0.6, 0.04)).clip(0)
    return lit + amount * context.draw_uniform(120, 320) * tint * emission


def add_light_pool(context: FrameContext, image: Planes) -> Planes:
    """A pool of light that sweeps over the scene, from lamps that are out of view."""
    tint = make_channel_values(0.75, 0.85, 1.2) ** context.draw_uniform(-0.8, 2.8)
    period = context.draw_log_uniform(40, 250)
    phase = (context.time + context.draw_uniform(0, period)) % period - period / 2
    centre = context.draw_position() + phase * context.draw_log_uniform(
        1, 6
    ) * context.draw_logistic((2,))
    pool = context.make_spot(
        centre, context.draw_log_uniform(10, 70, (2,)), context.draw_logistic()
    )
    pool = jnp.tanh(context.draw_log_uniform(1, 4) * pool)
    pool *= jnp.minimum(6 * (1 - 2 * jnp.abs(phase) / period), 1)
    return image + tint * pool * (
        context.draw_uniform(0, 0.8) * image + context.draw_uniform(5, 60)
    )


def vary_exposure(context: FrameContext, image: Planes) -> Planes:
    """Drift and steps of exposure and white balance, and the rolling bands of mains flicker."""
    period = context.draw_log_uniform(2, 200)
    log_gain = context.draw_log_uniform(0.01, 0.14) * context.draw_signal(period)
    log_gain += context.draw_log_uniform(0.003, 0.05) * context.draw_signal(period, (3, 1, 1))
    step = context.draw_switch(context.draw_log_uniform(1, 20)) * context.draw_bernoulli(0.3)
    log_gain += step * 0.25 * context.draw_logistic() * context.draw_tint(0.2)
    phase = context.rows / context.draw_uniform(3, 20) + context.draw_uniform() * context.time
    log_gain += context.draw_bernoulli(0.12) * context.draw_uniform(0.02, 0.1) * jnp.sin(phase)
    return image * jnp.exp(log_gain)


def vary_white_balance(context: FrameContext, image: Planes) -> Planes:
    """Mixed light sources: the colour of large areas swings, mostly between blue and yellow."""
    field = context.draw_field(context.draw_log_uniform(15, 150), context.draw_log_uniform(30, 600))
    weights = jnp.clip(context.draw_uniform() + context.draw_uniform(0.1, 0.8) * field, -0.3, 1.3)
    colour = context.draw_tint(0.15) - make_channel_values(1, 1, 0)
    colour += context.draw_uniform(-0.15, 0.5)
    amount = context.draw_log_uniform(5, 28) * context.draw_signal(
        context.draw_log_uniform(12, 400)
    )
    return image + amount * colour * weights * jnp.minimum(image[1] / 60, 1)
