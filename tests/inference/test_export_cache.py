import jax
import jax.numpy as jnp
import pytest
from flax import nnx

from jaxdist.distributions import arithmetic
from jaxdist.inference.export_cache import cache_export


@pytest.fixture
def count_traces(tmp_path):
    """Runs a function of a model as a new process would, and returns how often it was traced."""

    def run(model, size=3):
        traces = []

        def double(model, x):
            traces.append(x)
            return 2 * x

        assert jax.jit(cache_export(double))(model, jnp.ones(size)).sum() == 2 * size
        return len(traces)

    original_directory = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    yield run
    jax.config.update("jax_compilation_cache_dir", original_directory)


def test_trace_is_reused_only_for_the_same_config_and_shapes(model, count_traces, tmp_path):
    other = model.with_settings(patience=1)
    counts = [count_traces(model), count_traces(model), count_traces(other), count_traces(other, 4)]
    assert counts == [1, 0, 1, 1]
    for path in tmp_path.glob("*.trace"):
        path.write_bytes(b"")
    assert count_traces(model) == 1


def test_key_covers_static_attributes_and_constants(model, count_traces, monkeypatch):
    modified = nnx.clone(model)
    modified.network.arithmetic.sum.operation = jnp.maximum
    assert [count_traces(x) for x in (model, modified, modified)] == [1, 1, 0]
    monkeypatch.setattr(arithmetic, "_MAX_MATRIX_ENTRIES", 5)
    assert count_traces(model) == 1


@pytest.mark.parametrize("change", ["layer", "operation", "method", "library function"])
def test_user_code_is_never_stored(model, count_traces, monkeypatch, tmp_path, change):
    modified = nnx.clone(model)
    if change == "layer":
        modified.network.hidden = type("Layer", (nnx.Module,), {"__module__": "user"})()
    elif change == "operation":
        modified.network.arithmetic.sum.operation = lambda x, y: x
    elif change == "method":
        monkeypatch.setattr(nnx.Linear, "__call__", lambda self, x: x)
    else:
        monkeypatch.setattr(jax.nn, "relu", lambda x: x)
    assert [count_traces(modified), count_traces(modified)] == [1, 1]
    assert not list(tmp_path.glob("*.trace"))
