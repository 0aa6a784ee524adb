from dataclasses import dataclass
from pathlib import Path

from jaxdist.config.jobs import AnyPath
from jaxdist.config.schema import PositiveInt, parse_value
from jaxdist.errors import JaxdistError


@dataclass(frozen=True)
class SuggestResult:
    directory: Path
    frames: list[int]

    def __str__(self) -> str:
        return (
            f"Chose frames {', '.join(map(str, self.frames))}: see {self.directory / 'frames'}\n"
            f"Correct the masks in {self.directory}, then pass it to `finetune` as --labels."
        )


def suggest(
    input: AnyPath, output: AnyPath, *, count: int = 3, model: AnyPath = "default"
) -> SuggestResult:
    """Pick the frames most worth labelling, and write the model's masks for you to correct.

    Args:
        input: A video file, a directory of frames, or a CDnet scene.
        output: A directory without labels in it yet.
        count: How many frames to pick.
        model: A shipped model's name, or a model file.
    """
    from jaxdist.inference.runner import ModelRunner
    from jaxdist.inference.uncertainty import select_uncertain_frames
    from jaxdist.io.directories import list_images
    from jaxdist.io.results import write_numbered_images
    from jaxdist.video.recordings import open_recording

    directory, recording = Path(output), open_recording(Path(input))
    # Masks there may be someone's corrections, so no option overwrites them.
    if any(path.exists() and list_images(path) for path in (directory, directory / "frames")):
        raise JaxdistError(f"{directory}: holds images already; choose another directory")
    selected = select_uncertain_frames(
        ModelRunner(model), recording, parse_value(PositiveInt, count, "count")
    )
    write_numbered_images(
        directory / "frames", ((n, frame) for n, frame, _ in selected), "in", overwrite=False
    )
    write_numbered_images(directory, ((n, mask) for n, _, mask in selected), overwrite=False)
    return SuggestResult(directory, [number for number, _, _ in selected])
