from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxdist.commands.paths import (
    assign_output_paths,
    list_option_files,
    list_protected_paths,
    process_inputs,
    raise_failures,
    require_separate_directory,
)
from jaxdist.config.jobs import AnyPath
from jaxdist.config.training import GLBM_TRAINING_CONFIG
from jaxdist.errors import JaxdistError


@dataclass(frozen=True)
class BackgroundResult:
    paths: list[Path]

    def __str__(self) -> str:
        return "\n".join(f"Wrote {path}" for path in self.paths)


def background(
    inputs: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    *,
    model: AnyPath = "default",
    every_frame: bool = False,
    overwrite: bool = False,
) -> BackgroundResult:
    """Recover the scene without its foreground objects.

    Args:
        inputs: Video files, directories of frames, or CDnet scenes.
        output: The image to write. With several inputs, or --every-frame, a directory.
        model: default, median, glbm (fitted to all the inputs at once), or a trained G-LBM's file.
        every_frame: With G-LBM, write a background for each frame, which follows the lighting.
        overwrite: Replace the results of an earlier run.
    """
    import numpy as np

    from jaxdist.inference.backgrounds import GlbmBackgroundEstimator, read_background_samples
    from jaxdist.io.images import prepare_new_image, write_image
    from jaxdist.io.results import (
        find_replaceable_images,
        open_output_directory,
        write_numbered_images,
    )
    from jaxdist.models.default.background import compute_median_background, estimate_background
    from jaxdist.models.storage import load_model_for_task
    from jaxdist.training.glbm import fit_glbm, read_training_runs
    from jaxdist.video.frames import require_no_gaps
    from jaxdist.video.recordings import open_recording

    estimate = {"default": estimate_background, "median": compute_median_background}.get(str(model))
    if estimate and every_frame:
        raise JaxdistError(f"--every-frame needs --model glbm; {model} gives one image")
    jobs = assign_output_paths(inputs, output, "" if every_frame else ".png")
    protected_paths = [*list_protected_paths(jobs.values()), *list_option_files(model)]
    for output_path, input_path in jobs.items():
        if every_frame:
            require_separate_directory(output_path, input_path)
            with open_output_directory(output_path) as directory:
                find_replaceable_images(directory, "bg", overwrite, protected_paths)
        else:
            prepare_new_image(output_path, overwrite=overwrite, inputs=protected_paths)
    failures: list[str] = []
    if model == "glbm":
        runs, failures = process_inputs(
            jobs.items(), lambda path, _: read_training_runs(path, GLBM_TRAINING_CONFIG)
        )
        jobs = {output_path: jobs[output_path] for output_path in runs}
        if runs:
            glbm = fit_glbm(GLBM_TRAINING_CONFIG, list(runs.values()))
    elif not estimate:
        if not Path(model).is_file():
            raise JaxdistError(f"{model}: neither a model file nor one of default, glbm, median")
        glbm = load_model_for_task("background", Path(model))

    def write_background(input_path: Path, output_path: Path) -> None:
        recording = open_recording(input_path)
        if estimate:
            samples, gaps = read_background_samples(recording)
            write_image(output_path, np.asarray(estimate(samples)))
        else:
            estimator = GlbmBackgroundEstimator(glbm, recording)
            gaps = estimator.gaps
            if every_frame:
                images = ((number, image) for number, _, image in estimator.estimate_per_frame())
                write_numbered_images(output_path, images, "bg", overwrite=overwrite)
            else:
                write_image(output_path, estimator.estimate_single())
        require_no_gaps(input_path, gaps)

    results, later_failures = process_inputs(jobs.items(), write_background)
    raise_failures(failures + later_failures)
    return BackgroundResult(list(results))
