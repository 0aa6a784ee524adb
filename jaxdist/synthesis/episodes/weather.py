"""Background that moves: foliage, water, machinery, clouds, spray, rain and insects."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxdist.synthesis.episodes.context import (
    FrameContext,
    Plane,
    Planes,
    compute_soft_step,
    make_channel_values,
)

_JET_COUNT = 4


def draw_sway(context: FrameContext) -> tuple[Plane, ...]:
    """The displacement (dy, dx) of foliage that bends in gusts and flutters."""
    region = compute_soft_step(context.draw_field(50) + context.draw_uniform(-0.5, 1.5))
    gust = jnp.exp(0.5 * context.draw_signal(context.draw_log_uniform(40, 400)))
    amplitude = context.draw_log_uniform(0.4, 5) * region * gust
    scale, period = context.draw_log_uniform(4, 60), context.draw_log_uniform(2, 20)
    return tuple(k * amplitude * context.draw_field(scale, period, is_fine=True) for k in (0.6, 1))


def add_water(context: FrameContext, image: Planes) -> Planes:
    """Ripples below a shore line, with glints."""
    region = compute_soft_step(context.draw_half_plane(0.2 * context.draw_logistic()))
    ripples = context.draw_field(
        context.draw_log_uniform(1, 7),
        context.draw_log_uniform(1.5, 20),
        (0.3 * context.draw_logistic(), 0.8 * context.draw_logistic()),
        stretch=context.draw_uniform(1.5, 6),
        is_fine=True,
    )
    glints = context.draw_uniform(-1, 4).clip(0) * jnp.maximum(ripples - 1.3, 0)
    colour = make_channel_values(0.7, 0.92, 1) ** context.draw_uniform(0, 1.5)
    surface = jnp.where(context.draw_bernoulli(0.7), context.draw_uniform(50, 235) * colour, image)
    surface += context.draw_log_uniform(4, 35) * (ripples + glints) / colour
    return image + region * (surface - image)


def add_belt(context: FrameContext, image: Planes) -> Planes:
    """Stripes that slide along without end, as on an escalator."""
    angle = context.draw_logistic() * context.draw_log_uniform(0.05, 2)
    along, across = (context.draw_half_plane(angle + turn) for turn in (0, np.pi / 2))
    half_length, half_width = context.draw_uniform(10, 70, (2,))
    is_inside = (jnp.abs(along) < half_length) & (jnp.abs(across) < half_width)
    phase = along / context.draw_log_uniform(4, 20)
    phase += context.draw_uniform(-0.45, 0.45) * context.time
    stripes = jnp.abs(jnp.sin(np.pi * phase)) ** context.draw_uniform(2, 16)
    base = context.draw_uniform(10, 200)
    contrast = context.draw_log_uniform(30, 160) * jnp.where(base < 130, 1, -1)
    return jnp.where(is_inside, (base + contrast * stripes) * context.draw_tint(0.08), image)


def add_sky(context: FrameContext, image: Planes) -> tuple[Planes, Plane]:
    """Clouds that drift above a skyline. Also returns the sky's mask."""
    skyline = context.draw_uniform(0, 14) * context.draw_field(context.draw_uniform(8, 40))
    region = compute_soft_step(skyline - context.draw_half_plane(0.0))
    speed = context.draw_log_uniform(0.01, 0.7) * jnp.sign(context.draw_logistic())
    scale, motion = context.draw_log_uniform(8, 30), (0.1 * speed, speed)
    density = context.draw_field(scale, 400, motion, stretch=2.5) + context.draw_logistic() / 2
    density += 0.35 * context.draw_field(scale / 4, 150, motion, stretch=1.5, is_fine=True)
    blue = make_channel_values(0.78, 0.85, 1) ** context.draw_uniform(0, 1.8)
    sky = context.draw_uniform(170, 280) * blue
    opacity = jnp.clip(context.draw_uniform(0.3, 2) * density, 0, 1)
    sky += (context.draw_uniform(200, 290) - sky) * opacity
    return image + region * (sky - image), region


def draw_spray(context: FrameContext) -> tuple[Planes, Plane]:
    """The colour and opacity of jets of water, whose heights vary and whose tops scatter."""

    def draw_clumps(scale: Any, speed: Any) -> Plane:
        period, stretch = context.draw_log_uniform(2, 12), context.draw_uniform(0.35, 1)
        return context.draw_field(scale, period, (speed, 0), stretch=stretch, is_fine=True)

    shape, (height, width) = (_JET_COUNT, 1, 1), context.shape
    length = height * context.draw_log_uniform(0.12, 1.3, shape)
    base = context.draw_uniform(0, 0.8, shape) * height + 0.8 * length
    growth = context.draw_log_uniform(0.02, 0.2) * context.draw_signal(
        context.draw_uniform(15, 100), shape
    )
    growth += context.draw_log_uniform(0.02, 0.3) * context.draw_signal(
        context.draw_uniform(100, 600), shape
    )
    along = (base - context.rows) / (length * jnp.exp(growth))
    wind = context.draw_signal(context.draw_log_uniform(40, 500), shape)
    radius = (length * context.draw_log_uniform(0.04, 0.2, shape) + 1) * jnp.exp(0.2 * wind)
    lean = context.draw_uniform(0, 1) * radius * wind
    lean += length * 0.5 * context.draw_logistic(shape) * context.draw_bernoulli(0.2)
    offsets = context.columns - context.draw_uniform(0, width, shape)
    distance = (offsets - lean * along**2) / radius
    extent = jnp.clip((1 - along) * 10, 0, 1) * (along > 0) * context.draw_bernoulli(0.7, shape)
    core = 1 / (1 + (distance / (0.2 + 0.7 * along**2)) ** 2) ** 2
    curtain = context.draw_uniform(0.1, 0.45) * jnp.maximum(1 - (distance / 2.2) ** 2, 0)
    envelope = (extent * jnp.maximum(core, curtain)).max(axis=0)
    scale = context.draw_log_uniform(1.2, 4)
    clumps = 0.6 * draw_clumps(1.8 * scale, -context.draw_uniform(0, 3))
    clumps += 0.75 * draw_clumps(scale, context.draw_uniform(0.5, 4))
    density = context.draw_log_uniform(2.3, 8) * envelope - 1.6 + clumps
    opacity = jnp.clip(context.draw_log_uniform(0.25, 1.2) * density, 0, 1)
    opacity = jnp.maximum(opacity, context.draw_uniform(-0.2, 0.5) * envelope)
    opacity *= context.draw_uniform(0.7, 1) * jnp.minimum(8 * envelope, 1)
    shading = 1 - context.draw_uniform(0.03, 0.25) * jnp.abs(clumps - 1)
    return context.draw_uniform(200, 285) * context.draw_tint(0.025) * shading, opacity


def add_precipitation(context: FrameContext, image: Planes) -> Planes:
    """Snow, or the longer streaks of rain."""
    length = context.draw_log_uniform(1.2, 14)
    drops = context.draw_field(
        length,
        context.draw_log_uniform(0.3, 6),
        (context.draw_uniform(2, 14), context.draw_logistic()),
        stretch=context.draw_log_uniform(1, 2.2) / length,
        is_fine=True,
    )
    opacity = jnp.clip(
        context.draw_uniform(0.6, 3) * (drops - context.draw_uniform(1.9, 2.5)), 0, 1
    )
    return image + context.draw_uniform(0.3, 0.9) * opacity * (255 - image)


def add_lens_clutter(context: FrameContext, image: Planes) -> Planes:
    """Defocused and lit by the illuminator: a swaying strand of web, insects and fog."""
    distance = context.draw_half_plane(context.draw_uniform(0, np.pi))
    distance += context.draw_uniform(1, 6) * context.draw_signal(context.draw_uniform(6, 40))
    web = context.draw_uniform(15, 90) / (1 + (distance / context.draw_uniform(1, 5)) ** 4)
    y, x, size, aspect, chance = context.draw_white_noise((5,))
    centre = jnp.stack([y, x]) * context.size
    insect = context.make_spot(centre, (1 + 8 * size) * jnp.stack([1, 0.3 + aspect]))
    insect *= context.draw_uniform(20, 120) * (chance < 0.15)
    fog = context.draw_field(context.draw_uniform(15, 60), 40, (0, context.draw_logistic()))
    layers = web, insect, context.draw_uniform(3, 18) * jnp.maximum(fog, 0)
    return image + sum(context.draw_bernoulli(0.5) * layer for layer in layers)
