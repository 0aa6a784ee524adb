"""G-LBM's per-frame backgrounds under an illumination ramp, against the best single image."""

import tempfile
from pathlib import Path

import numpy as np

import jaxdist
from jaxdist.io.results import write_numbered_images
from jaxdist.synthesis.scenes import SceneConditions, synthesize_scene
from jaxdist.synthesis.textures import draw_clutter
from jaxdist.video.recordings import open_recording


def compute_ramp_errors(
    length: int = 200, shape: tuple[int, int] = (240, 320)
) -> tuple[float, float]:
    """Mean absolute errors: of the per-frame backgrounds, and of the optimal single image."""
    rng = np.random.default_rng(0)
    background = draw_clutter(rng, shape, 150).clip(0, 255)
    gains = np.linspace(0.5, 1, length)[:, None, None, None]
    scene = synthesize_scene(rng, length, shape, SceneConditions(sway=0, waves=0), background)
    frames = (gains * np.stack([frame for frame, _ in scene])).round().astype(np.uint8)
    truths = gains * np.moveaxis(background, 0, -1)
    with tempfile.TemporaryDirectory() as directory:
        source, output = Path(directory, "frames"), Path(directory, "backgrounds")
        write_numbered_images(source, enumerate(frames, start=1), "in", overwrite=False)
        jaxdist.background(source, output, model="glbm", every_frame=True)
        backgrounds = np.stack(
            [frame for _, frame in open_recording(output).read_numbered_frames()]
        )
    return np.abs(backgrounds - truths).mean(), np.abs(np.median(truths, axis=0) - truths).mean()


if __name__ == "__main__":
    per_frame, single = compute_ramp_errors()
    print(f"per-frame backgrounds: {per_frame:.2f}; best single image: {single:.2f}")
