"""Atomic, durable file writes."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from jaxdist.errors import JaxdistError, translate_errors


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path. If the block succeeds, sync it and rename it to `path`."""
    temp_path = get_temp_path(path)
    with translate_errors(path, "cannot be written", OSError):
        try:
            yield temp_path
            sync_path(temp_path)
            temp_path.replace(path)
            sync_path(path.parent)
        finally:
            temp_path.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with write_atomically(path) as temp_path:
        temp_path.write_bytes(content)


def get_temp_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}.part")


def remove_temp_files(directory: Path) -> None:
    """Delete the temporary files of killed processes. The caller must hold the directory's lock."""
    for path in directory.glob(".*.part"):
        if re.fullmatch(r"\..+\.\w+\.\d+\.part", path.name):
            path.unlink()


def sync_path(path: Path) -> None:
    """Flush a file, or a directory's entries, to storage. Windows cannot open a directory."""
    with suppress(FileNotFoundError, PermissionError):
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def prepare_new_file(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Check that `path` may be written, and create its directory.

    An existing file needs `overwrite`, and must be neither one of `inputs` nor inside one.
    """
    if path.is_dir():
        raise JaxdistError(f"{path}: is a directory; name a file to write")
    if path.exists():
        require_not_input([path], inputs)
        if not overwrite:
            raise JaxdistError(f"{path}: exists already; choose another name, or pass --overwrite")
    with translate_errors(path.parent, "cannot be created as a directory", OSError):
        path.parent.mkdir(parents=True, exist_ok=True)


def require_not_input(paths: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse any of the existing `paths` that is one of `inputs`, or is inside one."""

    @cache
    def get_file_id(path: Path) -> tuple[int, int]:
        status = path.stat()  # Unlike a name, this identifies a file through links and in any case.
        return status.st_dev, status.st_ino

    input_ids = {get_file_id(path) for path in inputs if path.exists()}
    for path in paths:
        if input_ids.intersection(map(get_file_id, [path, *path.resolve().parents])):
            raise JaxdistError(f"{path}: is an input or a label; write the results elsewhere")
