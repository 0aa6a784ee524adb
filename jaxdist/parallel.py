"""Data parallelism over devices and hosts. A single device needs no set-up."""

import math
import os
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxtyping import Array

from jaxdist.errors import JaxdistError

Tree = TypeVar("Tree")


def device_mesh(devices: Sequence[Any] | None = None) -> Mesh:
    """A mesh of one axis, `"data"`, over `devices`: by default, those of every process."""
    return Mesh(np.array(devices or jax.devices()), ("data",))


def shard(tree: Tree, mesh: Mesh | None = None) -> Tree:
    """Shard the first axis of each array over a mesh: by default, over all devices.

    An axis that the mesh does not divide evenly gets `gcd(length, mesh.size)` shards, each
    replicated on several devices. Every process must pass the same values.

    >>> shard(np.zeros((8, 3))).sharding.spec[0]
    'data'
    """
    mesh = mesh or device_mesh()
    return jax.tree.map(lambda x: _put_array(x, _get_sharding(mesh, np.shape(x)[:1])), tree)


@lru_cache(64)
def _get_sharding(mesh: Mesh, leading_shape: tuple[int, ...]) -> NamedSharding:
    """Shard an axis of `leading_shape`, or replicate if that is empty."""
    shard_count = math.gcd(*leading_shape, mesh.size) if leading_shape else 1
    grid = Mesh(mesh.devices.reshape(shard_count, -1), ("data", "copies"))
    if shard_count == mesh.size:
        grid = device_mesh(list(mesh.devices.flat))
    return NamedSharding(grid, P("data") if leading_shape else P())


def replicate(tree: Tree, mesh: Mesh) -> Tree:
    """Copy each array to every device."""
    sharding = NamedSharding(device_mesh(list(mesh.devices.flat)), P())
    return jax.tree.map(lambda array: _put_array(array.copy(), sharding), tree)


def _put_array(array: Any, sharding: NamedSharding) -> Array:
    if sharding.is_fully_addressable:
        return jax.device_put(array, sharding)
    # `device_put` would first send every process's copy to the others, to compare them.
    return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])


def map_chunks(function: Callable[..., Array], arrays: Sequence[Array], chunk_size: int) -> Array:
    """Concatenate `function(chunk_index, *chunks)` over chunks of `chunk_size` rows of `arrays`.

    Under `jax.set_mesh`, the chunks are sharded over the devices, with the same result.
    """
    mesh, row_count = jax.sharding.get_abstract_mesh(), len(arrays[0])
    device_count = math.prod(mesh.shape[axis] for axis in mesh.auto_axes)
    chunk_size = min(chunk_size, row_count)
    count = -(-row_count // (chunk_size * device_count)) * device_count

    def split_chunks(array: Array) -> Array:
        padding = [(0, count * chunk_size - row_count)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding, "edge").reshape(count, chunk_size, *array.shape[1:])

    mapped: Any = partial(jax.lax.map, lambda chunks: function(*chunks))
    if device_count > 1:
        spec, axes = P(mesh.auto_axes), frozenset(mesh.auto_axes)
        mapped = jax.shard_map(
            mapped, in_specs=spec, out_specs=spec, axis_names=axes, check_vma=False
        )
    return mapped((jnp.arange(count), *map(split_chunks, arrays))).ravel()[:row_count]


def map_examples(function: Callable[..., Tree], *batches: Any) -> Tree:
    """`jax.vmap` on an accelerator. A CPU takes the examples in turn, to skip untaken branches."""
    if jax.default_backend() == "cpu":
        return jax.lax.map(lambda examples: function(*examples), batches)
    return jax.vmap(function)(*batches)


def join_hosts(*, wait: float = 300) -> None:
    """Join the other processes of a launch. Call it before anything else that uses JAX.

    Slurm, Open MPI and TPU pods are recognised. Elsewhere, set `JAX_COORDINATOR_ADDRESS`
    (`host:port`), `JAX_NUM_PROCESSES` and `JAX_PROCESS_ID`. If the address is a loopback one, or
    the launch has one node, the coordinator listens on loopback only.

    Args:
        wait: the shutdown timeout: the seconds that a finished process waits for the others.
    """
    if jax.distributed.is_initialized():
        return
    address = os.environ.get("JAX_COORDINATOR_ADDRESS") or _get_single_node_address()
    is_loopback = address and address.startswith(("localhost", "127.", "[::1]"))
    try:
        process_count, process_id = (
            int(os.environ[name]) if name in os.environ else None
            for name in ("JAX_NUM_PROCESSES", "JAX_PROCESS_ID")
        )
        if address and not address.rpartition(":")[2].isdigit():
            raise ValueError(f"JAX_COORDINATOR_ADDRESS must be host:port, not {address!r}")
        jax.distributed.initialize(
            address,
            process_count,
            process_id,
            coordinator_bind_address=address if is_loopback else None,
            shutdown_timeout_seconds=int(wait),
        )
    except (ValueError, RuntimeError) as error:
        raise JaxdistError(
            "cannot join the other processes; outside Slurm, Open MPI or a TPU pod, set "
            f"JAX_COORDINATOR_ADDRESS, JAX_NUM_PROCESSES and JAX_PROCESS_ID ({error})"
        ) from error


def _get_single_node_address() -> str | None:
    """A loopback address for a one-node launch. JAX's default listens on all interfaces."""
    environ, job_id = os.environ, None
    if environ.get("SLURM_STEP_NUM_NODES") == "1":
        job_id = environ["SLURM_JOB_ID"]
    elif environ.get("OMPI_COMM_WORLD_SIZE", "all") == environ.get("OMPI_COMM_WORLD_LOCAL_SIZE"):
        job_id = str(os.getppid())
    return job_id and f"127.0.0.1:{65535 - int(job_id) % 4096}"


def select_process_items(items: Sequence[Tree]) -> Sequence[Tree]:
    """This process's round-robin subset of `items`."""
    return items[jax.process_index() :: jax.process_count()]
