"""A training run's directory: its settings, its Orbax checkpoints and its log."""

import dataclasses
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import jax
from jax.experimental import multihost_utils
from jaxtyping import Array
from orbax.checkpoint import v1 as ocp

from jaxdist.config.schema import parse_value
from jaxdist.config.training import TrainingConfig
from jaxdist.errors import JaxdistError, require_version, translate_errors
from jaxdist.io.atomic import write_bytes
from jaxdist.io.results import lock_directory
from jaxdist.progress import report_progress

FORMAT_VERSION = 2
_RECORD_NAME, _LOG_NAME = "run.json", "metrics.jsonl"


class TrainingRun:
    """Every process writes its part of a checkpoint. The first also writes the log."""

    def __init__(self, directory: Path, checkpointer: ocp.training.Checkpointer) -> None:
        self.log_path = directory / _LOG_NAME
        self._checkpointer = checkpointer

    def restore(self, initial: dict[str, Array]) -> tuple[int, dict[str, Array]]:
        """The steps done and the state after them, on the devices of `initial`; or `initial`."""
        latest = self._checkpointer.latest
        last_step = latest.step if latest else 0
        if jax.process_index() == 0:
            # Steps after the checkpoint will be logged again. A crash can truncate the last line.
            self.log_path.touch()
            lines = self.log_path.read_text().splitlines(keepends=True)
            kept = [x for x in lines if x.endswith("\n") and json.loads(x)["step"] <= last_step]
            write_bytes(self.log_path, "".join(kept).encode())
        with translate_errors(
            self.log_path.parent, "its checkpoint cannot be restored", ValueError, OSError
        ):
            return last_step, self._checkpointer.load(last_step, initial) if latest else initial

    def save(self, step: int, state: dict[str, Array]) -> None:
        with translate_errors(self.log_path.parent, "cannot be written", ValueError, OSError):
            self._checkpointer.save(step, state)

    def log(self, step: int, metrics: dict[str, float]) -> None:
        if jax.process_index() == 0:
            with self.log_path.open("a") as file:
                print(json.dumps({"step": step, **metrics}), file=file)


@contextmanager
def open_run(
    folder: str | os.PathLike[str],
    config: TrainingConfig,
    data: Sequence[str] = (),
    *,
    files: Sequence[str | os.PathLike[str]] = (),
    overwrite: bool = False,
) -> Iterator[TrainingRun]:
    """A directory for the checkpoints and `metrics.jsonl` of `fit`, as a context manager.

    An existing run continues, on any number of devices, if it has the same settings and data.

    Args:
        data: names that identify the data.
        files: the data's files, whose contents identify it too.
        overwrite: restart an existing run whose data differs, instead of refusing it.
    """
    directory, is_leader = Path(folder), jax.process_index() == 0
    paths = [Path(file) for file in files]
    record = {
        "version": FORMAT_VERSION,
        "config": dataclasses.asdict(config),
        "data": list(data),
        "fingerprint": _compute_fingerprint(paths),
    }
    record["config"]["model"]["kind"] = config.model.kind  # type: ignore[index]
    with ExitStack() as stack:
        if is_leader:
            stack.enter_context(lock_directory(directory))
        stale_checkpoints = _find_stale_checkpoints(directory, record, config, paths, overwrite)
        _wait_for_processes()
        if is_leader:
            for checkpoint in stale_checkpoints:
                shutil.rmtree(checkpoint)
            write_bytes(directory / _RECORD_NAME, json.dumps(record, indent=2).encode())
        _wait_for_processes()
        checkpointer = ocp.training.Checkpointer(
            directory.resolve() / "checkpoints",
            preservation_policy=ocp.training.preservation_policies.LatestN(1),
            cleanup_tmp_directories=True,
        )
        yield TrainingRun(directory, stack.enter_context(checkpointer))


def _compute_fingerprint(paths: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in report_progress(paths, "Hashing the data", len(paths)):
        with translate_errors(path, "cannot be read", OSError), path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _find_stale_checkpoints(
    directory: Path, record: dict, config: TrainingConfig, paths: Sequence[Path], overwrite: bool
) -> list[Path]:
    """The checkpoints to delete. Refuses a directory that can be neither resumed nor reset."""
    record_path = directory / _RECORD_NAME
    checkpoints = [x for x in directory.glob("checkpoints/*") if x.name.isdecimal()]
    if not record_path.exists():
        if checkpoints or (directory / _LOG_NAME).exists():
            raise JaxdistError(f"{directory}: has no {_RECORD_NAME} for its files; change -o")
        return []
    with translate_errors(record_path, "cannot be read", OSError, ValueError, KeyError, TypeError):
        stored = json.loads(record_path.read_bytes())
        require_version(record_path, stored["version"], FORMAT_VERSION)
        stored_table, stored_names = stored["config"], stored["data"]
        if not checkpoints:
            return []
        stored_config = parse_value(TrainingConfig, stored_table)
    ignored = {name: getattr(config, name) for name in ("workers", "checkpoint_every", "log_every")}
    if dataclasses.replace(stored_config, **ignored) != config:
        raise JaxdistError(f"{directory}: holds a run with other settings; delete it, or change -o")
    if "fingerprint" in stored:
        has_same_contents = stored["fingerprint"] == record["fingerprint"]
    else:
        # Version 1 stored only names, so modification times stand in for the fingerprint.
        is_modified = any(x.stat().st_mtime > record_path.stat().st_mtime for x in paths)
        if max(int(x.name) for x in checkpoints) >= config.steps:
            has_same_contents = not (overwrite or is_modified)
        else:
            has_same_contents = not (overwrite and is_modified)
    if has_same_contents and stored_names == record["data"]:
        return []
    if not overwrite:
        raise JaxdistError(
            f"{directory}: holds a run on other data; pass --overwrite to restart it, or change -o"
        )
    return checkpoints


def _wait_for_processes() -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices("open_run")
