"""Directories of numbered images: frames, masks and labels."""

import re
from pathlib import Path

from jaxdist.errors import JaxdistError, translate_errors
from jaxdist.io.images import IMAGE_SUFFIXES, READABLE_SUFFIXES


def list_directory(directory: Path) -> list[Path]:
    """List the entries that are not hidden, in natural order."""
    with translate_errors(directory, "cannot be read as a directory", OSError):
        paths = [path for path in directory.iterdir() if not path.name.startswith(".")]
    return sorted(paths, key=get_natural_sort_key)


def list_images(directory: Path) -> list[Path]:
    """List the image files, except unsupported ones with a readable copy, as in RAW+JPEG."""
    paths = [path for path in list_directory(directory) if path.suffix.lower() in IMAGE_SUFFIXES]
    unsupported = {path for path in paths if path.suffix.lower() not in READABLE_SUFFIXES}
    if not unsupported:
        return paths
    readable_stems = {path.stem for path in paths if path not in unsupported}
    return [path for path in paths if path not in unsupported or path.stem not in readable_stems]


def parse_trailing_number(path: Path) -> int | None:
    match = re.search(r"\d+$", path.stem)
    return int(match[0]) if match else None


def list_numbered_images(directory: Path) -> dict[int, Path]:
    """Index images by the frame number that ends each name. Skip those without one."""
    paths: dict[int, Path] = {}
    for path in list_images(directory):
        number = parse_trailing_number(path)
        if number in paths:
            raise JaxdistError(f"{path}: is for frame {number}, and so is {paths[number].name}")
        if number is not None:
            paths[number] = path
    return dict(sorted(paths.items()))


def get_natural_sort_key(path: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"(\d+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def get_natural_path_key(path: Path) -> list[tuple[list[int | str], str]]:
    return [get_natural_sort_key(Path(part)) for part in path.parts]
