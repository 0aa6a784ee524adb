"""Configure JAX's persistent compilation cache for the command line, before JAX is imported."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

_MAX_BYTES = 256 * 2**20


def enable_compilation_cache() -> None:
    """Use `JAX_COMPILATION_CACHE_DIR`, or else a private directory with a size limit.

    Another directory gets no limit, which would evict the entries of other programs.
    """
    with suppress(OSError):  # Without a cache, a run is only slower.
        default_directory = platformdirs.user_cache_path("jaxdist")
        directory = Path(os.environ.get("JAX_COMPILATION_CACHE_DIR", default_directory))
        if directory.resolve() == default_directory.resolve():
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            directory.chmod(0o700)  # The cache holds code. This fails if another user owns it.
            os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(directory))
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MAX_BYTES))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
        if os.environ.get("JAX_COMPILATION_CACHE_MAX_SIZE", "-1") != "-1":
            _write_missing_access_times(directory)


def _write_missing_access_times(directory: Path) -> None:
    """With a size limit, JAX needs an `-atime` file for each entry. Without one, it writes none."""
    names = {path.name for path in directory.iterdir()}
    for name in names:
        if name.endswith("-cache") and f"{name.removesuffix('-cache')}-atime" not in names:
            timestamp = (directory / name).stat().st_mtime_ns.to_bytes(8, "little")
            (directory / f"{name.removesuffix('-cache')}-atime").write_bytes(timestamp)
