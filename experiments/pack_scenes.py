"""Pack the frames that crops are cut from, for a machine with little room or without PyAV."""

import shutil
from pathlib import Path

import numpy as np
import tyro
from PIL import Image

from jaxdist.config.training import CropsConfig
from jaxdist.datasets.scenes import GroundTruth, find_scenes
from jaxdist.training.sampling.scenes import choose_frame_indices, limit_shape
from jaxdist.video.recordings import open_recording


def main(data: Path, output: Path, frames: int = CropsConfig.frames_per_scene) -> None:
    """Save each scene's chosen frames, and the frame before each, as WebP images."""
    for scene in find_scenes(data):
        clip, truth, directory = open_recording(scene), GroundTruth(scene), output / scene.name
        chosen, numbers = choose_frame_indices(clip, truth, frames), clip.get_frame_numbers()
        for part in ("input", "groundtruth"):
            (directory / part).mkdir(parents=True)
        for number, frame in clip.read_numbered_frames(
            chosen | {position - 1 for position in chosen}
        ):
            _downscale(frame, Image.Resampling.HAMMING).save(
                directory / "input" / f"in{number:06d}.webp", quality=90
            )
        for number in truth.files.keys() & {numbers[position] for position in chosen}:
            label = _downscale(truth.read(number), Image.Resampling.NEAREST)
            label.save(directory / "groundtruth" / f"gt{number:06d}.png")
    shutil.make_archive(str(output), "gztar", output)


def _downscale(image: np.ndarray, method: Image.Resampling) -> Image.Image:
    return Image.fromarray(image).resize(limit_shape(image.shape)[::-1], method)


if __name__ == "__main__":
    tyro.cli(main)
