"""Pixels a second against batch size, bins, frame size and device count, on any back end."""

import json
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tyro
from flax import nnx
from matplotlib.figure import Figure

import jaxdist
from benchmarks.common import report_target
from jaxdist.inference.runner import get_compiler_options
from jaxdist.io.images import resize_image
from jaxdist.synthesis.scenes import synthesize_scene
from jaxdist.tables import format_table

SHAPES = (240, 320), (720, 1280), (1080, 1920)
H100_TARGET_FPS = 1000


def measure_throughput(
    function: Callable[..., Any], state: Any, inputs: list[Any], pixel_count: int, duration: float
) -> dict[str, float]:
    """Loop `state, _ = function(state, input)` from Python, with the inputs on the device."""
    start = time.perf_counter()
    step = jax.jit(function, donate_argnums=0, compiler_options=get_compiler_options())
    compiled = step.lower(state, inputs[0]).compile()
    compile_seconds, memory = time.perf_counter() - start, compiled.memory_analysis()
    # Virtual devices share one pool of threads, and queued calls can starve their collectives.
    is_asynchronous = jax.default_backend() != "cpu"
    for seconds in (duration / 2, duration):  # The first pass warms up.
        start, call_count = time.perf_counter(), 0
        while time.perf_counter() < start + seconds:
            for item in inputs:
                state, result = compiled(state, item)
                jax.block_until_ready(() if is_asynchronous else (state, result))
            jax.block_until_ready(result)
            call_count += len(inputs)
    rate = call_count / (time.perf_counter() - start)
    buffer_bytes = (
        memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    )
    return {
        "calls_per_second": rate,
        "pixels_per_second": rate * pixel_count,
        "compile_seconds": compile_seconds,
        "peak_mib_per_device": (buffer_bytes + memory.temp_size_in_bytes) / 2**20,
    }


def time_layer(batch: int, bin_count: int, device_count: int, duration: float) -> dict[str, float]:
    """A step of gradient descent through a product layer. Each histogram is one pixel's."""
    graph, kernel = nnx.split(jaxdist.ProductLayer(np.linspace(-1, 1, bin_count), rngs=nnx.Rngs(0)))
    mesh = jaxdist.device_mesh(jax.devices()[:device_count])
    x = jaxdist.shard(
        jax.random.uniform(jax.random.key(0), (batch, bin_count)) * 2 / bin_count, mesh
    )

    def descend_gradient(kernel: Any, x: jax.Array) -> tuple[Any, jax.Array]:
        loss, gradients = jax.value_and_grad(lambda k: jnp.mean(nnx.merge(graph, k)(x) ** 2))(
            kernel
        )
        return jax.tree.map(lambda value, gradient: value - gradient, kernel, gradients), loss

    replicated = jax.NamedSharding(mesh, jax.P())
    return measure_throughput(
        descend_gradient, jax.device_put(kernel, replicated), [x] * 4, batch, duration
    )


@cache
def create_looped_frames(shape: tuple[int, int]) -> np.ndarray:
    """A scene played forward and back, so that it loops without a cut."""
    frames = [
        resize_image(x, shape)
        for x, _ in synthesize_scene(np.random.default_rng(1), 20, (180, 320))
    ]
    return np.stack(frames + frames[::-1])


def time_video_model(
    shape: tuple[int, int], camera_count: int, device_count: int, duration: float
) -> dict[str, float]:
    """The shipped `default`. Several cameras are vmapped, and sharded over the devices."""
    model, frames = jaxdist.load_model("default"), create_looped_frames(shape)
    step, state = model.step, jax.jit(model.init)(jax.random.key(0), frames[0])
    inputs = list(map(jax.device_put, frames))
    if camera_count > 1:
        mesh = jaxdist.device_mesh(jax.devices()[:device_count])
        copies = jax.tree.map(lambda x: jnp.stack([x] * camera_count), (state, inputs))
        state, inputs = jaxdist.shard(copies, mesh)
        spec = jax.P("data")
        step = jax.shard_map(
            jax.vmap(step), mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False
        )
    return measure_throughput(step, state, inputs, camera_count * shape[0] * shape[1], duration)


def run_sweeps(max_histograms: int, duration: float) -> Iterator[dict[str, Any]]:
    counts = [count for count in 2 ** np.arange(12) if count <= jax.device_count()]
    batches = [batch for batch in (10**3, 10**4, 10**5, 10**6) if batch <= max_histograms]
    plans: dict[str, dict[int, Any]] = {
        "layer: histograms": {n: partial(time_layer, n, 201, 1) for n in batches},
        "layer: bins": {n: partial(time_layer, 10_000, n, 1) for n in (51, 201, 801, 2001)},
        "layer: devices": {n: partial(time_layer, 2**16, 201, n) for n in counts},
        "default: frame rows": {
            shape[0]: partial(time_video_model, shape, 1, 1) for shape in SHAPES
        },
        "default: cameras": {n: partial(time_video_model, SHAPES[0], n, 1) for n in (1, 8)},
        "default: devices": {
            n: partial(time_video_model, SHAPES[0], int(counts[-1]), n) for n in counts
        },
    }
    for name, plan in plans.items():
        for size, run in plan.items() if len(plan) > 1 else ():
            yield {"sweep": name, "size": int(size), **run(duration)}


def plot_sweeps(rows: list[dict[str, Any]], title: str) -> Figure:
    groups = {name: list(part) for name, part in groupby(rows, lambda row: row["sweep"])}
    figure = Figure((2.6 * len(groups), 2.8), layout="constrained")
    figure.suptitle(title)
    panels = figure.subplots(1, len(groups), sharey=True)
    panels[0].set_ylabel("pixels a second")
    for panel, (name, part) in zip(panels, groups.items(), strict=True):
        sizes = [row["size"] for row in part]
        panel.loglog(sizes, [row["pixels_per_second"] for row in part], "o-")
        panel.set(xlabel=name, xticks=sizes, xticklabels=sizes)
        panel.set_xticks([], minor=True)
    return figure


def main(
    output: Path = Path("scaling.json"),
    cpu_devices: int | None = None,
    most_histograms: int = 10**6,
    duration: float = 1.0,
) -> None:
    """Write the results as JSON to `output`, and their plot as a PNG of the same stem.

    Args:
        cpu_devices: Split the CPU into this many virtual devices.
        duration: Seconds to time each point for.
    """
    if cpu_devices:
        jax.config.update("jax_num_cpu_devices", cpu_devices)
    rows, kind = list(run_sweeps(most_histograms, duration)), jax.devices()[0].device_kind
    machine = f"{jax.device_count()} x {kind}, JAX {jax.__version__}"
    output.write_text(json.dumps({"machine": machine, "rows": rows}, indent=1))
    plot_sweeps(rows, machine).savefig(output.with_suffix(".png"))
    print(machine, format_table(list(rows[0]), (list(row.values()) for row in rows)), sep="\n")
    if "H100" in kind:
        [fps] = (row["calls_per_second"] for row in rows if row["size"] == 1080)
        report_target(
            f"{fps:.0f} frames a second at 1080p; the target is {H100_TARGET_FPS}",
            fps > H100_TARGET_FPS,
        )


if __name__ == "__main__":
    tyro.cli(main)
