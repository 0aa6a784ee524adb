"""Flatten pytrees for storage."""

from typing import Any

import jax


def flatten_with_names(tree: Any) -> dict[str, Any]:
    """Map each dotted path to its leaf, in the order of `jax.tree.leaves`.

    >>> flatten_with_names({"a": (1, 2)})
    {'a.0': 1, 'a.1': 2}
    """
    return {
        jax.tree_util.keystr(path, simple=True, separator=".").removesuffix(".value"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
