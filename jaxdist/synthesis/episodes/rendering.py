"""Render an episode from its specification: background, objects, weather, light and camera."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from jaxdist.io.labels import FOREGROUND, UNKNOWN
from jaxdist.parallel import map_examples
from jaxdist.synthesis.episodes import camera, lighting, weather
from jaxdist.synthesis.episodes.atlas import Atlas, build_atlas, sample_atlas
from jaxdist.synthesis.episodes.context import FrameContext, Plane, Planes
from jaxdist.synthesis.sprites import Sprite

_TRANSMITTANCE_UNIT = 100
"""The stored value of a transmittance of 1. A beam of light has more."""


class Effects(NamedTuple):
    """Which effects an episode has."""

    night: Any = False
    grey: Any = False
    sway: Any = False
    water: Any = False
    belt: Any = False
    sky: Any = False
    spray: Any = False
    precipitation: Any = False
    lens_clutter: Any = False
    illumination: Any = False
    shadows: Any = False
    lamps: Any = False
    light_pools: Any = False
    exposure: Any = False
    white_balance: Any = False
    camera_motion: Any = False


class BackgroundWindow(NamedTuple):
    """A window on a clip of the atlas."""

    clip_index: Int[Any, "*batch"]
    frame_indices: Int[Any, "*batch time"]
    origin: Float[Any, "*batch 2"]
    pixel_size: Float[Any, "*batch 2"]
    """The clip's pixels for each of the episode's, in (y, x). A negative size mirrors."""
    is_labelled: Bool[Any, "*batch"]
    """If false, the clip's own objects are background, as they are in a still image."""


class Placements(NamedTuple):
    """The objects of each frame, from back to front."""

    sprite_indices: Int[Any, "*batch time objects"]
    centres: Float[Any, "*batch time objects 2"]
    scales: Float[Any, "*batch time objects"]
    is_emissive: Bool[Any, "*batch time objects"]
    """If true, the ambient light does not dim the object."""
    camouflage: Float[Any, "*batch time objects"]
    """From 0 to 1: how far the object's colours are blended into the background's mean."""


class EpisodeSpec(NamedTuple):
    """All that `render_episode` needs to know of one episode."""

    values: Float[Any, "*batch count"]
    """See `FrameContext`."""
    times: Float[Any, "*batch time"]
    effects: Effects
    window: BackgroundWindow
    placements: Placements


class Assets(NamedTuple):
    backgrounds: Atlas
    """Clips of RGB and a label."""
    sprites: Atlas
    """From `build_sprite_atlas`."""


def build_sprite_atlas(sprites: list[Sprite]) -> Atlas:
    """Each sprite as two frames with an empty border: its colour, then its transmittance."""

    def pack(sprite: Sprite) -> np.ndarray:
        packed = np.zeros((2, 4, *np.add(sprite.label.shape, 2)), np.uint8)
        packed[1, :3] = _TRANSMITTANCE_UNIT
        interior = packed[..., 1:-1, 1:-1]
        interior[0, :3], interior[0, 3] = sprite.colour, sprite.label
        interior[1, :3] = np.clip(sprite.transmittance * _TRANSMITTANCE_UNIT + 0.5, 0, 255)
        return packed

    return build_atlas([pack(sprite) for sprite in sprites])


@partial(jax.jit, static_argnames="shape")
def render_episodes(
    assets: Assets, specs: EpisodeSpec, shape: tuple[int, int]
) -> tuple[Array, Array]:
    return map_examples(partial(render_episode, assets, shape=shape), specs)


def render_episode(
    assets: Assets, spec: EpisodeSpec, shape: tuple[int, int]
) -> tuple[UInt8[Array, "time 3 height width"], UInt8[Array, "time height width"]]:
    """The frames, and their labels in CDnet's values."""
    effects = spec.effects

    def render_frame(coefficients: Planes, inputs: Any) -> tuple[Planes, Any]:
        time, frame_index, placements = inputs
        context = FrameContext(spec.values, time, spec.times[-1], shape)
        albedo, labels, sky = _render_background(context, assets, spec, frame_index)
        light = lighting.draw_ambient_light(context, albedo, effects.night)
        image, labels = _paste_objects(context, assets, placements, albedo, light, labels)
        image, labels = _apply_if(effects.spray, partial(_add_spray, context, light), image, labels)
        for enabled, effect in (
            (effects.illumination, partial(lighting.vary_illumination, albedo=albedo, sky=sky)),
            (effects.shadows, lighting.add_moving_shadows),
            (effects.lamps, lighting.add_lamps),
            (effects.light_pools, lighting.add_light_pool),
            (effects.light_pools & context.draw_bernoulli(0.5), lighting.add_light_pool),
            (effects.precipitation, weather.add_precipitation),
            (effects.lens_clutter, weather.add_lens_clutter),
            (effects.exposure, lighting.vary_exposure),
            (effects.white_balance, lighting.vary_white_balance),
        ):
            image = _apply_if(enabled, partial(effect, context), image)
        image, labels = camera.apply_optics(
            context, image, labels, effects.night, effects.camera_motion
        )
        image = camera.apply_sensor(context, image, effects.night, effects.grey)
        is_compressed = context.draw_bernoulli(jnp.where(effects.night, 0.8, 0.4))
        image, coefficients = _apply_if(
            is_compressed, partial(camera.apply_codec, context, effects.night), image, coefficients
        )
        return coefficients, (jnp.uint8(jnp.clip(image + 0.5, 0, 255)), labels)

    inputs = spec.times, spec.window.frame_indices, spec.placements
    return jax.lax.scan(render_frame, jnp.zeros((3, *shape), jnp.float32), inputs)[1]


def _apply_if(enabled: Array, effect: Callable[..., Any], *inputs: Array) -> Any:
    """`effect(*inputs)`, or else the inputs. Outside `vmap`, a disabled effect costs nothing."""
    return jax.lax.cond(enabled, effect, lambda *x: x if len(x) > 1 else x[0], *inputs)


def _add_spray(
    context: FrameContext, light: Planes, image: Planes, labels: camera.Labels
) -> tuple[Planes, camera.Labels]:
    """In front of the objects or behind them. What it hides is not scored."""
    spray, opacity = weather.draw_spray(context)
    opacity *= context.draw_bernoulli(0.5) | (labels < UNKNOWN)
    labels = jnp.where((opacity > 0.4) & (labels == FOREGROUND), UNKNOWN, labels)
    return image + opacity * (spray * light - image), labels


def _render_background(
    context: FrameContext, assets: Assets, spec: EpisodeSpec, frame_index: Array
) -> tuple[Planes, camera.Labels, Plane]:
    """The background before it is lit, its labels, and the sky's mask."""
    window, effects = spec.window, spec.effects
    zeros = jnp.zeros(context.shape, jnp.float32)
    dy, dx = _apply_if(effects.sway, lambda *_: weather.draw_sway(context), zeros, zeros)
    image, labels = sample_atlas(
        assets.backgrounds,
        window.clip_index,
        frame_index,
        window.origin[0] + window.pixel_size[0] * (context.rows + dy),
        window.origin[1] + window.pixel_size[1] * (context.columns + dx),
    )
    is_altered = ~window.is_labelled & context.draw_bernoulli(0.6)
    image = _apply_if(is_altered, partial(_alter_colours, context), image)
    image = _apply_if(effects.water, partial(weather.add_water, context), image)
    image = _apply_if(effects.belt, partial(weather.add_belt, context), image)
    image, sky = _apply_if(effects.sky, lambda x, _: weather.add_sky(context, x), image, zeros)
    return image, labels * window.is_labelled, sky


def _alter_colours(context: FrameContext, image: Planes) -> Planes:
    """Vary the colours and contrast of the few scenes that supply most backgrounds."""
    mixing = jnp.roll(jnp.eye(3), jnp.int32(context.draw_uniform(0, 3)), 0)
    image = jnp.tensordot(mixing, image, 1) * context.draw_tint(0.12)
    image += context.draw_uniform(-0.4, 0.75) * (context.draw_uniform(40, 160) - image)
    return image.clip(0)


def _paste_objects(
    context: FrameContext,
    assets: Assets,
    placements: Placements,
    albedo: Planes,
    light: Planes,
    labels: camera.Labels,
) -> tuple[Planes, camera.Labels]:
    mean_colour = albedo.mean(axis=(1, 2), keepdims=True)
    # Limbs and clothes move within an object's outline.
    bend = context.draw_uniform(-1, 1.5).clip(0) * jnp.sin(
        context.rows / context.draw_uniform(3, 12) + context.draw_uniform(0.1, 0.5) * context.time
    )

    shadow_depth, shadow_offset = (
        context.draw_uniform(-0.6, 0.4).clip(0),
        context.draw_uniform(-0.3, 0.3),
    )
    shadow_radii = context.draw_uniform(0.6, 1.6) * np.array([0.14, 0.3], np.float32)

    def paste_if_visible(carry: Any, placement: Placements) -> tuple[Any, None]:
        reach = assets.sprites.layout[placement.sprite_indices, 1:] * placement.scales / 2 + 2
        centre = context.size / 2
        is_visible = (jnp.abs(placement.centres - centre) < centre + reach).all()
        return _apply_if(is_visible, partial(paste, placement), *carry), None

    def paste(placement: Placements, image: Planes, labels: Array) -> tuple[Planes, Array]:
        index, (y, x), scale, is_emissive, camouflage = placement
        _, height, width = assets.sprites.layout[index]
        rows = (context.rows - y) / scale + height / 2
        is_flexible = ~is_emissive & (index % 2 == 0)
        columns = (context.columns + bend * is_flexible - x) / scale + width / 2
        (colour, label), (transmittance, _) = (
            sample_atlas(assets.sprites, index, part, rows, columns) for part in (0, 1)
        )
        transmittance /= _TRANSMITTANCE_UNIT
        colour += camouflage * (label > 0) * (mean_colour * (1 - transmittance) - colour)
        # Diffuse light casts a wide, soft shadow on the floor.
        foot = jnp.stack([y + 0.45 * scale * height, x + shadow_offset * scale * height])
        shade = context.make_spot(foot, scale * height * shadow_radii)
        image *= 1 - shadow_depth * ~is_emissive * shade
        image = image * transmittance + colour * jnp.where(is_emissive, 1, light)
        return image, jnp.maximum(labels, label)

    return jax.lax.scan(paste_if_visible, (albedo * light, labels), placements)[0]
