"""Weights and states as host arrays under their stored keys."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxdist.trees import flatten_with_names


def get_weight_key(model: Any, path: str) -> str:
    """The stored key of a dotted attribute path. `weight_keys` maps attributes named otherwise."""
    stored_names = getattr(model, "weight_keys", {})
    return ".".join(stored_names.get(name, name) for name in path.split("."))


def export_arrays(tree: Any, get_key: Callable[[str], str]) -> dict[str, np.ndarray]:
    return {
        get_key(path): np.array(jax.random.key_data(x) if _is_prng_key(x) else x, order="C")
        for path, x in flatten_with_names(tree).items()
    }


def import_arrays(template: Any, get_key: Callable[[str], str], read: Callable[[str], Any]) -> Any:
    """The inverse of `export_arrays`, for a tree with the structure and shapes of `template`."""
    leaves = []
    for path, expected in flatten_with_names(template).items():
        leaf = jax.device_put(np.array(read(get_key(path))))
        leaves.append(jax.random.wrap_key_data(leaf) if _is_prng_key(expected) else leaf)
        if leaves[-1].shape != expected.shape:
            raise ValueError(f"the shape of {get_key(path)} does not fit the settings")
    return jax.tree.unflatten(jax.tree.structure(template), leaves)


def _is_prng_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(jax.numpy.result_type(leaf), jax.dtypes.prng_key)
