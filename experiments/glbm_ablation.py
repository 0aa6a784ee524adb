"""G-LBM with its graph prior, rank penalty and motion mask disabled in turn."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import tyro
from matplotlib.figure import Figure

from experiments.common import load_config
from jaxdist.evaluation.backgrounds import compute_background_metrics
from jaxdist.inference.backgrounds import GlbmBackgroundEstimator, read_background_samples
from jaxdist.io.images import read_image, resize_image
from jaxdist.tables import format_table
from jaxdist.training.glbm import fit_glbm, read_training_runs
from jaxdist.video.recordings import open_recording

VARIANTS = {
    "full": {},
    "no graph prior": {"model": {"coupling": 0.0}},
    "no rank penalty": {"model": {"rank": 0.0}},
    "no motion mask": {"runs": {"motion_mask": False}},
}


def main(scene: Path, plot: Path = Path("singular-values.png"), steps: int = 800) -> None:
    """Fit `scene`, which has a background.png, and plot the singular values of its mean codes."""
    clip, truth, rows = open_recording(scene), read_image(scene / "background.png"), []
    figure, samples = Figure(figsize=(5, 3.2), layout="constrained"), read_background_samples(clip)
    axes = figure.subplots()
    for name, overrides in VARIANTS.items():
        config = load_config("glbm", steps=steps, **overrides)
        model = fit_glbm(config, [read_training_runs(clip.path, config)])
        frames = jnp.asarray(
            np.stack([resize_image(frame, model.config.size) for frame in samples])
        )
        values = np.linalg.svdvals(np.asarray(model.encode(frames / 255)[0]))
        axes.semilogy(range(1, len(values) + 1), values, ".-", label=name)
        error = compute_background_metrics(
            GlbmBackgroundEstimator(model, clip).estimate_single(), truth
        )["age"]
        rows.append([name, error])
    axes.set(xlabel="index", ylabel="singular value", title=f"Mean codes of {scene.name}")
    axes.legend()
    figure.savefig(plot)
    print(format_table(["variant", "AGE"], rows))


if __name__ == "__main__":
    tyro.cli(main)
