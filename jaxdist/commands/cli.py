"""The `jaxdist` command. Each subcommand takes its options and help from its function."""

import gc
import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import make_dataclass
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Union

import tyro
from tyro.conf import Positional, arg

import jaxdist
from jaxdist.compilation_cache import enable_compilation_cache
from jaxdist.config.jobs import AnyPath, DateTime, Region, Time
from jaxdist.errors import JaxdistError
from jaxdist.video.addresses import redact_address

_COMMAND_NAMES = "demo segment regions background vessels cracks evaluate suggest finetune train"
_POSITIONAL_NAMES = {"inputs", "images", "input", "predicted", "truth", "config"}
_REPEATABLE_NAMES = {"save", "watch", "ignore", "line", "zone"}
_GC_THRESHOLD = 200_000
"""Importing JAX and tracing create many long-lived objects, which are not worth scanning often."""


def main(arguments: Sequence[str] | None = None) -> None:
    # The parser repeats arguments in its errors, so it gets URLs without their passwords.
    arguments = sys.argv[1:] if arguments is None else arguments
    arguments = _merge_repeated_flags(arguments)
    given_names = {_get_flag_name(text) for text in arguments}
    redacted = [_redact_argument(text) for text in arguments]
    options = tyro.extras.subcommand_cli_from_dict(
        {
            name: _make_options_class(getattr(jaxdist, name), "config" in given_names)
            for name in _COMMAND_NAMES.split()
        },
        prog="jaxdist",
        description="Find what moves in a video and its background, and trace vessels and cracks.",
        args=redacted,
        config=(tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone),
    )
    originals = {_get_value(x): _get_value(y) for x, y in zip(redacted, arguments, strict=True)}
    values = {  # Defaults are left out, so that they do not override a settings file.
        name: _restore(value, originals)
        for name, value in vars(options).items()
        if name in given_names or value != getattr(type(options), name, ())
    }
    from jaxdist.commands.progress_display import display_progress

    gc.set_threshold(_GC_THRESHOLD)
    enable_compilation_cache()
    try:
        with display_progress():
            result = getattr(jaxdist, type(options).__name__)(**values)
        print(result)
    except (JaxdistError, OSError) as error:
        message = str(error)
        for safe_text, text in originals.items():
            if safe_text != text:
                message = message.replace(text, safe_text).replace(str(Path(text)), safe_text)
        sys.exit("\n".join(f"jaxdist: {line}" for line in message.splitlines()))
    except KeyboardInterrupt:
        print("jaxdist: interrupted", file=sys.stderr)
        sys.exit(130)


def _make_options_class(function: Callable[..., object], has_settings_file: bool) -> type:
    fields: list[Any] = []
    for name, parameter in inspect.signature(function).parameters.items():
        field = name, _get_argument_type(name, parameter)
        if parameter.default is not parameter.empty:
            fields.append((*field, parameter.default))
        elif has_settings_file and name in ("inputs", "output"):  # The file may set them.
            fields.append((*field, () if name == "inputs" else None))
        else:
            fields.append(field)
    namespace = {"__doc__": function.__doc__}
    return make_dataclass(function.__name__, fields, namespace=namespace, kw_only=True)


def _get_argument_type(name: str, parameter: inspect.Parameter) -> Any:
    """How a parameter is parsed. For `X | Y`, unlike `Union`, tyro imports a slow type checker."""
    annotation, metavar = parameter.annotation, name.upper()
    if annotation == AnyPath | Sequence[AnyPath]:
        hint = arg(metavar=f"{metavar}...", help_behavior_hint="(required)")
        return Annotated[Positional[tuple[str, ...]], hint]
    if name in _POSITIONAL_NAMES and parameter.default is parameter.empty:
        return Annotated[Positional[str], arg(metavar=metavar)]
    if annotation in (Sequence[str], Sequence[Region]):
        return Annotated[tuple[str, ...], arg(metavar="VALUE...")]
    if annotation in (Time, Time | None):
        return Annotated[Union[str, float, None], arg(metavar="TIME")]  # noqa: UP007
    if annotation == DateTime | None:
        return Annotated[Union[str, None], arg(metavar="DATETIME")]  # noqa: UP007
    if annotation in (AnyPath, AnyPath | None):
        metavar, aliases = "NAME|PATH" if name == "model" else "PATH", ["-o"] * (name == "output")
        return Annotated[Union[str, None], arg(metavar=metavar, aliases=aliases or None)]  # noqa: UP007
    return Union[annotation.__args__] if isinstance(annotation, UnionType) else annotation  # noqa: UP007


def _get_flag_name(argument: str) -> str:
    flag = argument.partition("=")[0]
    return flag[2:].replace("-", "_") if flag.startswith("--") else ""


def _merge_repeated_flags(arguments: Sequence[str]) -> list[str]:
    """The parser would keep only the last `--line a --line b`, so make it `--line a b`."""
    groups: list[list[str]] = [[]]
    for argument in arguments:
        if argument.startswith("--") or argument == "-o":
            groups.append([])
        is_joined = _get_flag_name(argument) in _REPEATABLE_NAMES
        groups[-1] += argument.split("=", 1) if is_joined else [argument]
    first_groups: dict[str, list[str]] = {}
    for group in groups[1:]:
        if (
            group[0][2:] in _REPEATABLE_NAMES
            and first_groups.setdefault(group[0], group) is not group
        ):
            first_groups[group[0]] += group[1:]
            group.clear()
    return [argument for group in groups for argument in group]


def _get_value(argument: str) -> str:
    return argument.partition("=")[2] if argument.startswith("--") else argument


def _redact_argument(argument: str) -> str:
    value = _get_value(argument)
    return argument.removesuffix(value) + redact_address(value)


def _restore(value: Any, originals: dict[str, str]) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_restore(item, originals) for item in value)
    return originals.get(value, value)
