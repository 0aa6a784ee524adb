"""Are small objects found in a 1080p clip?"""

import sys
from pathlib import Path

import numpy as np
import tyro
from scipy import ndimage

import jaxdist
from benchmarks.common import report_target
from benchmarks.scenes import render_clip
from jaxdist.io.images import resize_image
from jaxdist.synthesis.textures import sample_colour
from jaxdist.video.recordings import open_recording

SIDES = {"default": 12, "fast": 24}
SHAPE = (1080, 1920)
EMPTY, LENGTH, COUNT = 40, 100, 24
MIN_CONTRAST, MIN_FOUND = 40, 0.9


def main(video: Path | None = None, default: str = "default", fast: str = "fast") -> None:
    """Paste moving squares of random colours, and count those with half their pixels marked.

    A square counts in the frames where it differs from what it hides by 40 grey probability_map.

    Args:
        video: The clip to paste into. Without it, a synthetic one.
        default: The model that should find squares of 12 pixels.
        fast: The one that should find those of 24.
    """
    rng = np.random.default_rng(0)
    if video:
        frames = [frame for _, frame in open_recording(video).read_numbered_frames(range(LENGTH))]
    else:
        frames = list(render_clip(rng, (540, 960), LENGTH, objects=())[0])
    colours = [np.uint8(sample_colour(rng).ravel()) for _ in range(COUNT)]
    starts, speeds = rng.uniform(0.25, 0.75, (COUNT, 2)) * SHAPE, rng.uniform(-4, 4, (COUNT, 2))
    verdicts = []
    for model, side in zip((default, fast), SIDES.values(), strict=True):
        subtractor, found, others = jaxdist.Subtractor(model), [], []
        for time, original in enumerate(frames, -EMPTY):
            frame, squares = resize_image(original, SHAPE).copy(), []
            for colour, (top, left) in zip(colours, np.int32(starts + time * speeds), strict=True):
                square = np.s_[top : top + side, left : left + side]
                if time >= 0:
                    contrast = np.abs(np.int16(colour) - frame[square]).max(axis=-1).mean()
                    squares += [square] * int(contrast >= MIN_CONTRAST)
                    frame[square] = colour
            mask = subtractor.apply(frame) > 0
            found += [mask[square].mean() >= 0.5 for square in squares]
            others += [ndimage.label(mask[::4, ::4])[1]] * (-10 <= time < 0)
        claim = (
            f"{model} finds {np.mean(found):.3f} of the {side}-pixel squares, "
            f"and {np.mean(others):.1f} other objects a frame before they appear"
        )
        verdicts.append(report_target(claim, np.mean(found) >= MIN_FOUND))
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    tyro.cli(main)
