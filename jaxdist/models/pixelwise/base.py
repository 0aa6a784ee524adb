"""The base of the thesis's video models: each pixel is classified alone, from its own history."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped, UInt8

from jaxdist.models.ops.control import run_if
from jaxdist.models.video import Image, Images, VideoModel, require_same_size
from jaxdist.parallel import map_chunks

# Pixels go through the network this many at a time, so that their features stay in the cache.
_CHUNK_PIXELS = 1280

History = Shaped[Array, "height width *history"]


class PixelState(NamedTuple):
    key: PRNGKeyArray
    history: History
    frame_count: Int[Array, ""]
    frozen: Bool[Array, ""]
    """Whether `history` is not updated, as when it was built from the whole clip."""


class PixelModel(VideoModel):
    state_keys: ClassVar = {"history": "records", "frame_count": "seen"}

    def preprocess(self, frame: Image) -> Image:
        """The values that are stored and classified."""
        return frame

    def compute_logits(
        self,
        key: PRNGKeyArray,
        history: Shaped[Array, " pixels *history"],
        values: UInt8[Array, "pixels 3"],
        *,
        training: bool = False,
    ) -> Float[Array, "pixels 2"]:
        """Scores for background and foreground."""
        return self.make_classifier(training=training)(key, history, values)

    def make_classifier(self, *, training: bool) -> Callable[..., Float[Array, "pixels 2"]]:
        """`compute_logits`, with the work that does not depend on the pixels done once."""
        raise NotImplementedError

    def _init_history(self, frames: Images) -> History:
        raise NotImplementedError

    def _update_history(
        self, key: PRNGKeyArray, history: History, values: Image, frame_count: Array
    ) -> History:
        raise NotImplementedError

    def _init(self, key: PRNGKeyArray, frame: Image, fps: Any) -> PixelState:
        return PixelState(key, self._init_history(frame[None]), jnp.int32(0), jnp.bool(False))

    def _init_from_clip(self, key: PRNGKeyArray, frames: Images, fps: Any) -> PixelState:
        return PixelState(key, self._init_history(frames), jnp.int32(len(frames)), jnp.bool(True))

    def _step(
        self, state: PixelState, frame: Image
    ) -> tuple[PixelState, Float[Array, "height width"]]:
        require_same_size(frame.shape[:2], state.history.shape[:2])
        key, history_key, features_key = jax.random.split(state.key, 3)
        values, frame_count = self.preprocess(frame), state.frame_count + ~state.frozen
        history = run_if(
            ~state.frozen,
            lambda history: self._update_history(history_key, history, values, frame_count),
            state.history,
        )
        pixels = frame.shape[0] * frame.shape[1]
        rows, colours = history.reshape(pixels, *history.shape[2:]), values.reshape(pixels, 3)
        classify = self.make_classifier(training=False)

        def compute_margin(index: Array, rows: Array, values: Array) -> Array:
            logits = classify(jax.random.fold_in(features_key, index), rows, values)
            return (logits[:, 1] - logits[:, 0]).astype(jnp.float32)

        margins = map_chunks(compute_margin, [rows, colours], _CHUNK_PIXELS)
        probability = jax.nn.sigmoid(margins.reshape(frame.shape[:2]))
        return PixelState(key, history, frame_count, state.frozen), probability
