"""The base class of video models."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray, UInt8

from jaxdist.config.models import DEFAULT_FPS
from jaxdist.config.schema import parse_value
from jaxdist.errors import JaxdistError
from jaxdist.models.arrays import export_arrays, import_arrays
from jaxdist.models.code_tracking import jit_model_method
from jaxdist.models.ops.planes import Image, to_uint8
from jaxdist.models.ops.refinement import REFINEMENTS
from jaxdist.models.ops.scaling import downscale_frame, get_downscale_factor, upscale_probability
from jaxdist.models.structure import find_difference, get_abstract_model
from jaxdist.sampling import get_uniform_indices

FramesLike = Array | np.ndarray | Sequence
Images = UInt8[Array, "time height width 3"]


class VideoModel(nnx.Module):
    """A model is a pytree of weights, and its methods are pure: jit, vmap and scan them.

    Frames are uint8 `(height, width, 3)`. A state is a pytree of arrays for one camera. The frame
    rate, `fps`, matters only to settings that are given in seconds.

    A subclass for `register_model` sets `self.config` in `__init__(config, *, rngs)`, and overrides
    `_init(key, frame, fps) -> state` and `_step(state, frame) -> (state, probability)`, which get
    downscaled frames. Its state is a `NamedTuple` of arrays, with a boolean `frozen` for `freeze`.
    `_init_from_clip(key, frames, fps)`, `_get_background(state)` and `with_rate` are optional.
    """

    config: Any
    state_keys: ClassVar[Mapping[str, str]] = {}
    """The stored key of each state field whose dotted path is not its key."""

    def init(self, key: PRNGKeyArray, frame: FramesLike, *, fps: Any = DEFAULT_FPS) -> Any:
        """The state for a stream that begins with `frame`. Pass that frame to `step` as well."""
        return self._run_init("_init", key, validate_frames(frame), fps)

    def init_from_clip(
        self, key: PRNGKeyArray, frames: FramesLike, *, fps: Any = DEFAULT_FPS
    ) -> Any:
        """The state for a clip, from frames spread over the whole of it, in order of time.

        Of more than `config.clip_samples` frames, that many are used.
        """
        samples = subsample_frames(frames, self.config.clip_samples)
        return self._run_init("_init_from_clip", key, samples, fps)

    def init_from_empty(
        self, key: PRNGKeyArray, picture: FramesLike, *, fps: Any = DEFAULT_FPS
    ) -> Any:
        """The state for a camera whose empty scene is `picture`."""
        return self._run_init("_init_from_empty", key, validate_frames(picture), fps)

    def step(self, state: Any, frame: FramesLike) -> tuple[Any, Float[Array, "height width"]]:
        """The next state, and each pixel's probability of being foreground."""
        return self._run_step(state, validate_frames(frame))

    def freeze(self, state: Any, frozen: Any = True) -> Any:
        """The state with background updates disabled, or enabled again."""
        return state._replace(frozen=jnp.bool(frozen))

    def with_fps(self, state: Any, fps: Any) -> Any:
        """The state for frames that arrive at `fps`."""
        return state

    def background(self, state: Any, shape: tuple[int, ...]) -> UInt8[Array, "_ _ 3"]:
        """The background that the state holds, upscaled to frames of this height and width."""
        factor = get_downscale_factor(shape, self.config.working_pixels)
        small = self._get_background(state)
        large = jax.image.resize(small, (factor * len(small), factor * small.shape[1], 3), "linear")
        return to_uint8(jnp.float32(large))[: shape[0], : shape[1]]

    def export_state(self, state: Any) -> dict[str, np.ndarray]:
        """A copy of `state` as host arrays, by their stored keys."""
        return export_arrays(state, self._get_state_key)

    def import_state(self, arrays: Mapping[str, np.ndarray], template: Any) -> Any:
        """The state that `export_state` stored, with the shapes and dtypes of `template`."""
        state = import_arrays(template, self._get_state_key, arrays.__getitem__)
        if jax.tree.map(jnp.result_type, state) != jax.tree.map(jnp.result_type, template):
            raise ValueError("the dtypes of the state do not match the model")
        return state

    def _get_state_key(self, path: str) -> str:
        return f"state.{self.state_keys.get(path, path)}"

    def with_settings(self, **changes: Any) -> Any:
        """A copy with other settings, such as `refinement="none"`.

        Settings that would change the layers or the weights' shapes are refused.
        """
        model, config_type = nnx.clone(self), type(self.config)
        model.config = parse_value(config_type, dataclasses.asdict(self.config) | changes, "model")
        if model.config != self.config:
            templates = (get_abstract_model(type(self), x.config) for x in (self, model))
            if path := find_difference(*templates):
                raise JaxdistError(
                    f"changing {', '.join(changes)} would change {path}, so the weights would "
                    "not fit; train a model with those settings"
                )
        return model

    def downscale(self, frame: Image) -> UInt8[Array, "_ _ 3"]:
        """The frame at the size that the model works at. `init_from_clip` takes these too."""
        return downscale_frame(frame, self.config.working_pixels)

    # Jitted here, since a plain call would otherwise recompile the inner loops each time.
    @partial(jit_model_method, static_argnames="name")
    def _run_init(self, name: str, key: PRNGKeyArray, frames: Array, fps: Any) -> Any:
        shrink = jax.vmap(self.downscale) if frames.ndim == 4 else self.downscale
        return getattr(self, name)(key, shrink(frames), fps)

    @jit_model_method
    def _run_step(self, state: Any, frame: Image) -> tuple[Any, Float[Array, "height width"]]:
        small = self.downscale(frame)
        state, probability = self._step(state, small)
        if refine := REFINEMENTS.get(self.config.refinement):
            # Where the refinement changes a label, the probability is reflected about 0.5.
            certainty = jnp.maximum(jnp.abs(probability - 0.5), 1e-3)
            probability = 0.5 + jnp.where(refine(small, probability > 0.5), certainty, -certainty)
        return state, upscale_probability(probability, frame, self.config.working_pixels)

    def _init(self, key: PRNGKeyArray, frame: Image, fps: Any) -> Any:
        raise NotImplementedError

    def _init_from_clip(self, key: PRNGKeyArray, frames: Images, fps: Any) -> Any:
        return self._init(key, to_uint8(jnp.median(frames, axis=0)), fps)

    def _init_from_empty(self, key: PRNGKeyArray, frame: Image, fps: Any) -> Any:
        return self._init_from_clip(key, frame[None], fps)

    def _get_background(self, state: Any) -> UInt8[Array, "_ _ 3"]:
        raise JaxdistError(f"{type(self).__name__} does not implement `_background`")

    def _step(self, state: Any, frame: Image) -> tuple[Any, Float[Array, "height width"]]:
        raise NotImplementedError


def subsample_frames(frames: FramesLike, count: int) -> Images:
    """Up to `count` frames, evenly spaced. Only those are copied to the device."""
    clip = frames if isinstance(frames, jax.Array) else np.asarray(frames)
    if clip.ndim == 4 and len(clip) > count:
        clip = clip[np.array(get_uniform_indices(len(clip), count))]
    return validate_frames(clip, "time")


def validate_frames(frames: FramesLike, *leading: str) -> UInt8[Array, "... 3"]:
    array, axes = jnp.asarray(frames), (*leading, "height", "width", "3")
    if array.dtype != jnp.uint8 or array.shape[len(axes) - 1 :] != (3,) or not array.size:
        raise JaxdistError(
            f"expected uint8 frames of shape ({', '.join(axes)}), not {array.dtype} {array.shape}"
        )
    return array


def require_same_size(actual: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if actual != expected:
        raise JaxdistError(
            f"frame size differs: its grid is {actual}, but the state's is {expected}"
        )
