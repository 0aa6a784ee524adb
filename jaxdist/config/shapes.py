"""Named lines and polygons, as options give them."""

import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxdist.errors import JaxdistError

_NUMBER = r"-?(?:\d+\.?\d*|\.\d+)"
_SHAPE_TEXT = re.compile(r"(?:(.*)=)?([\d\s,;.()\[\]-]+)", re.DOTALL)
_MAX_COORDINATE = 2**20


class NamedShape(NamedTuple):
    name: str
    points: tuple[tuple[float, float], ...]
    """Each (x, y), in the input's pixels."""


def is_polygon_text(region: object, directory: Path = Path()) -> bool:
    """Whether a region is coordinates, with or without a name, and not a file in `directory`."""
    if not (isinstance(region, str) and _SHAPE_TEXT.fullmatch(region)):
        return False
    return not os.path.isfile(directory / region)  # noqa: PTH113  (Path raises for a long name.)


def parse_shape(text: str, option: str) -> NamedShape:
    """
    >>> parse_shape("gate=0,1 2.5,3", "line")
    NamedShape(name='gate', points=((0.0, 1.0), (2.5, 3.0)))
    """
    match = _SHAPE_TEXT.fullmatch(text)
    numbers = [float(number) for number in re.findall(_NUMBER, match[2])] if match else []
    if not match or len(numbers) % 2:
        raise JaxdistError(f'{option} {text!r}: expected x,y points, as in "NAME=0,480 640,480"')
    return NamedShape(
        (match[1] or "").strip(), tuple(zip(numbers[::2], numbers[1::2], strict=True))
    )


def parse_named_shapes(values: Any, option: str) -> tuple[NamedShape, ...]:
    """The shapes of `line` or `zone`: text, a list of text, or a mapping of names to points."""
    if isinstance(values, Mapping):
        values = [f"{name}={_format_points(points)}" for name, points in values.items()]
    shapes: dict[str, NamedShape] = {}
    for number, value in enumerate([values] if isinstance(values, str) else values, start=1):
        name, points = value if isinstance(value, NamedShape) else parse_shape(str(value), option)
        name = name or f"{option}{number}"
        if name in shapes:
            raise JaxdistError(f"{option} {name!r}: the name is used twice")
        if any(abs(x) > _MAX_COORDINATE for point in points for x in point):
            raise JaxdistError(f"{option} {name!r}: expected x,y points up to {_MAX_COORDINATE}")
        if option == "line" and (len(points) != 2 or math.dist(*points) <= math.sqrt(2)):
            raise JaxdistError(f"line {name!r}: needs two points, in pixels and some way apart")
        if option == "zone" and len(set(points)) < 3:
            raise JaxdistError(f"zone {name!r}: needs three or more points")
        shapes[name] = NamedShape(name, points)
    return tuple(shapes.values())


def _format_points(points: Any) -> str:
    """Brackets are accepted as separators, so a nested list needs no other handling."""
    return str(points.tolist() if hasattr(points, "tolist") else points)
