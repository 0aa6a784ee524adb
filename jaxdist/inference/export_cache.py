"""Store traced functions on disk, beside JAX's compilation cache.

A lookup in that cache needs the trace, and tracing takes longer than anything else in a short run.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any

import flax
import jax
from jax import export

from jaxdist.errors import JaxdistError
from jaxdist.io.atomic import write_bytes
from jaxdist.models.code_tracking import describe_code
from jaxdist.models.default.model import DefaultModel
from jaxdist.models.default.scene_change import SceneChangeState
from jaxdist.models.default.state import BackgroundState
from jaxdist.models.default.statistics import BackgroundStats
from jaxdist.models.default.temporal import TemporalStats
from jaxdist.models.structure import describe_structure

for _state in (BackgroundState, BackgroundStats, SceneChangeState, TemporalStats):
    export.register_namedtuple_serialization(_state, serialized_name=f"jaxdist.{_state.__name__}")


def cache_export(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function(model, ...)`, to be jitted. Only default models without user code are stored."""

    @wraps(function)
    def call(model: Any, *arguments: Any) -> Any:
        directory = jax.config.jax_compilation_cache_dir  # type: ignore[attr-defined]
        # The other models trace quickly, or run so slowly that tracing does not matter.
        code = describe_code(model) if directory and type(model) is DefaultModel else None
        if code is None:
            return function(model, *arguments)
        weights = jax.tree.leaves(model)
        unflatten = partial(jax.tree.unflatten, jax.tree.structure(model))
        versions = jax.__version__, flax.__version__, _hash_package_source()
        settings = jax.default_backend(), sorted(jax.config.values.items())
        types = jax.tree.map(jax.typeof, (weights, arguments))
        key = repr((versions, settings, code, model.config, describe_structure(model), types))
        name = f"{function.__name__.lstrip('_')}-{hashlib.sha256(key.encode()).hexdigest()}.trace"
        path = Path(directory, name)
        with suppress(Exception):  # The file is missing, or corrupt in any way.
            return export.deserialize(bytearray(path.read_bytes())).call(weights, *arguments)
        jitted = jax.jit(lambda weights, *rest: function(unflatten(weights), *rest))
        exported = export.export(jitted)(weights, *arguments)
        with suppress(JaxdistError):  # An unwritable cache costs only time.
            write_bytes(path, bytes(exported.serialize()))
        return exported.call(weights, *arguments)

    return call


@cache
def _hash_package_source() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
