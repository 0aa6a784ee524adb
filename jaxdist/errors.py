"""The exception for user errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class JaxdistError(ValueError):
    """Bad input or settings. The message is one line that names the file or value and the cause."""


@contextmanager
def translate_errors(path: Path, problem: str, *error_types: type[Exception]) -> Iterator[None]:
    """Re-raise a library's `error_types` as a `JaxdistError` that names `path`."""
    try:
        yield
    except JaxdistError:
        raise
    except error_types as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise JaxdistError(f"{path}: {problem} ({cause})") from error


def require_version(path: Path, stored_version: int, max_version: int) -> None:
    if stored_version > max_version:
        raise JaxdistError(f"{path}: is in format {stored_version}; upgrade jaxdist to open it")
