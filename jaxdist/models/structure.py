"""A model apart from its weights: its layers' types, static attributes and array shapes."""

import hashlib
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import jax
import numpy as np
from flax import nnx

_ARRAY_TYPES = nnx.Variable, jax.Array, jax.ShapeDtypeStruct, np.ndarray
_abstract_models: dict[tuple[type, Any], Any] = {}


def create_abstract_model(model_type: type, config: Any) -> Any:
    """The model that `config` builds, with shapes instead of weights."""
    model = nnx.eval_shape(lambda: model_type(config, rngs=nnx.Rngs(0)))
    _abstract_models[model_type, config] = model
    return model


def get_abstract_model(model_type: type, config: Any) -> Any:
    """The latest result of `create_abstract_model`, which takes about 0.1 s, or a new one."""
    return _abstract_models.get((model_type, config)) or create_abstract_model(model_type, config)


def iterate_attributes(node: Any, path: str = "model") -> Iterator[tuple[str, Any]]:
    """`node` and everything in its modules, by dotted path."""
    yield path, node
    if isinstance(node, nnx.Pytree):
        ignored = getattr(node, "unused_attributes", ())
        for name, child in vars(node).items():
            if not name.startswith("_pytree__"):
                for item in iterate_attributes(child, f"{path}.{name}"):
                    if item[0].rpartition(".")[2] not in ignored:
                        yield item


def describe_structure(model: Any) -> dict[str, str]:
    """A description of each attribute but `config`, by dotted path."""
    return {
        path: f"array{value.shape}" if isinstance(value, _ARRAY_TYPES) else describe_value(value)
        for path, value in iterate_attributes(model)
        if not path.endswith(".config") or value is not model.config
    }


def find_difference(model: Any, other: Any) -> str | None:
    """The path of the first attribute in which two models differ, other than in their weights."""
    first, second = describe_structure(model), describe_structure(other)
    return next((x for x in sorted(first | second) if first.get(x) != second.get(x)), None)


def describe_value(value: Any, parents: tuple[int, ...] = ()) -> str:
    """Like `repr`, but functions are described by their code and arrays by their contents."""
    if id(value) in parents:
        return "..."
    parts: Any
    if isinstance(value, nnx.Pytree):
        parts = [type(value)]
    elif isinstance(value, FunctionType):
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = value.__module__, value.__code__, value.__defaults__, value.__kwdefaults__, closure
    elif isinstance(value, CodeType):
        parts = value.co_qualname, value.co_code, value.co_names, value.co_consts
    elif isinstance(value, MethodType):
        parts = value.__func__, value.__self__
    elif isinstance(value, partial):
        parts = value.func, value.args, value.keywords
    elif isinstance(value, np.ndarray):
        parts = value.dtype, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    elif isinstance(value, set | frozenset):
        parts = sorted(map(repr, value))
    elif isinstance(value, dict | list | tuple):
        parts = value.items() if isinstance(value, dict) else value
    else:
        return repr(value)
    return f"({', '.join(describe_value(part, (*parents, id(value))) for part in parts)})"
