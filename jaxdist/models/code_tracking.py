"""Detect changes to the Python code and constants that a traced model used.

JAX caches a trace by the identity of the outermost function and the arguments' structure. So it
would reuse one after a layer's method, or a global that the method reads, has been replaced.
"""

import dis
import sys
from collections.abc import Callable, Iterator
from functools import partial, wraps
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx

from jaxdist.models.structure import iterate_attributes

_LIBRARIES = {"jaxdist", "jax", "jaxlib", "jaxtyping", "flax", "numpy", *sys.stdlib_module_names}
_TRACED_MODULES = (
    *(f"jaxdist.models.{x}" for x in ("default", "glbm", "images", "ops", "pixelwise", "video")),
    *("jaxdist.distributions", "jaxdist.parallel", "jaxdist.sampling"),
)
_CONSTANT_TYPES = bool, int, float, str, bytes, np.generic


class _Reference(NamedTuple):
    """A variable, attribute or item, with its value when the model was traced."""

    name: object
    read: Callable[[], Any]
    value: Any


_references: dict[tuple[int, object], _Reference] = {}


def jit_model_method(method: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit` for a function of a model, which is traced again if the model's code changes."""

    @wraps(method)
    def trace(model: Any, *arguments: Any, **keywords: Any) -> Any:
        result = method(model, *arguments, **keywords)
        _references.update(_find_references(model))
        return result

    jitted = jax.jit(trace, **options)

    @wraps(method)
    def call(*arguments: Any, **keywords: Any) -> Any:
        clear_stale_caches()
        return jitted(*arguments, **keywords)

    return call


def clear_stale_caches() -> None:
    """Clear JAX's in-memory caches if anything that a traced model used has changed."""
    for _, read, expected in list(_references.values()):
        if (actual := read()) is expected:
            continue
        is_comparable = isinstance(expected, (*_CONSTANT_TYPES, MethodType))
        if not (is_comparable and type(actual) is type(expected) and actual == expected):
            _references.clear()
            jax.clear_caches()
            return


def describe_code(model: Any) -> str | None:
    """The functions and constants that `model` uses, or None if any of them is a user's code."""
    clear_stale_caches()
    references = _find_references(model)
    _references.update(references)
    descriptions = []
    for name, _, value in references.values():
        if _get_module_name(value).partition(".")[0] not in _LIBRARIES:
            return None
        if isinstance(value, _CONSTANT_TYPES) or value is None:
            descriptions.append(f"{name}={value!r}")
        else:
            label = getattr(value, "__qualname__", None) or getattr(value, "__name__", type(value))
            descriptions.append(f"{name}={_get_module_name(value)}.{label}")
    return repr(descriptions)


def _find_references(model: Any) -> dict[tuple[int, object], _Reference]:
    """Everything reachable from the model's classes and attributes, up to other libraries."""
    roots = [type(x) if isinstance(x, nnx.Pytree) else x for _, x in iterate_attributes(model)]
    pending = [[x for x in roots if not isinstance(x, nnx.Variable | jax.Array)]]
    visited, references = {}, {}
    while pending:
        if id(owner := pending.pop()) not in visited:
            visited[id(owner)] = owner
            for name, read in _iterate_readers(owner):
                references[id(owner), name] = reference = _Reference(name, read, read())
                pending.append(reference.value)
    return references


def _iterate_readers(owner: Any) -> Iterator[tuple[object, Callable[[], Any]]]:
    """A name and a getter for each value that `owner` refers to directly."""
    module_name = _get_module_name(owner)
    is_user_code = module_name.partition(".")[0] not in _LIBRARIES
    is_traced = is_user_code or module_name.startswith(_TRACED_MODULES)
    names = (
        ["__wrapped__", "__func__", "fget"] if callable(owner) or type(owner) is property else []
    )
    if isinstance(owner, np.ndarray):
        yield "contents", owner.tobytes
    elif isinstance(owner, dict | list | tuple):
        yield "length", owner.__len__
        for key in list(owner) if isinstance(owner, dict) else range(len(owner)):
            yield key, partial(_get_item, owner, key)
    elif isinstance(owner, partial):
        names = ["func", "args", "keywords"]
    elif isinstance(owner, type):
        bases = [x for x in owner.__mro__ if is_traced and not _is_library_class(x)]
        own_names = {name for base in bases for name in vars(base) if not name.startswith("__")}
        names = sorted(own_names) + ["__call__"] * issubclass(owner, nnx.Module)
    elif isinstance(owner, FunctionType) and is_traced:
        yield from _iterate_globals(owner, is_user_code)
        for index, cell in enumerate(owner.__closure__ or ()):
            yield index, partial(_get_cell_contents, cell)
    elif is_user_code and not isinstance(owner, ModuleType):
        names += ["__class__", *getattr(owner, "__dict__", ())]
    for name in names:
        if hasattr(owner, name):
            yield name, partial(getattr, owner, name, None)


def _iterate_globals(function: Any, is_user_code: bool) -> Iterator[tuple[object, Any]]:
    """The function's globals, and the attributes that it may read from those that are modules."""
    codes = [function.__code__]
    for code in codes:
        codes += [x for x in code.co_consts if isinstance(x, CodeType)]
    names = global_names = sorted({name for code in codes for name in code.co_names})
    if is_user_code:  # Slow but exact: a script's variable may have the name of an attribute.
        instructions = (x for code in codes for x in dis.get_instructions(code))
        global_names = sorted({x.argval for x in instructions if x.opname == "LOAD_GLOBAL"})
    scopes = [(function.__globals__, global_names)]
    for namespace, candidates in scopes:
        for name in filter(namespace.__contains__, candidates):
            yield f"{namespace.get('__name__')}.{name}", partial(namespace.get, name)
            value = namespace[name]
            if isinstance(value, ModuleType) and all(vars(value) is not x for x, _ in scopes):
                scopes.append((vars(value), names))


def _get_module_name(value: Any) -> str:
    if isinstance(value, FunctionType):  # Unlike `__module__`, `functools.wraps` does not copy it.
        return value.__globals__.get("__name__", "")
    return (value if isinstance(value, type) else type(value)).__module__


def _is_library_class(value: type) -> bool:
    return value.__module__.partition(".")[0] in _LIBRARIES - {"jaxdist"}


def _get_item(container: Any, key: Any) -> Any:
    try:
        return container[key]
    except LookupError:
        return None


def _get_cell_contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable is not assigned yet.
        return None
