"""Validate settings against their annotations, whether they come from Python, TOML or JSON."""

import dataclasses
import difflib
import reprlib
import sys
from contextlib import suppress
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from jaxdist.errors import JaxdistError


class Bounds(NamedTuple):
    """Inclusive limits on a number."""

    low: float
    high: float = sys.float_info.max


PositiveInt = Annotated[int, Bounds(1, 2**31 - 1)]
UnitInterval = Annotated[float, Bounds(0, 1)]
NonNegativeFloat = Annotated[float, Bounds(0)]

_SCALAR_TYPES: dict[Any, tuple[type, str]] = {
    bool: (bool, "true or false"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "a string"),
}


class Config:
    """The base of frozen dataclasses whose fields are validated and converted on construction."""

    def __post_init__(self) -> None:
        for name, value in _parse_fields(type(self), vars(self), "").items():
            object.__setattr__(self, name, value)


def parse_value(expected: Any, value: Any, key: str = "") -> Any:
    """Check `value` against the annotation `expected`, and convert it."""
    origin, arguments = get_origin(expected), get_args(expected)
    if hasattr(value, "tolist"):  # A NumPy or JAX scalar or array.
        value = value.tolist()
    if origin is Annotated:
        number, (low, high) = parse_value(arguments[0], value, key), arguments[1]
        _require(number >= low, key, f"at least {low}", value)
        _require(number <= high, key, f"at most {high}", value)
        return number
    if origin is Literal:
        _require(value in arguments, key, "one of " + ", ".join(map(str, arguments)), value)
        return arguments[arguments.index(value)]
    if origin is tuple:
        items = value if isinstance(value, list | tuple) else ()
        _require(0 < len(items) <= 10_000, key, "a list of 1 to 10,000 values", value)
        types = arguments[:1] * len(items) if arguments[-1] is ... else arguments
        _require(len(items) == len(types), key, f"a list of {len(types)} values", value)
        return tuple(parse_value(*pair, key) for pair in zip(types, items, strict=True))
    if origin in (Union, UnionType):
        if value is None and NoneType in arguments:
            return None
        *options, last_option = (option for option in arguments if option is not NoneType)
        for option in options:
            with suppress(JaxdistError):
                return parse_value(option, value, key)
        return parse_value(last_option, value, key)
    if expected in _SCALAR_TYPES:
        allowed, description = _SCALAR_TYPES[expected]
        is_valid = isinstance(value, allowed) and isinstance(value, bool) == (expected is bool)
        _require(is_valid, key, description, value)
        return expected(value)
    return _parse_config(expected, value, key)


def _parse_config(config_type: Any, value: Any, key: str) -> Any:
    subtypes = getattr(config_type, "__dict__", {}).get("types_by_kind")
    if not (subtypes or dataclasses.is_dataclass(config_type)):
        raise JaxdistError(
            f"{key} has the unsupported type {config_type}; use bool, int, float, str, Literal, "
            "a dataclass, or a tuple or union of those"
        )
    if isinstance(value, config_type):
        return value
    table = dict(_require_table(value, key))
    if subtypes:
        kind = table.pop("kind", None)
        _require(kind in tuple(subtypes), f"{key}.kind", "one of " + ", ".join(subtypes), kind)
        config_type = subtypes[kind]
    return config_type(**_parse_fields(config_type, table, f"{key}." if key else ""))


def _parse_fields(config_type: type, table: dict[str, Any], prefix: str) -> dict[str, Any]:
    types, values = _get_field_types(config_type), {}
    for name, value in table.items():
        if name not in types:
            choices = difflib.get_close_matches(name, types, n=1) or list(types)
            raise JaxdistError(f"unknown key {prefix + name!r}; expected {', '.join(choices)}")
        # Only a field whose default is empty may be empty.
        is_empty = isinstance(value, list | tuple) and not value
        is_default = is_empty and getattr(config_type, name, None) == ()
        values[name] = () if is_default else parse_value(types[name], value, prefix + name)
    return values


@cache
def _get_field_types(config_type: Any) -> dict[str, Any]:
    hints = get_type_hints(config_type, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(config_type)}


def _require_table(value: object, key: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise JaxdistError(f"{key} must be a table, not {reprlib.repr(value)}")
    return value


def _require(condition: bool, key: str, expectation: str, value: object) -> None:
    if not condition:
        raise JaxdistError(f"{key} must be {expectation}, not {reprlib.repr(value)}")
