"""Input paths, and the output path of each."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from jaxdist.config.jobs import AnyPath
from jaxdist.errors import JaxdistError
from jaxdist.video.addresses import is_live_address, redact_address

Result = TypeVar("Result")

_SCENE_STEMS = {"input", "groundtruth", "background", "ROI", "temporalROI"}


def normalize_input_paths(inputs: AnyPath | Sequence[AnyPath]) -> list[Path]:
    names = [inputs] if isinstance(inputs, AnyPath) else list(inputs)
    if not names:
        raise JaxdistError("name at least one input")
    for name in filter(is_live_address, names):
        raise JaxdistError(
            f"{redact_address(str(name))}: only `segment` takes live input, and alone"
        )
    return [Path(name) for name in names]


def assign_output_paths(
    inputs: AnyPath | Sequence[AnyPath], output: AnyPath, suffix: str = ""
) -> dict[Path, Path]:
    """Each output path with its input: `output` for one input, and paths inside it for several."""
    input_paths = normalize_input_paths(inputs)
    if len(input_paths) == 1:
        return {Path(output): input_paths[0]}
    jobs: dict[Path, Path] = {}
    for path in input_paths:
        name = path.name if path.is_dir() else path.stem
        output_path = Path(output, (path.resolve().name if name in ("", "..") else name) + suffix)
        if output_path in jobs:
            raise JaxdistError(
                f"{path}: its results and those of {jobs[output_path]} would share {output_path}"
            )
        jobs[output_path] = path
    return jobs


def list_protected_paths(input_paths: Iterable[Path]) -> list[Path]:
    """Each input file, a directory's frames, or a scene's frames and ground truth."""
    paths = []
    for path in input_paths:
        children = list(path.glob("*"))
        if any(child.stem == "input" for child in children):
            paths += [child for child in children if child.stem in _SCENE_STEMS]
        else:
            paths += [child for child in children if child.is_file()] if path.is_dir() else [path]
    return paths


def list_option_files(*values: object) -> list[Path]:
    """Those option values, or items of them, that name a file rather than a model or a polygon."""
    items = [x for value in values for x in (value if isinstance(value, list | tuple) else [value])]
    return [Path(x) for x in items if isinstance(x, AnyPath) and os.path.isfile(x)]  # noqa: PTH113


def require_separate_directory(output_path: Path, input_path: Path) -> None:
    directories = input_path, input_path / "input", input_path / "groundtruth"
    if input_path.is_dir() and output_path.resolve() in map(Path.resolve, directories):
        raise JaxdistError(f"{output_path}: holds the input; write the results elsewhere")


def process_inputs(
    jobs: Iterable[tuple[Path, Path]], function: Callable[[Path, Path], Result]
) -> tuple[dict[Path, Result], list[str]]:
    """Call `function(input_path, output_path)` for each job. Returns results and error messages."""
    results, failures = {}, []
    for output_path, input_path in jobs:
        try:
            results[output_path] = function(input_path, output_path)
        except JaxdistError as error:
            failures.append(str(error))
    return results, failures


def raise_failures(failures: Sequence[str]) -> None:
    if failures:
        raise JaxdistError("\n".join(failures))
