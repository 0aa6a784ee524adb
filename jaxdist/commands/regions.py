from dataclasses import dataclass, replace
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxdist.commands.paths import list_option_files, list_protected_paths
from jaxdist.config.jobs import AnyPath, JobConfig
from jaxdist.config.settings_file import attribute_errors, read_settings_file
from jaxdist.errors import JaxdistError
from jaxdist.video.addresses import is_live_address

if TYPE_CHECKING:
    import numpy as np

_LIVE_SAMPLE_SECONDS, _LIVE_STRIDE = 3, 5


@dataclass(frozen=True)
class RegionsResult:
    path: Path

    def __str__(self) -> str:
        return f"Wrote {self.path}: open it in a browser"


def regions(
    input: AnyPath,
    output: AnyPath = "regions.html",
    *,
    config: AnyPath | None = None,
    overwrite: bool = False,
) -> RegionsResult:
    """Write a page on which to draw regions, lines and zones, as settings for `segment --config`.

    Args:
        input: A recording, a directory of videos (the first is shown), or a live input.
        output: The HTML file to write.
        config: A settings file to start from. The page keeps its other settings.
        overwrite: Replace an existing page.
    """
    import numpy as np

    from jaxdist.io.atomic import prepare_new_file, write_bytes
    from jaxdist.models.default.background import estimate_background
    from jaxdist.outputs.region_editor.page import render_editor
    from jaxdist.video.discovery import find_videos

    settings: dict[str, Any] = {}
    defaults = {name: field.default for name, field in signature(JobConfig).parameters.items()}
    if config:  # Absolute paths keep their meaning wherever the browser saves the new file.
        settings = read_settings_file(
            Path(config).absolute(), defaults | {"inputs": (), "output": None}
        )
    if any(map(is_live_address, np.ravel(settings.get("inputs", [])))):
        del settings["inputs"]  # The page may be shared, and an address may hold a password.
    with attribute_errors(config, settings):
        job_config = JobConfig(**{key: settings[key] for key in settings.keys() & defaults.keys()})
        root = Path(input)
        paths = [] if is_live_address(input) else find_videos(root, Path(output)) or [root]
        # An earlier page in a directory of frames is not an input.
        protected_paths = [path for path in list_protected_paths(paths) if path.suffix != ".html"]
        protected_paths += list_option_files(config, *settings.values())
        prepare_new_file(Path(output), overwrite=overwrite, inputs=protected_paths)
        title, samples = _sample_first(paths) if paths else _sample_live(str(input), job_config)
        background = np.asarray(estimate_background(samples))
        page = render_editor(title, background, settings, Path(config or "settings.toml").name)
    write_bytes(Path(output), page)
    return RegionsResult(Path(output))


def _sample_first(paths: list[Path]) -> "tuple[str, np.ndarray]":
    """The name and sample frames of the first readable recording."""
    from jaxdist.inference.backgrounds import read_background_samples
    from jaxdist.video.recordings import open_recording

    errors = []
    for path in paths:
        try:
            return path.absolute().name, read_background_samples(open_recording(path))[0]
        except JaxdistError as error:
            errors.append(error)
    raise errors[0]


def _sample_live(address: str, config: JobConfig) -> "tuple[str, np.ndarray]":
    """The address without its credentials, and the frames of the next few seconds."""
    import numpy as np

    from jaxdist.video.frames import DecodedFrame
    from jaxdist.video.live import open_live_source

    config = replace(config, start=0, end=_LIVE_SAMPLE_SECONDS, stride=_LIVE_STRIDE)
    with open_live_source(address, config) as source:
        frames = [
            item.render_frame() for item in source.read_frames() if isinstance(item, DecodedFrame)
        ]
    if not frames:
        raise JaxdistError(f"{source.info.name}: sent no frame in {_LIVE_SAMPLE_SECONDS} s")
    return source.info.name, np.stack(frames)
