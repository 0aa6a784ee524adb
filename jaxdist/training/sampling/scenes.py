"""Labelled frames held in memory for training, and objects to paste over them."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt8
from PIL import Image
from scipy import ndimage

from jaxdist.config.training import CropsConfig
from jaxdist.datasets.scenes import GroundTruth
from jaxdist.io.images import Frame, Mask, resize_image
from jaxdist.io.labels import FOREGROUND, OUTSIDE_ROI, SHADOW, UNKNOWN
from jaxdist.sampling import get_uniform_indices
from jaxdist.synthesis.scenes import SceneConditions, synthesize_scene
from jaxdist.synthesis.sprites import OBJECT_KINDS, Sprite, draw_object, make_sprite
from jaxdist.synthesis.textures import FloatImage, FloatPlane, resize_planes, sample_log_uniform
from jaxdist.video.frames import Recording
from jaxdist.video.recordings import find_frame_indices, open_recording

# Larger scenes are downscaled to this size, as the model downscales its own input.
_MAX_PIXELS = 480 * 320
_MAX_CLIP_FRAMES = 1000


class TrainingScene(NamedTuple):
    """Frames of one scene, in order of time."""

    frames: UInt8[np.ndarray, "time 3 height width"]
    previous: UInt8[np.ndarray, "time 3 height width"]
    """The frame just before each."""
    labels: UInt8[np.ndarray, "time height width"]
    """In CDnet's values. A frame without a mask is `OUTSIDE_ROI` all over."""
    labelled_indices: Int[np.ndarray, " _"]
    inpainted_frames: UInt8[np.ndarray, "time 3 height width"]
    """The frames, with each labelled object covered by what other frames show there."""


class LabelledClip(NamedTuple):
    """The labelled frames of one scene, in order of time."""

    frames: UInt8[np.ndarray, "time 3 height width"]
    labels: UInt8[np.ndarray, "time height width"]
    labelled_indices: Int[np.ndarray, " time"]


TrainingFrame = tuple[Frame, Frame, Mask]


def choose_frame_indices(recording: Recording, truth: GroundTruth, count: int) -> set[int]:
    """Up to `count` labelled frames. If there are fewer, some others show the background."""
    truth.require_frames(recording)
    indices = find_frame_indices(recording, truth.select_numbers(count))
    return indices | set(get_uniform_indices(recording.length, min(count - len(indices), 24)))


def limit_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    scale = min(1, (_MAX_PIXELS / (shape[0] * shape[1])) ** 0.5)
    return round(shape[0] * scale), round(shape[1] * scale)


def load_labelled_clip(scene: Path) -> LabelledClip:
    """Up to `_MAX_CLIP_FRAMES` labelled frames, from the middle of the labelled period."""
    recording, truth = open_recording(scene), GroundTruth(scene)
    truth.require_frames(recording)
    numbers = list(truth.files)[max(len(truth.files) - _MAX_CLIP_FRAMES, 0) // 2 :]
    frames, labels = [], []
    for number, frame in recording.read_numbered_frames(
        find_frame_indices(recording, numbers[:_MAX_CLIP_FRAMES])
    ):
        shape, label = limit_shape(frame.shape), truth.read_for_frame(number, frame)
        frames.append(np.moveaxis(resize_image(frame, shape, Image.Resampling.HAMMING), -1, 0))
        labels.append(resize_image(label, shape, Image.Resampling.NEAREST))
    return LabelledClip(np.array(frames), np.array(labels), np.arange(len(frames)))


def load_training_scene(
    scene: Path, config: CropsConfig, smallest_side: int
) -> list[TrainingScene]:
    """Frames of a scene, at each of the config's scales."""
    recording, truth = open_recording(scene), GroundTruth(scene)
    indices = choose_frame_indices(recording, truth, config.frames_per_scene)
    frames = dict(recording.read_numbered_frames(indices | {index - 1 for index in indices}))
    numbers = recording.get_frame_numbers()
    training_frames = []
    for index in sorted(indices):
        number, before = numbers[index], numbers[max(index - 1, 0)]
        unlabelled = np.full(frames[number].shape[:2], OUTSIDE_ROI, np.uint8)
        label = (
            truth.read_for_frame(number, frames[number]) if number in truth.files else unlabelled
        )
        training_frames.append((frames[number], frames[before], label))
    shape = np.array(limit_shape(training_frames[0][2].shape))
    scales = (max(scale, smallest_side / shape.min()) for scale in config.scales)
    return [
        _build_scene(training_frames, *np.ceil(shape * scale).astype(int).tolist())
        for scale in scales
    ]


def synthesize_training_scene(
    rng: np.random.Generator, side: int, real: Sequence[TrainingScene]
) -> TrainingScene:
    """A short random scene. Half of them borrow a real scene's background."""
    backdrop = None
    if real and rng.random() < 0.5:
        background = real[int(rng.integers(len(real)))].inpainted_frames[0]
        top, left = (rng.integers(length - side + 1) for length in background.shape[1:])
        backdrop = background[:, top : top + side, left : left + side].astype(np.float32)
    scene = list(synthesize_scene(rng, 33, (side, side), SceneConditions.random(rng), backdrop))
    training_frames = [(frame, before, mask) for (before, _), (frame, mask) in pairwise(scene)]
    return _build_scene(training_frames, side, side)


def _build_scene(
    training_frames: Sequence[TrainingFrame], height: int, width: int
) -> TrainingScene:
    def stack(images: Sequence[np.ndarray], method: Image.Resampling) -> np.ndarray:
        return np.array([resize_image(image, (height, width), method) for image in images])

    now, before, masks = zip(*training_frames, strict=True)
    frames, previous = (
        np.ascontiguousarray(np.moveaxis(stack(images, Image.Resampling.HAMMING), -1, 1))
        for images in (now, before)
    )
    labels = stack(masks, Image.Resampling.NEAREST)
    labelled_indices = np.flatnonzero((labels != OUTSIDE_ROI).any(axis=(1, 2)))
    return TrainingScene(
        frames, previous, labels, labelled_indices, _inpaint_objects(frames, labels)
    )


def _inpaint_objects(frames: np.ndarray, labels: np.ndarray) -> np.ndarray:
    covered = ndimage.maximum_filter((labels >= UNKNOWN) | (labels == SHADOW), (1, 5, 5))
    # Unlabelled frames may hold objects too, so they are no source of pixels.
    is_source = ~covered & (labels != OUTSIDE_ROI)
    inpainted, latest = frames.copy(), frames[0].copy()
    for time in [*reversed(range(len(frames))), *range(len(frames))]:
        np.copyto(latest, frames[time], where=is_source[time])
        np.copyto(inpainted[time], latest, where=covered[time])
    return inpainted


def sample_sprite(rng: np.random.Generator, real: Sequence[TrainingScene | LabelledClip]) -> Sprite:
    """An object cut from real footage, or a drawn one, at any size."""
    height = int(sample_log_uniform(rng, *((7, 220) if rng.random() < 0.88 else (3, 8))))
    cut = (
        _extract_object(rng, real[int(rng.integers(len(real)))])
        if real and rng.random() < 0.6
        else None
    )
    if cut is None:
        image, alpha = draw_object(rng, str(rng.choice(OBJECT_KINDS)), height)
    else:
        scale = min(height / max(cut[1].shape), 2)
        shape = [max(3, round(side * scale)) for side in cut[1].shape]
        image, alpha = resize_planes(cut[0], *shape), resize_planes(cut[1][None], *shape)[0]
        image = image[rng.permutation(3)] * sample_log_uniform(rng, 0.6, 1.7)
    max_blur = min(0.9, 0.2 + height / 12) if rng.random() < 0.8 or height < 8 else 1 + height / 50
    blur = sample_log_uniform(rng, 0.3, max_blur)
    return make_sprite(rng, image, alpha, shadow=rng.random() < 0.45, blur=blur)


def _extract_object(
    rng: np.random.Generator, scene: TrainingScene | LabelledClip
) -> tuple[FloatImage, FloatPlane] | None:
    time = rng.choice(scene.labelled_indices)
    objects, count = ndimage.label(scene.labels[time] == FOREGROUND)
    if count == 0:
        return None
    index = rng.integers(count)
    rows, columns = ndimage.find_objects(objects)[index]
    alpha = (objects[rows, columns] == index + 1).astype(np.float32)
    image = scene.frames[time][:, rows, columns].astype(np.float32)
    return (image, alpha) if alpha.sum() >= 80 else None
