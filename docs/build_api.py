"""Write api.md from the signatures and docstrings: `python docs/build_api.py`."""

import ast
import importlib
import inspect
import os
import re
import textwrap
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import jax
import numpy.typing
from jaxtyping import PRNGKeyArray

import jaxdist
from jaxdist.distributions import grids

GROUPS = {
    "Commands": ("commands",),
    "Frame-by-frame processing": ("inference", "analysis", "errors"),
    "Models": (
        "models.storage",
        "models.default",
        "models.video",
        "models.images.base",
        "config.models",
    ),
    "Outputs and sources": ("outputs", "video", "jobs", "config.jobs"),
    "Distributions": ("distributions",),
    "Features and refinements": ("models.ops", "models.pixelwise", "models.images.rposp"),
    "Training and devices": ("training", "config", "parallel"),
}
METHODS = {
    "Subtractor": ["apply", "probability", "background", "save", "load"],
    "VideoModel": [
        *("init", "init_from_clip", "init_from_empty", "step"),
        *("freeze", "background", "with_settings"),
    ],
    "OutputWriter": ["write_frame", "save_state", "write_summary", "close"],
    "StillModel": ["__call__"],
}
UNION_ALIASES = [
    ("ArrayLike", numpy.typing.ArrayLike),
    ("ArrayLike", jax.typing.ArrayLike),
    ("ArrayLike", grids.ArrayLike),
    ("Key", PRNGKeyArray),
    ("AnyPath", str | os.PathLike[str]),
    ("AnyPath", str | os.PathLike),
    ("AnyPath", str | Path),
]
INTRODUCTION = """# API reference

`python docs/build_api.py` generates this page. Each name is `jaxdist.NAME`; other names may change
without notice. `AnyPath` is a string or a path, `Key` is a JAX PRNG key, and `Float["n m"]`
is an array with that kind of dtype and those axes. A command's parameter `min_size` is its option
`--min-size`.
"""


def format_type(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return format_type(arguments[0])
    if origin is Literal:
        return " | ".join(map(repr, arguments))
    if origin in (Union, UnionType):
        members, names = list(arguments), []
        for name, union in UNION_ALIASES:
            if get_args(union) and all(x in members for x in get_args(union)):
                members, names = [x for x in members if x not in get_args(union)], [*names, name]
        return " | ".join(dict.fromkeys(names + [format_type(x) for x in members]))
    if isinstance(annotation, list):
        return f"[{', '.join(map(format_type, annotation))}]"
    if hasattr(annotation, "dim_str"):
        return f'{annotation.dtype.__name__}["{annotation.dim_str.strip()}"]'
    if annotation is numpy.typing.ArrayLike:
        return "ArrayLike"
    if arguments:
        return f"{origin.__name__}[{', '.join(map(format_type, arguments))}]"
    if annotation in (NoneType, ...):
        return "..." if annotation is ... else "None"
    return getattr(annotation, "__name__", str(annotation)).rpartition(".")[2]


def format_type_and_default(parameter: inspect.Parameter) -> str:
    text = format_type(parameter.annotation)
    if parameter.default is parameter.empty:
        return text
    default = re.sub(r"^(\w+\(.*|<.*)", "...", repr(parameter.default))
    return f"{text} = {default}"


def format_signature(name: str, member: Any, *, is_command: bool) -> str:
    """A command's parameters are left to its list of options."""
    is_class = inspect.isclass(member)
    if is_class and issubclass(member, jaxdist.VideoModel | jaxdist.StillModel | Exception):
        return name
    signature = inspect.signature(
        member.__init__ if is_class and not issubclass(member, tuple) else member
    )
    parts = []
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY:
            if is_command:
                parts.append("**options")
                break
            if not any(part.startswith("*") for part in parts):
                parts.append("*")
        if parameter.name != "self":
            label = str(parameter.replace(annotation=parameter.empty, default=parameter.empty))
            parts.append(label if is_command else f"{label}: {format_type_and_default(parameter)}")
    result = "" if is_class else f" -> {format_type(signature.return_annotation)}"
    # Non-breaking spaces keep each parameter on one line.
    words = ", ".join(part.replace(" ", "\xa0") for part in parts)
    text = f"{name}({words})" + result.replace(" ", "\xa0").replace("\xa0", " ", 1)
    lines = textwrap.fill(
        text, 100, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
    return lines.replace("\xa0", " ")


def format_docstring(docstring: str, types: dict[str, str]) -> str:
    """Markdown for a Google-style docstring, with `types` beside the arguments that have one."""

    def format_item(match: re.Match) -> str:
        name = match[1]
        return f"- `{name}: {types[name]}`:" if name in types else f"- `{name}`:"

    blocks = []
    for block in docstring.split("\n\n"):
        heading, _, body = block.partition("\n")
        if block.startswith(">>>"):
            block = f"```pycon\n{block}\n```"
        elif heading in ("Args:", "Attributes:"):
            items = re.sub(r"(?m)^(\w+):", format_item, textwrap.dedent(body))
            block = items if heading == "Args:" else f"{heading}\n\n{items}"
        elif heading == "Returns:":
            block = f"{heading} {textwrap.dedent(body)}"
        blocks.append(block)
    return "\n\n".join(blocks)


def format_entry(name: str, member: Any, level: str = "###") -> str:
    is_command = member.__module__.startswith("jaxdist.commands")
    parameters = inspect.signature(member).parameters if is_command else {}
    types = {name: format_type_and_default(parameter) for name, parameter in parameters.items()}
    signature = format_signature(name, member, is_command=is_command)
    body = format_docstring(inspect.getdoc(member) or "", types)
    assert all(f"- `{name}:" in body for name in types), f"{name} has an undocumented option"
    methods = [
        format_entry(f"{name}.{x}", getattr(member, x), "####") for x in METHODS.get(name, [])
    ]
    return "\n".join([f"{level} {name}\n\n```text\n{signature}\n```\n\n{body}\n", *methods])


def format_constant(name: str, module_name: str) -> str:
    """The annotation and the docstring of a module-level variable."""
    nodes = ast.parse(inspect.getsource(importlib.import_module(module_name))).body
    node, docstring = next(
        (node, following.value.value)
        for node, following in pairwise(nodes)
        if isinstance(node, ast.AnnAssign) and node.target.id == name
    )
    declaration = f"{name}: {ast.unparse(node.annotation)}"
    return f"### {name}\n\n```text\n{declaration}\n```\n\n{inspect.cleandoc(docstring)}\n"


def build() -> str:
    stub = Path(jaxdist.__file__).with_suffix(".pyi").read_text(encoding="utf-8")
    modules = {x.names[0].name: x.module for x in ast.parse(stub).body}
    parts = [INTRODUCTION]
    for title, packages in GROUPS.items():
        parts.append(f"## {title}\n")
        for name in sorted((x for x in modules if modules[x].startswith(packages)), key=str.lower):
            member, module_name = getattr(jaxdist, name), f"jaxdist.{modules.pop(name)}"
            is_constant = not callable(member)
            parts.append(
                format_constant(name, module_name) if is_constant else format_entry(name, member)
            )
    assert not modules, f"no group holds {list(modules)}"
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(build(), encoding="utf-8")
