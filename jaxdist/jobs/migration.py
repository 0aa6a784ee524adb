"""Open jobs of format version 1, which have a single digest and no manifest of files."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from jaxdist.config.jobs import JobConfig
from jaxdist.io.results import OutputDirectory
from jaxdist.io.spreadsheets import format_csv_lines
from jaxdist.video.sources import SourceInfo, get_fingerprint

SHIPPED_DIRECTORY = Path(__file__).parents[1] / "models/weights"
SHIPPED_NAMES = {path.stem for path in SHIPPED_DIRECTORY.glob("*.safetensors")}
_OPTION_NAMES = "causal refine start end stride resolution fps min_length gap padding".split()  # noqa: SIM905
_CONFIG_CLASS_NAMES = {"default": "Default", "adnn": "Adnn", "ddpdl": "Ddpdl", "glbm": "Glbm"}
_FINISHED_SLACK_SECONDS, _UNFINISHED_SLACK_SECONDS = 2, 600
"""How long after its last state file a job could write a result. A later change is the user's."""


def adopt_version1_files(
    directory: OutputDirectory, names: Iterable[str], state_paths: Iterable[Path]
) -> None:
    """Record these results in the manifest, except those that the user has edited."""
    paths = {directory.path / name for name in names}
    csv_path, json_path = directory.path / "events.csv", directory.path / "events.json"
    if {csv_path, json_path} <= paths and not _tables_agree(csv_path, json_path):
        paths.remove(csv_path)
    is_unfinished = (directory.state_path / "work").exists()
    slack = _UNFINISHED_SLACK_SECONDS if is_unfinished else _FINISHED_SLACK_SECONDS
    mtime = max((path.stat().st_mtime for path in state_paths if path.exists()), default=0)
    directory.adopt_files(paths, mtime + slack)


def compute_version1_digests(
    info: SourceInfo, config: JobConfig, region_mask: np.ndarray | None
) -> set[str]:
    """The digests that version 1 could have stored for this job."""
    if config.object_count or config.concatenate or config.start_time:
        return set()
    config_text, arrays = _read_version1_model(config.model)
    settings: dict[str, Any] = {name: getattr(config, name) for name in _OPTION_NAMES} | {
        "detection": (config.sensitivity, config.min_size),
        "save": sorted(config.save),
        "freeze": config.freeze is not None and [config.freeze],
        "empty": config.empty and get_fingerprint(Path(config.empty)),
        "end": None if info.is_live else config.end,
    }
    texts = {name: repr(value) for name, value in settings.items() if value}
    digests = set()
    patience = repr(config.patience or "").strip("'")
    for patience_text in (patience, patience.removesuffix(".0")):  # It was hashed as it was given.
        items = sorted((texts | {"model": config_text, "patience": patience_text}).items())
        pairs = ", ".join(f"({name!r}, {text})" for name, text in items if text)
        digest = hashlib.sha256(f"({info.fingerprint!r}, [{pairs}])".encode())
        for array in arrays + ([] if region_mask is None else [region_mask]):
            digest.update(array.tobytes())
        digests.add(digest.hexdigest())
    return digests


def _read_version1_model(name: str | Path) -> tuple[str, list[np.ndarray]]:
    """The `repr` of the model's config, and its weights in the order of their attribute paths."""
    if name == "glbm":
        return "", []
    shipped_paths = [
        SHIPPED_DIRECTORY / f"{prefix}{name}.safetensors" for prefix in ("version1/", "")
    ]
    path = next(filter(Path.is_file, shipped_paths if isinstance(name, str) else []), name)
    with safetensors.safe_open(path, "np") as file:
        config = json.loads(file.metadata()["jaxdist"])["config"]
        keys = [key for key in file.keys() if not re.match(r"state\.|watched$", key)]  # noqa: SIM118
        keys.sort(key=lambda key: [x.zfill(9) if x.isdigit() else x for x in key.split(".")])
        arrays = [file.get_tensor(key) for key in keys]
    return _format_config(_CONFIG_CLASS_NAMES.get(config["kind"], ""), config), arrays


def _format_config(class_name: str, value: Any) -> str:
    if not isinstance(value, dict):
        return repr(tuple(value) if isinstance(value, list) else value)
    fields = (f"{key}={_format_config(key.title(), item)}" for key, item in value.items())
    return f"{class_name}Config({', '.join(fields)})"


def _tables_agree(csv_path: Path, json_path: Path) -> bool:
    try:
        rows = [event.values() for event in json.loads(json_path.read_bytes())["events"]]
        text = csv_path.read_bytes().decode("utf-8-sig")
    except (ValueError, KeyError, TypeError):
        return False
    return text.partition("\r\n")[2] == "".join(format_csv_lines(rows))
