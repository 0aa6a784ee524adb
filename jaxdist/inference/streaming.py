"""Run a model over a frame source in constant memory."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol

import numpy as np

from jaxdist.inference.runner import MIN_REPEATED_SAMPLE_COUNT, ModelRunner
from jaxdist.io.images import Frame, Mask
from jaxdist.io.prefetch import prefetch_items
from jaxdist.models.default.model import DefaultModel
from jaxdist.video.frames import DecodedFrame, Gap, Recording, Shape
from jaxdist.video.image_sequences import ImageSequence
from jaxdist.video.recordings import prefetch_frames
from jaxdist.video.sources import FrameSource, RecordedSource

CHECKPOINT_FRAME_COUNT = 250
"""For a recording. A count, not a duration, so that video segments end alike in every run."""
_LIVE_CHECKPOINT_SECONDS = 2.0
_MIN_PERIOD_SECONDS, _MAX_PERIOD_SECONDS = 1e-3, 10
_SHORT_CLIP_FRAME_COUNT, _SHORT_CLIP_SECONDS, _MEDIAN_SAMPLE_COUNT = 64, 2.6, 9
"""A video within both limits starts from its median. The default model's own initialisation costs
as much as 40 frames, and is no more accurate when objects have had so little time to move."""

Arrays = dict[str, np.ndarray]


class Prediction(NamedTuple):
    frame: DecodedFrame
    image: Frame
    probability_map: Mask
    """From 0 to 255. It and `image` have the working shape."""


class Predictor(Protocol):
    def predict(self, frame: DecodedFrame, image: Frame) -> Mask: ...
    def export_state(self) -> Arrays: ...


class VideoPredictor:
    """A `Predictor` that freezes the background `freeze_seconds` after `start_time`.

    A live source starts at its first frame, and its rate is measured, because it drops frames.
    """

    def __init__(self, runner: ModelRunner, source: FrameSource, freeze_seconds: float) -> None:
        self._runner, self._is_live = runner, source.info.is_live
        self._freeze_time = source.info.start + freeze_seconds
        self._previous_time: float | None = None

    def predict(self, frame: DecodedFrame, image: Frame) -> Mask:
        if self._runner.state is None:
            self._runner.init_from_frame(image)
        if self._is_live and self._previous_time is None:
            self._freeze_time += frame.time
        elif self._is_live and self._previous_time is not None:
            period = frame.time - self._previous_time
            self._runner.set_fps(1 / min(max(period, _MIN_PERIOD_SECONDS), _MAX_PERIOD_SECONDS))
        self._previous_time = frame.time
        if frame.time >= self._freeze_time:
            self._runner.freeze()
        return self._runner.step(image)

    def export_state(self) -> Arrays:
        """A live job stores no state: the scene will have changed when it runs again."""
        return {} if self._is_live or self._runner.state is None else self._runner.export_state()


def predict_frames(
    predictor: Predictor, items: Iterable[DecodedFrame | Gap], shape: Shape, *, is_live: bool
) -> Generator[tuple[Prediction | Gap, Arrays | None], None, None]:
    """Each frame's prediction at `shape`, or a gap; with the model state if a checkpoint is due.

    For a recording, decoding and the model each run ahead on a thread.
    """

    def predict_each(pairs: Iterable[tuple]) -> Generator[tuple, None, None]:
        frame_count, checkpoint_time = 0, 0.0
        for item, image in pairs:
            is_gap = isinstance(item, Gap)
            frame_count, time = frame_count + (not is_gap), item.end if is_gap else item.time
            result = item if is_gap else Prediction(item, image, predictor.predict(item, image))
            if is_live:
                is_due = time >= checkpoint_time + _LIVE_CHECKPOINT_SECONDS
            else:
                is_due = not is_gap and frame_count % CHECKPOINT_FRAME_COUNT == 0
            checkpoint_time = time if is_due else checkpoint_time
            yield result, predictor.export_state() if is_due else None

    pairs = ((item, None if isinstance(item, Gap) else item.render_frame(shape)) for item in items)
    return predict_each(pairs) if is_live else prefetch_items(predict_each(prefetch_items(pairs)))


def init_from_samples(
    runner: ModelRunner, source: FrameSource | Recording, shape: Shape | None = None
) -> None:
    """Initialise the runner's state from frames of the whole source, resized to `shape`."""
    source = RecordedSource(source) if isinstance(source, Recording) else source
    info, shape = source.info, shape or source.info.shape
    frame_count, seconds = info.frame_count or 0, (info.end or 0) - info.start
    is_short = frame_count <= _SHORT_CLIP_FRAME_COUNT and seconds <= _SHORT_CLIP_SECONDS
    is_short |= frame_count < MIN_REPEATED_SAMPLE_COUNT  # It would be compiled for separately.
    # Images without timestamps may be photographs that were taken far apart.
    is_video = not isinstance(getattr(source, "recording", None), ImageSequence)
    if is_short and is_video and isinstance(runner.model, DefaultModel):
        frames = source.sample_frames(_MEDIAN_SAMPLE_COUNT)
        runner.init_from_frame(
            _compute_median([runner.downscale(frame.render_frame(shape)) for frame in frames])
        )
        return
    with ThreadPoolExecutor(1) as executor:  # Compile the step while the samples are decoded.
        executor.submit(compile_step, runner, shape)
        frames = source.sample_frames(runner.model.config.clip_samples)
        runner.init_from_clip([runner.downscale(frame.render_frame(shape)) for frame in frames])


def _compute_median(images: list[Frame]) -> Frame:
    """A sorting network, which for a few images is many times quicker than `np.median`."""
    for stop in range(len(images), (len(images) - 1) // 2, -1):
        for index in range(stop - 1):
            pair = images[index : index + 2]
            images[index : index + 2] = np.minimum(*pair), np.maximum(*pair)
    return images[(len(images) - 1) // 2]


def compile_step(runner: ModelRunner, shape: Shape) -> None:
    if shape not in runner.compiled_shapes:
        runner.copy_without_state().step(np.zeros((*shape, 3), np.uint8))
        runner.compiled_shapes.add(shape)


def predict_recording(
    runner: ModelRunner, recording: Recording
) -> Iterator[tuple[int, Frame, Mask]]:
    """Each frame's number, image and probability map, after a whole-clip initialisation."""
    runner.set_fps(recording.fps)
    init_from_samples(runner, recording)
    frames = prefetch_frames(recording, "Segmenting")
    return ((number, frame, runner.step(frame)) for number, frame in frames)
