"""A model and its state for one camera, compiled for use in a Python loop."""

import copy
import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxdist.config.models import DEFAULT_FPS
from jaxdist.config.schema import Bounds, parse_value
from jaxdist.errors import JaxdistError
from jaxdist.forking import require_unforked_process
from jaxdist.inference.compilation import bind_model
from jaxdist.inference.export_cache import cache_export
from jaxdist.io.images import Frame, Mask
from jaxdist.models.ops.planes import to_uint8
from jaxdist.models.ops.scaling import downscale_frame, get_downscale_factor
from jaxdist.models.storage import load_model_for_task
from jaxdist.models.video import VideoModel
from jaxdist.sampling import get_ping_pong_indices, get_uniform_indices

ModelSource = str | os.PathLike[str] | VideoModel

MIN_REPEATED_SAMPLE_COUNT = 16
"""Fewer samples are compiled for as they are, because repeating them lowers the accuracy."""


class ModelRunner:
    """The first frame initialises the state, unless another method already has."""

    def __init__(self, model: ModelSource, fps: float = DEFAULT_FPS) -> None:
        require_unforked_process()
        loaded = load_model_for_task("segment", model)
        self.fps = float(fps)
        self.state: Any = None
        self._frozen: bool | None = None
        # JAX compiles separately for committed and uncommitted arrays, so all are committed.
        self._sharding = jax.device_put(next(iter(jax.tree.leaves(loaded)), 0)).sharding
        self.model: VideoModel = jax.device_put(loaded, self._sharding)
        self._init, self._init_from_empty = (
            bind_model(function, self.model) for function in (_init, _init_empty)
        )
        self._init_from_clip = bind_model(_init_clip, self.model, _jit_init)
        self._step = bind_model(_step, self.model, _jit_step)
        self.compiled_shapes: set[tuple[int, ...]] = set()

    def copy_without_state(self, fps: float = DEFAULT_FPS) -> "ModelRunner":
        """A runner for another camera. This is far quicker than the constructor."""
        runner = copy.copy(self)
        runner.fps, runner.state, runner._frozen = float(fps), None, None
        return runner

    def init_from_frame(self, frame: Frame) -> None:
        self._set_state(self._init(frame, self.fps))

    def init_from_clip(self, frames: Sequence[Frame] | np.ndarray) -> None:
        """Samples are repeated up to the model's count, so that all clips share one compilation."""
        count, length = self.model.config.clip_samples, len(frames)
        is_repeated = MIN_REPEATED_SAMPLE_COUNT <= length < count
        indices = (get_ping_pong_indices if is_repeated else get_uniform_indices)(length, count)
        self._set_state(self._init_from_clip(np.stack([frames[i] for i in indices]), self.fps))

    def init_from_empty(self, frame: Frame) -> None:
        self._set_state(self._init_from_empty(frame, self.fps))

    def step(self, frame: Frame) -> Mask:
        """Each pixel's probability, from 0 to 255. The array is read-only."""
        if self.state is None:
            self.init_from_frame(frame)
        self.state, probability_map = self._step(self.state, frame)
        return np.asarray(probability_map)

    def freeze(self, frozen: bool = True) -> None:
        if frozen != self._frozen:
            self._set_state(self.model.freeze(self.state, frozen))
            self._frozen = frozen

    def set_fps(self, fps: float) -> None:
        """Change the frame rate, of the current state too. This never recompiles the step."""
        self.fps = float(fps)
        if self.state is not None:
            self.state = self._commit(self.model.with_fps(self.state, self.fps))

    def downscale(self, frame: Frame) -> Frame:
        """The frame at the size that the model works at."""
        pixels = self.model.config.working_pixels
        small = frame if get_downscale_factor(frame.shape, pixels) == 1 else _shrink(frame, pixels)
        return np.asarray(small)

    def export_state(self) -> dict[str, np.ndarray]:
        return self.model.export_state(self.state)

    def import_state(self, arrays: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> None:
        """Restore an exported state, for frames of height and width `shape`."""
        frame = jax.ShapeDtypeStruct((*shape, 3), np.uint8)
        template = jax.eval_shape(self._init, frame, self.fps)
        self._set_state(self.model.import_state(arrays, template))

    def _set_state(self, state: Any) -> None:
        self.state, self._frozen = self._commit(state), None

    def _commit(self, state: Any) -> Any:
        """`state` with the types and the placement of a step's result."""

        def commit(leaf: Any) -> Array:
            is_committed = getattr(leaf, "committed", False)
            return leaf if is_committed else jax.device_put(leaf, self._sharding)

        return jax.tree.map(commit, _remove_weak_types(state))


def set_foreground_timeout(model: VideoModel, timeout: float | None) -> VideoModel:
    """The model with `patience` set to `timeout` seconds, which may be infinite."""
    if timeout is None:
        return model
    if not hasattr(model.config, "patience"):
        raise JaxdistError(f"{model.config.kind} has no patience to set; use default or fast")
    seconds = parse_value(Annotated[float, Bounds(1e-3, math.inf)], timeout, "patience")
    return model.with_settings(patience=min(seconds, 1e9))


def get_compiler_options() -> dict[str, Any]:
    """The `jax.jit` options for a video model's network on this backend."""
    if jax.default_backend() != "cpu":
        return {}
    return {
        # XLA stops at 256 bits unless asked. Where a CPU has 512, they save an eighth of the time.
        "xla_cpu_prefer_vector_width": 512,
        # The first pass would remove the barriers of `prevent_fusion` too early.
        # The second compiles the loops of tiny frames with an emitter that has no barrier.
        "xla_disable_hlo_passes": "cse_barrier_expander,small-while-loop-hoisting",
    }


def _remove_weak_types(state: Any) -> Any:
    """JAX compiles separately for weakly typed arrays, such as those from Python scalars."""
    return jax.tree.map(
        lambda x: jnp.asarray(x, jnp.result_type(x)) if jax.typeof(x).weak_type else x, state
    )


_shrink = jax.jit(downscale_frame, static_argnames="pixels")


@cache_export
def _init(model: VideoModel, frame: Array, fps: float) -> Any:
    return model.init(jax.random.key(0), frame, fps=fps)


@cache_export
def _init_clip(model: VideoModel, frames: Array, fps: float) -> Any:
    return model.init_from_clip(jax.random.key(0), frames, fps=fps)


@cache_export
def _init_empty(model: VideoModel, frame: Array, fps: float) -> Any:
    return model.init_from_empty(jax.random.key(0), frame, fps=fps)


@cache_export
def _step(model: VideoModel, state: Any, frame: Array) -> tuple[Any, Array]:
    state, probability = model.step(state, frame)
    return _remove_weak_types(state), to_uint8(255 * probability)


def _jit_init(init: Callable[..., Any]) -> Callable[..., Any]:
    return jax.jit(init, compiler_options=get_compiler_options())


def _jit_step(step: Callable[..., Any]) -> Callable[..., Any]:
    # Once it has freed a block this large, glibc keeps a step's scratch memory for the next step.
    np.empty(31 * 2**20, np.uint8)
    return jax.jit(step, donate_argnums=1, compiler_options=get_compiler_options())
