"""Output directories, which record the files that jaxdist wrote and never touch any other."""

import hashlib
import logging
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from jaxdist.errors import JaxdistError, translate_errors
from jaxdist.io.atomic import get_temp_path, remove_temp_files, require_not_input, sync_path
from jaxdist.io.images import Frame, Mask, encode_image

STATE_DIRECTORY_NAME = ".jaxdist"
_SYNC_THREAD_COUNT = 16
"""A file system commits concurrent `fsync` calls together."""
# Each file is recorded before it is renamed into place, so a kill leaves no unrecorded file. A
# name has a second digest while it is being replaced. Exclusive locking lets WAL work over NFS.
_MANIFEST_SCHEMA = """
pragma locking_mode = exclusive; pragma journal_mode = wal; pragma synchronous = normal;
create table if not exists files (name, digest, committed, primary key (name, digest)) without rowid
"""


class OutputDirectory:
    """A file's name is its POSIX path relative to `path`. It is committed once it is synced."""

    def __init__(self, path: Path, manifest: sqlite3.Connection) -> None:
        self.path, self.state_path = path, path / STATE_DIRECTORY_NAME
        self._manifest = manifest
        self._unsynced_digests: dict[str, bytes] = {}

    @contextmanager
    def write_file(self, name: str) -> Iterator[Path]:
        """Yield a temporary path to write to, then rename it to `name`.

        If the user has created or edited that file, it stays, and `a.csv` is saved as `a.new.csv`.
        """
        temp_path = get_temp_path(self.path / name)
        with translate_errors(self.path / name, "cannot be written", OSError):
            temp_path.parent.mkdir(exist_ok=True)
            try:
                yield temp_path
                self._move_into_place(temp_path, name)
            finally:
                temp_path.unlink(missing_ok=True)

    def write_bytes(self, name: str, content: bytes) -> None:
        with self.write_file(name) as temp_path:
            temp_path.write_bytes(content)

    def write_image(self, name: str, image: Frame | Mask) -> None:
        self.write_bytes(name, encode_image(image, Path(name).suffix, quality=95))

    def commit(self) -> None:
        """Sync the files written since the last call."""
        if not (paths := [self.path / name for name in self._unsynced_digests]):
            return
        with (
            translate_errors(self.path, "cannot be written", OSError),
            ThreadPoolExecutor(_SYNC_THREAD_COUNT) as pool,
        ):
            list(pool.map(sync_path, [*paths, *{self.path, *(path.parent for path in paths)}]))
        with self._manifest:
            for name, digest in self._unsynced_digests.items():
                self._execute("delete from files where name = ?", name)
                self._execute("insert into files values (?, ?, true)", name, digest)
        self._manifest.execute("pragma wal_checkpoint")
        self._unsynced_digests.clear()

    def adopt_files(self, paths: Iterable[Path], max_mtime: float) -> None:
        """Record the results of a version without manifests, unless modified after `max_mtime`."""
        for path in paths:
            if path.is_file() and path.stat().st_mtime <= max_mtime:
                self._unsynced_digests[path.relative_to(self.path).as_posix()] = _hash_file(path)
        self.commit()

    def is_committed(self, name: str) -> bool:
        return bool(self._execute("select 1 from files where name = ? and committed", name))

    def has_missing_files(self) -> bool:
        paths = (self.path / name for name in self.list_names("committed"))
        return not all(path.exists() and path.stat().st_size for path in paths)

    def list_names(self, condition: str = "true") -> list[str]:
        rows = self._execute(f"select distinct name from files where {condition}")
        return [os.fsdecode(name) for (name,) in rows]

    def find_files(self, pattern: str) -> list[str]:
        """The existing files that match a regular expression, whoever wrote them."""
        subdirectory, separator, file_pattern = pattern.rpartition("/")
        names = (path.name for path in (self.path / subdirectory).glob("*"))
        return [subdirectory + separator + x for x in names if re.fullmatch(file_pattern, x)]

    def require_replaceable(self, names: Iterable[str], inputs: Iterable[Path]) -> None:
        """Refuse any of these files that is an input, or that is not as jaxdist wrote it."""
        existing_names = sorted(name for name in names if (self.path / name).exists())
        require_not_input((self.path / name for name in existing_names), inputs)
        for name in existing_names:
            if not self._is_replaceable(name):
                raise JaxdistError(
                    f"{self.path / name}: was edited, or not written by jaxdist, so it is never "
                    "replaced; move it, or write the results elsewhere"
                )

    def mark_stale(self) -> None:
        """Uncommit every file. `remove_stale_files` deletes those that are not written again."""
        with self._manifest:
            self._execute("update files set committed = false")

    def remove_stale_files(self) -> None:
        self.remove_files(self.list_names("not committed"))

    def remove_files(self, names: Iterable[str]) -> None:
        """Delete those of these files that are as jaxdist wrote them."""
        with translate_errors(self.path, "cannot be written", OSError), self._manifest:
            for name in names:
                if self._is_replaceable(name):
                    (self.path / name).unlink(missing_ok=True)
                self._execute("delete from files where name = ?", name)

    def _move_into_place(self, temp_path: Path, name: str) -> None:
        digest, path = _hash_file(temp_path), self.path / name
        is_current = path.is_file() and _hash_file(path) == digest
        if not (is_current or self._is_replaceable(name)):
            is_current = self._is_recorded(name, digest)  # The user has edited this very content.
            if not is_current:
                new_name = Path(name).with_suffix(f".new{path.suffix}").as_posix()
                if not (self.path / new_name).exists():
                    logging.getLogger("jaxdist").warning(f"{path} was edited; writing {new_name}")
                self._move_into_place(temp_path, new_name)
                return
        with self._manifest:
            self._execute("insert or ignore into files values (?, ?, false)", name, digest)
        if not is_current:
            temp_path.replace(path)
        self._unsynced_digests[name] = digest

    def _is_replaceable(self, name: str) -> bool:
        path = self.path / name
        if not path.is_file():
            return not path.exists()
        if not path.stat().st_size:  # A power cut can truncate a recorded file.
            return bool(self._execute("select 1 from files where name = ?", name))
        return self._is_recorded(name, _hash_file(path))

    def _is_recorded(self, name: str, digest: bytes) -> bool:
        return bool(
            self._execute("select 1 from files where (name, digest) = (?, ?)", name, digest)
        )

    def _execute(self, statement: str, *values: str | bytes) -> list[tuple]:
        """Names are stored as bytes, because a file name need not be valid UTF-8."""
        return self._manifest.execute(statement, [*map(os.fsencode, values)]).fetchall()


@contextmanager
def open_output_directory(path: Path) -> Iterator[OutputDirectory]:
    """Lock `path`, and commit what was written if the block succeeds."""
    manifest_path = path / STATE_DIRECTORY_NAME / "files.sqlite"
    with lock_directory(path), translate_errors(manifest_path, "cannot be used", sqlite3.Error):
        with translate_errors(path, "cannot be written", OSError):
            manifest_path.parent.mkdir(exist_ok=True)
        with closing(sqlite3.connect(manifest_path)) as manifest:
            manifest.executescript(_MANIFEST_SCHEMA)
            yield (directory := OutputDirectory(path, manifest))
            directory.commit()


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory`, and exclude other runs until the block ends or the process dies."""
    lock = FileLock(directory / ".jaxdist.lock", blocking=False)
    with translate_errors(directory, "cannot be used as a directory", OSError):
        directory.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise JaxdistError(f"{directory}: another run is writing there") from None
    try:
        remove_temp_files(directory)
        yield
    finally:
        with suppress(OSError):  # Windows cannot remove an open file.
            Path(lock.lock_file).unlink()
        lock.release()


def find_replaceable_images(
    directory: OutputDirectory, prefix: str, overwrite: bool, inputs: Iterable[Path] = ()
) -> set[str]:
    """The earlier results of `write_numbered_images`. Any that may not be replaced is refused."""
    if names := directory.find_files(rf"{prefix}\d{{6,}}\.png"):
        require_overwrite(directory.path, overwrite)
    directory.require_replaceable(names, inputs)
    return set(names)


def write_numbered_images(
    path: Path, images: Iterable[tuple[int, Mask | Frame]], prefix: str = "bin", *, overwrite: bool
) -> None:
    """Save `bin000001.png` and so on. Surplus earlier results are removed only at the end."""
    with open_output_directory(path) as directory:
        stale_names = find_replaceable_images(directory, prefix, overwrite)
        for number, image in images:
            directory.write_image(name := f"{prefix}{number:06d}.png", image)
            stale_names.discard(name)
        directory.remove_files(stale_names)


def require_overwrite(path: Path, overwrite: bool, detail: str = "") -> None:
    if not overwrite:
        raise JaxdistError(
            f"{path}: holds earlier results{detail}; choose another directory, or pass --overwrite"
        )


def _hash_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:16]
