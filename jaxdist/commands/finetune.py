import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from jaxdist.commands.paths import list_option_files, list_protected_paths
from jaxdist.config.jobs import AnyPath
from jaxdist.config.schema import PositiveInt, parse_value
from jaxdist.config.training import FINETUNING_CONFIGS
from jaxdist.errors import JaxdistError


@dataclass(frozen=True)
class FinetuneResult:
    model: Path
    task: str

    def __str__(self) -> str:
        return f"Wrote the model to {self.model}. Pass it to `jaxdist {self.task}` as --model."


def finetune(
    input: AnyPath,
    labels: AnyPath,
    output: AnyPath,
    *,
    model: AnyPath = "default",
    steps: int | None = None,
    overwrite: bool = False,
) -> FinetuneResult:
    """Adapt a model to one camera, from a few labelled frames or photographs.

    Args:
        input: A video file, a directory of frames, or a CDnet scene. With a model for
            vessels or cracks, a photograph or a directory of them.
        labels: A directory of masks, each with a name that ends in its frame's number, or with its
            photograph's stem.
        output: The model file to write.
        model: The model to start from: a shipped model's name, or a model file.
        steps: Training steps. The default suits about three labels.
        overwrite: Replace the output if it exists.
    """
    from jaxdist.datasets.images import find_labelled_images
    from jaxdist.datasets.scenes import GroundTruth
    from jaxdist.io.atomic import prepare_new_file
    from jaxdist.models.images.base import StillModel
    from jaxdist.models.storage import load_model_for_task, save_model
    from jaxdist.training.finetuning import finetune_model
    from jaxdist.training.images import fit_image_model
    from jaxdist.video.recordings import open_recording

    base_model = load_model_for_task("segment", model, "vessels", "cracks")
    if (config := FINETUNING_CONFIGS.get(base_model.config.kind)) is None:
        raise JaxdistError(
            f"{model}: a {base_model.config.kind} model is trained with `jaxdist.fit`"
        )
    if steps is not None:
        config = dataclasses.replace(config, steps=parse_value(PositiveInt, steps, "steps"))
    protected_paths = [
        *list_protected_paths([Path(input), Path(labels)]),
        *list_option_files(model),
    ]
    train: Callable[[], Any]
    if isinstance(base_model, StillModel):
        images = find_labelled_images(Path(input), Path(labels))
        protected_paths += [path for image in images for path in image if path]
        train = partial(fit_image_model, base_model, images, config)
    else:
        recording, truth = (
            open_recording(Path(input)),
            GroundTruth(Path(labels), require_numbered=True),
        )
        truth.validate_against(recording)
        train = partial(finetune_model, base_model, recording, truth, config)
    prepare_new_file(Path(output), overwrite=overwrite, inputs=protected_paths)
    save_model(train(), output)
    return FinetuneResult(Path(output), base_model.config.task)
