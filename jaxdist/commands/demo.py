import itertools
from dataclasses import dataclass
from pathlib import Path

from jaxdist.commands.evaluate import evaluate
from jaxdist.commands.segment import segment
from jaxdist.config.jobs import AnyPath

_SEED, _FRAME_COUNT, _FPS = 12, 150, 25


@dataclass(frozen=True)
class DemoResult:
    folder: Path
    f_measure: float

    def __str__(self) -> str:
        return (
            "Made a synthetic scene with noise, swaying trees, water and shadows.\n"
            f"F-measure on this synthetic scene: {self.f_measure:.3f}\n"
            f"Masks, overlay.mp4 and report.html: {self.folder / 'results'}"
        )


def demo(output: AnyPath | None = None, *, overwrite: bool = False) -> DemoResult:
    """Make a synthetic scene, segment it, and score the masks.

    Args:
        output: The output directory. By default, a new one called jaxdist-demo.
        overwrite: Replace an earlier demo in that directory.
    """
    import numpy as np

    from jaxdist.io.results import open_output_directory, require_overwrite, write_numbered_images
    from jaxdist.synthesis.scenes import synthesize_scene
    from jaxdist.video.encoding import write_video

    names = (f"jaxdist-demo-{n}" if n > 1 else "jaxdist-demo" for n in itertools.count(1))
    path = Path(output or next(name for name in names if not Path(name).exists()))
    scene_path, results_path = path / "scene", path / "results"
    if scene_path.exists() or results_path.exists():
        require_overwrite(path, overwrite)
    frames, masks = zip(*synthesize_scene(np.random.default_rng(_SEED), _FRAME_COUNT), strict=True)
    with open_output_directory(scene_path) as directory:
        directory.require_replaceable(["input.mp4"], [])
        write_numbered_images(
            scene_path / "groundtruth", enumerate(masks, 1), "gt", overwrite=overwrite
        )
        with directory.write_file("input.mp4") as video_path:
            write_video(video_path, frames, _FPS)
    segment(scene_path, results_path, save=["masks", "overlay", "report"], overwrite=overwrite)
    return DemoResult(path, evaluate(results_path, scene_path).mean["f_measure"])
