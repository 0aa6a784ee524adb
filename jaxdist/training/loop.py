"""The training loop."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import numpy as np
import optax
from flax import nnx
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray, Scalar

from jaxdist.config.training import TrainingConfig
from jaxdist.errors import JaxdistError
from jaxdist.io.prefetch import map_parallel
from jaxdist.models.arrays import get_weight_key
from jaxdist.parallel import device_mesh, replicate, shard
from jaxdist.progress import report_progress
from jaxdist.training.optimizers import make_optimizer
from jaxdist.trees import flatten_with_names

Model = TypeVar("Model", bound=nnx.Module)
Metrics = dict[str, Scalar]


class Objective(NamedTuple):
    """How `fit` samples a batch and computes the loss.

    Attributes:
        draw: `draw(rng, size)` makes a batch with NumPy: arrays whose first axis has that size.
        measure: `measure(model, batch, key)` returns named scalars. `"loss"` is minimised.
        refresh: `refresh(model, step)` rebuilds the data of `draw` from the current weights,
            before the first step and then every `refresh_every` steps. Checkpoints do not hold
            that data, so a resumed run differs from an uninterrupted one.
    """

    draw: Callable[[np.random.Generator, int], Any]
    measure: Callable[[Any, Any, PRNGKeyArray], Metrics]
    refresh: Callable[[Any, int], None] | None = None
    refresh_every: int = 1000


def make_batch_sampler(sampler: Callable[[np.random.Generator], Any]) -> Callable[..., Any]:
    """An objective's `draw`, from a function that draws one pytree of arrays."""

    def draw(rng: np.random.Generator, size: int) -> Any:
        examples = [sampler(rng) for _ in range(size)]
        return jax.tree.map(lambda *arrays: np.stack(arrays), *examples)

    return draw


class CheckpointStore(Protocol):
    """Where a run is recorded. See `checkpoints.TrainingRun`, which is slow to import."""

    def restore(self, initial: dict[str, Array]) -> tuple[int, dict[str, Array]]: ...
    def save(self, step: int, state: dict[str, Array]) -> None: ...
    def log(self, step: int, metrics: dict[str, float]) -> None: ...


def fit(
    model: Model,
    objective: Objective,
    config: TrainingConfig,
    run: CheckpointStore | None = None,
    *,
    mesh: Mesh | None = None,
) -> Model:
    """Train a copy of any Flax NNX module, with each batch divided over the devices.

    Each step's batch and key depend only on the seed and the step. So resuming is exact, and the
    number of devices changes nothing but rounding.

    Args:
        config: its `seed`, `steps`, `batch`, `optimizer`, `workers`, and how often to log and save.
        run: from `open_run`: where to log, to save, and to resume from.
        mesh: by default, every device of every process. See `shard` for an uneven batch.
    """
    mesh = mesh or device_mesh()
    graph, parameters, statistics = nnx.split(model, nnx.Param, ...)  # type: ignore[misc]
    optimizer = make_optimizer(config.optimizer, config.steps)

    def compute_loss(parameters: Any, statistics: Any, batch: Any, key: PRNGKeyArray) -> Any:
        model = nnx.merge(graph, parameters, statistics, copy=True)
        metrics = objective.measure(model, batch, key)
        return metrics["loss"], (metrics, nnx.state(model, nnx.Not(nnx.Param)))

    initial = {"model": (parameters, statistics), "optimizer": optimizer.init(parameters)}
    structure: Any = jax.tree.structure(initial)
    # These are the checkpoint's keys, so the order of each Optax chain is part of its format.
    leaves = {get_weight_key(model, path): x for path, x in flatten_with_names(initial).items()}
    names, state = list(leaves), replicate(leaves, mesh)
    replicated = state[names[0]].sharding

    # The state crosses `jit` flat, since walking Flax's trees takes milliseconds.
    @partial(jax.jit, donate_argnums=0, out_shardings=replicated)
    def update(state: dict[str, Array], batch: Any, step: int) -> tuple[dict[str, Array], Metrics]:
        (parameters, statistics), opt_state = structure.unflatten(map(state.get, names)).values()
        key = jax.random.fold_in(jax.random.key(config.seed), step)
        gradients, (metrics, statistics) = jax.grad(compute_loss, has_aux=True)(
            parameters, statistics, batch, key
        )
        updates, opt_state = optimizer.update(gradients, opt_state, parameters)
        leaves = jax.tree.leaves((optax.apply_updates(parameters, updates), statistics, opt_state))
        return dict(zip(names, leaves, strict=True)), metrics

    last_step, state = run.restore(state) if run else (0, state)
    steps = range(last_step + 1, config.steps + 1)

    def get_model() -> Model:
        # Copied through the host, so that the model is committed to no device.
        leaves = (jax.device_put(np.array(jax.device_get(state[name]))) for name in names)
        return nnx.merge(graph, *structure.unflatten(leaves)["model"])

    def draw_batch(step: int) -> Any:
        return objective.draw(np.random.default_rng([config.seed, step]), config.batch)

    def draw_refreshed(step: int) -> Any:
        if objective.refresh and (step == steps[0] or (step - 1) % objective.refresh_every == 0):
            objective.refresh(get_model(), step)
        return draw_batch(step)

    # Batches that depend on the weights cannot be drawn in advance.
    batches = (
        map(draw_refreshed, steps)
        if objective.refresh
        else map_parallel(config.workers, draw_batch, steps)
    )
    recent = []
    progress = report_progress(steps, "Training", config.steps, last_step)
    for step, batch in zip(progress, batches, strict=True):
        state, metrics = update(state, shard(batch, mesh), step)
        recent.append(metrics)
        is_checkpoint = step % config.checkpoint_every == 0 or step == config.steps
        # Reading the metrics waits for the device, so other steps leave it a queue of work.
        if is_checkpoint or step % config.log_every == 0:
            values, recent = jax.device_get(recent), []
            means = {name: float(np.mean([x[name] for x in values])) for name in metrics}
            if not math.isfinite(means["loss"]):
                raise JaxdistError(
                    f"training diverged by step {step}; lower optimizer.learning_rate"
                )
            if run:
                run.log(step, means)
        if run and is_checkpoint:
            run.save(step, state)
    return get_model()
