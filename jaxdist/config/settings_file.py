"""Read a command's options from a TOML file."""

import difflib
import math
import os
import re
import tomllib
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

from jaxdist.config.limits import MAX_CONFIG_BYTES, check_file_size_limit
from jaxdist.config.shapes import is_polygon_text
from jaxdist.errors import JaxdistError, translate_errors

_COMMAND_LINE_ONLY = {
    "config": "a settings file cannot name another",
    "on_event": "a settings file cannot run a program; pass --on-event on the command line",
}
_PATH_KEYS = {"inputs", "output", "empty", "ca_file", "watch", "ignore", "model"}


def read_toml(path: Path) -> dict[str, Any]:
    with translate_errors(
        path, "cannot be read as UTF-8 TOML", OSError, ValueError, RecursionError
    ):
        check_file_size_limit(path, MAX_CONFIG_BYTES)
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))


def read_settings_file(path: Path, defaults: Mapping[str, object]) -> dict[str, Any]:
    """The options that the file sets, among those in `defaults`. Paths are relative to the file."""
    options: dict[str, Any] = {}
    for key, value in read_toml(path).items():
        name = key.removeprefix("--").replace("-", "_")
        if name in _COMMAND_LINE_ONLY:
            raise JaxdistError(f"{path}: {key}: {_COMMAND_LINE_ONLY[name]}")
        if name not in defaults:
            [nearest] = difflib.get_close_matches(name.lower(), defaults, n=1, cutoff=0)
            raise JaxdistError(f"{path}: unknown key {key!r}; the nearest is {nearest!r}")
        if name in options:
            raise JaxdistError(f"{path}: sets {name} twice")
        if isinstance(defaults[name], bool) and not isinstance(value, bool):
            raise JaxdistError(f"{path}: {key} must be true or false, not {value!r}")
        if isinstance(value, date):  # TOML reads an unquoted ISO 8601 date as one.
            value = value.isoformat()
        items = value if isinstance(value, list) and name == "save" else [value]
        if name in ("save", "unit", "start_time") and not all(
            isinstance(item, str) for item in items
        ):
            raise JaxdistError(f"{path}: {key} must be text in quotes, not {value!r}")
        options[name] = _resolve_paths(value, name, path) if name in _PATH_KEYS else value
    return options


@contextmanager
def attribute_errors(path: str | Path | None, names: Container[str]) -> Iterator[None]:
    """Prefix `path` to an error whose first word is one of `names`: the options that it set."""
    try:
        yield
    except JaxdistError as error:
        match = re.match(r"[-`]*([\w-]+)`? ", str(error))
        if match and match[1].replace("-", "_") in names:
            error.args = (f"{path}: {error}",)
        raise


def _resolve_paths(value: Any, name: str, settings_path: Path) -> Any:
    is_repeatable = name in ("inputs", "watch", "ignore")
    if is_repeatable and isinstance(value, list) and not (value and _is_point_list(value)):
        return [_resolve_path(item, name, settings_path) for item in value]
    return _resolve_path(value, name, settings_path)


def _resolve_path(value: Any, name: str, settings_path: Path) -> Any:
    is_region = name in ("watch", "ignore")
    if is_region and (is_polygon_text(value, settings_path.parent) or _is_point_list(value)):
        return value
    if not isinstance(value, str) or not value or "\0" in value:
        raise JaxdistError(f"{settings_path}: {name} must be a path in quotes, not {value!r}")
    path = settings_path.parent / os.path.expanduser(value)  # noqa: PTH111  (Path may raise.)
    is_model_name = name == "model" and value.isalnum() and not path.is_file()
    is_address = name == "inputs" and ":" in value and not os.path.lexists(path)
    return value if is_model_name or is_address else str(path)


def _is_point_list(value: object) -> bool:
    return isinstance(value, list) and all(
        isinstance(point, list)
        and len(point) == 2
        and all(type(x) in (int, float) and abs(x) < math.inf for x in point)
        for point in value
    )
