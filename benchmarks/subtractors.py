"""Accuracy beside OpenCV's MOG2, KNN and GSOC, in one run."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
import tyro

import jaxdist
from benchmarks.common import compute_f_measure, load_scenes
from benchmarks.night_scenes import NIGHT_SCENES, make_night_scene
from benchmarks.scenes import SCENE_FACTORIES, Scene, make_scene
from jaxdist.inference.runner import ModelRunner
from jaxdist.io.images import Frame, Mask
from jaxdist.tables import format_table

PEERS: dict[str, Callable[[], cv2.BackgroundSubtractor]] = {
    "MOG2": cv2.createBackgroundSubtractorMOG2,
    "KNN": cv2.createBackgroundSubtractorKNN,
    "GSOC": cv2.bgsegm.createBackgroundSubtractorGSOC,
}


def predict_whole_clip(model: str, frames: list[Frame]) -> Iterator[Mask]:
    runner = ModelRunner(model)
    runner.init_from_clip([runner.downscale(frame) for frame in frames])
    return map(runner.step, frames)


def predict_with_peer(name: str, frames: list[Frame]) -> Iterator[Mask]:
    """As people use them: MOG2 and KNN have their shadows dropped, and a median filter."""
    subtractor = PEERS[name]()
    for frame in frames:
        mask = subtractor.apply(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
        yield mask if name == "GSOC" else cv2.medianBlur((mask == 255) * np.uint8(255), 5)


def upscale_scene(scene: Scene, height: int) -> Scene:
    size = round(scene.frames[0].shape[1] * height / len(scene.frames[0])), height
    return Scene(
        scene.name,
        [cv2.resize(frame, size, interpolation=cv2.INTER_CUBIC) for frame in scene.frames],
        [
            None
            if truth is None
            else cv2.resize(truth, size, interpolation=cv2.INTER_NEAREST_EXACT)
            for truth in scene.truths
        ],
    )


def main(
    data: Path | None = None,
    models: tuple[str, ...] = ("default", "fast"),
    peers: bool = True,
    height: int | None = None,
    seeds: int = 3,
    night: bool = False,
) -> None:
    """Print each scene's F-measure.

    Args:
        data: A tree of labelled scenes. Without it, the synthetic test set.
        models: Shipped models' names, or model files.
        peers: Score OpenCV's subtractors too.
        height: Enlarge the scenes to this many rows.
        seeds: Scenes of each kind in the synthetic set.
        night: Use the synthetic night and weather set.
    """
    make, names = (make_night_scene, NIGHT_SCENES) if night else (make_scene, SCENE_FACTORIES)
    synthetic = (make(name, seed) for name in names for seed in range(seeds))
    scores = defaultdict(list)
    for scene in load_scenes(data) if data else synthetic:
        name, frames, truths = upscale_scene(scene, height) if height else scene
        masks = {}
        for model in models:
            masks[model] = predict_whole_clip(model, frames)
            masks[f"{model} --causal"] = map(jaxdist.Subtractor(model).apply, frames)
        masks |= {peer: predict_with_peer(peer, frames) for peer in PEERS if peers}
        scores[name].append([compute_f_measure(method, truths) for method in masks.values()])
    rows = {name: np.mean(runs, axis=0) for name, runs in scores.items()}
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    print(format_table(["F-measure", *masks], ([name, *row] for name, row in rows.items())))


if __name__ == "__main__":
    tyro.cli(main)
