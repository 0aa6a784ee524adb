"""The `vessels` and `cracks` commands: a mask for each photograph, and one table."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxdist.commands.options import expand_options
from jaxdist.commands.paths import normalize_input_paths, process_inputs, raise_failures
from jaxdist.config.jobs import AnyPath, ScaleConfig
from jaxdist.errors import JaxdistError
from jaxdist.progress import report_progress

if TYPE_CHECKING:
    from jaxdist.io.results import OutputDirectory

_EXTRA_SUFFIXES = {"probability": ".png", "overlay": ".jpg", "field": ".png"}
_UNRECORDED_SLACK_SECONDS = 2


@dataclass(frozen=True)
class _ImageOptions(ScaleConfig):
    """
    Args:
        probability: Also save each probability map, in probability/.
        overlay: Also save each photograph with its mask drawn on, in overlay/.
        overwrite: Replace the results of an earlier run.
    """

    model: AnyPath = ""
    probability: bool = False
    overlay: bool = False
    overwrite: bool = False


@dataclass(frozen=True)
class _CrackOptions(_ImageOptions):
    """
    Args:
        model: cracks, cracks-rposp, or a model file.
    """

    model: AnyPath = "cracks"


@dataclass(frozen=True)
class _VesselOptions(_ImageOptions):
    """
    Args:
        model: vessels, vessels-rposp, or a model file.
        field: Also save each field of view, in field/.
    """

    model: AnyPath = "vessels"
    field: bool = False


@dataclass(frozen=True)
class ImageBatchResult:
    table: Path
    rows: list[dict[str, Any]]
    """The table's contents: one row for each photograph."""

    def __str__(self) -> str:
        return f"Wrote {len(self.rows)} masks to {self.table.parent}, and {self.table.name}"


@expand_options(_CrackOptions)
def cracks(
    images: AnyPath | Sequence[AnyPath], output: AnyPath, options: _CrackOptions
) -> ImageBatchResult:
    """Trace, measure and classify the cracks in photographs of roads and walls.

    Args:
        images: Photographs, or directories of them.
        output: The directory for the masks and measurements.csv.
    """
    return _segment_images("cracks", normalize_input_paths(images), Path(output), options)


@expand_options(_VesselOptions)
def vessels(
    images: AnyPath | Sequence[AnyPath], output: AnyPath, options: _VesselOptions
) -> ImageBatchResult:
    """Trace the blood vessels in photographs of the retina. For research, not diagnosis.

    Args:
        images: Photographs, or directories of them.
        output: The directory for the masks and measurements.csv.
    """
    return _segment_images("vessels", normalize_input_paths(images), Path(output), options)


def _segment_images(
    task: str, inputs: list[Path], output: Path, options: _ImageOptions
) -> ImageBatchResult:
    import numpy as np

    from jaxdist.analysis.lines import is_cracked, measure_lines
    from jaxdist.inference.images import segment_image
    from jaxdist.io.images import read_image
    from jaxdist.io.results import open_output_directory
    from jaxdist.io.spreadsheets import MEASUREMENTS_FILENAME, format_csv_lines, write_csv
    from jaxdist.models.storage import load_model_for_task
    from jaxdist.outputs.drawing import CYAN, draw_overlay

    model, jobs = load_model_for_task(task, options.model), _assign_mask_paths(inputs, output)
    extras = [extra for extra in _EXTRA_SUFFIXES if getattr(options, extra, False)]

    def process_image(image_path: Path, mask_path: Path) -> dict[str, Any]:
        image = read_image(image_path)
        result = segment_image(model, image)
        mask, field = result.mask * np.uint8(255), result.field
        renderers = {
            "probability": lambda: result.probability,
            "overlay": lambda: draw_overlay(image, mask, CYAN),
            "field": lambda: np.multiply(field, 255, dtype=np.uint8),  # type: ignore[arg-type]
        }
        directory.write_image(mask_path.name, mask)
        names = _get_extra_names(mask_path.name)
        for extra in extras:
            directory.write_image(names.pop(extra), renderers[extra]())
        directory.remove_files(names.values())  # They would no longer agree with the mask.
        sizes, scale = measure_lines(result.mask)._asdict(), options.pixel_size or 1
        area = sizes.pop("area")
        return {
            "image": str(image_path),
            "mask": mask_path.name,
            "area_share": area / int(mask.size if field is None else np.count_nonzero(field)),
            **{name: float(f"{size * scale:.6g}") for name, size in sizes.items()},
            "unit": options.unit or "px",
            **({"cracked": is_cracked(area, mask.shape)} if task == "cracks" else {}),
        }

    with open_output_directory(output) as directory:
        _adopt_unrecorded_results(directory)
        names = [MEASUREMENTS_FILENAME, *(path.name for path in jobs)]
        names += [_get_extra_names(path.name)[extra] for path in jobs for extra in extras]
        directory.require_replaceable(names, jobs.values())
        for path in (output / name for name in names if not options.overwrite):
            if path.exists():
                raise JaxdistError(f"{path}: exists already; choose another, or pass --overwrite")
        items = report_progress(jobs.items(), "Tracing", len(jobs))
        rows, failures = process_inputs(items, process_image)
        if rows:
            columns = list(next(iter(rows.values())))
            lines = format_csv_lines(row.values() for row in rows.values())
            write_csv(directory, MEASUREMENTS_FILENAME, columns, lines, has_text=True)
    raise_failures(failures)
    return ImageBatchResult(output / MEASUREMENTS_FILENAME, list(rows.values()))


def _get_extra_names(mask_name: str) -> dict[str, str]:
    stem = Path(mask_name).stem
    return {extra: f"{extra}/{stem}{suffix}" for extra, suffix in _EXTRA_SUFFIXES.items()}


def _adopt_unrecorded_results(directory: "OutputDirectory") -> None:
    """Results stored without a manifest are those that their table lists."""
    from jaxdist.io.spreadsheets import MEASUREMENTS_FILENAME, read_csv

    table_path = directory.path / MEASUREMENTS_FILENAME
    if table_path.exists() and not directory.list_names():
        masks = [Path(row["mask"]).name for row in read_csv(table_path) if "area_share" in row]
        names = [name for mask in masks for name in (mask, *_get_extra_names(mask).values())]
        paths = [directory.path / name for name in names] + [table_path] * bool(masks)
        directory.adopt_files(paths, table_path.stat().st_mtime + _UNRECORDED_SLACK_SECONDS)


def _assign_mask_paths(inputs: list[Path], output: Path) -> dict[Path, Path]:
    """Each mask's path with its photograph. A repeated stem gets the suffix -2, -3 and so on."""
    from jaxdist.datasets.images import scan_image_dataset

    image_paths: dict[Path, Path] = {}
    for path in inputs:
        if path.is_dir() and path.resolve() == output.resolve():
            raise JaxdistError(f"{output}: holds the photographs; write the results elsewhere")
        found = scan_image_dataset(path, skip=output).photographs if path.is_dir() else [path]
        if not found:
            raise JaxdistError(f"{path}: the directory holds no photographs")
        image_paths |= {image_path.absolute(): image_path for image_path in found}
    # Some file systems ignore case.
    input_stems, used_stems = {path.stem.casefold() for path in image_paths}, set()
    jobs = {}
    for path in image_paths.values():
        stem, suffixes = path.stem, count(2)
        while stem.casefold() in used_stems or (
            stem != path.stem and stem.casefold() in input_stems
        ):
            stem = f"{path.stem}-{next(suffixes)}"
        used_stems.add(stem.casefold())
        jobs[output / f"{stem}.png"] = path
    return jobs
