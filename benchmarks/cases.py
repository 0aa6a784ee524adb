"""The cases of `benchmarks.everything`. `scale` multiplies the input size; 1 is typical."""

import tempfile
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from PIL import Image
from skimage.filters import frangi

import jaxdist
from benchmarks.common import decode_video, write_long_clip
from benchmarks.photographs import draw_curve, draw_fundus, draw_wall
from jaxdist.config.models import AdnnConfig
from jaxdist.io.images import resize_image, write_image
from jaxdist.io.results import write_numbered_images
from jaxdist.models.storage import create_model
from jaxdist.synthesis.scenes import synthesize_scene

SHAPE, FRAME_COUNT, BIN_COUNT = (270, 480), 150, 129
TINY_CONFIG = """
batch = 8
model = {kind = "default", history = 8, widths = [8, 16], depths = [0, 2]}
crops = {size = 48, synthetic_scenes = 4, sprites = 20}
"""


class Case(NamedTuple):
    function: Callable[[], object]
    baseline: Callable[[], object]
    baseline_name: str


class Command(NamedTuple):
    positional: list[Path]
    options: dict[str, Any]
    baseline: Callable[[], object]
    baseline_name: str


def write_inputs(directory: Path, scale: float) -> None:
    length, side = round(FRAME_COUNT * scale), round(1000 * scale**0.5)
    masks = write_long_clip(directory / "clip.mp4", length, SHAPE)
    write_numbered_images(
        directory / "truth", enumerate(islice(cycle(masks), length), 1), overwrite=False
    )
    labelled = ((n, masks[(n - 1) % len(masks)]) for n in (length // 2, length - 3))
    write_numbered_images(directory / "labels", labelled, overwrite=False)
    write_image(directory / "wall.jpg", draw_wall(draw_curve((side, side * 4 // 3), 4, 0.5, 9)[0]))
    write_image(directory / "retina.jpg", draw_fundus(side)[0])
    (directory / "tiny.toml").write_text(f"steps = {round(100 * scale)}{TINY_CONFIG}")


def run_mog2(video: Path) -> None:
    subtractor = cv2.createBackgroundSubtractorMOG2()
    with av.open(video) as file:
        for frame in file.decode(video=0):
            cv2.imencode(".png", subtractor.apply(frame.to_ndarray(format="bgr24")))


def create_commands(directory: Path, scale: float) -> dict[str, Command]:
    """Keys are a command name and an optional variant. The caller adds the `output` option."""
    video, truth = directory / "clip.mp4", directory / "truth"
    peer, decoding = (partial(run_mog2, video), "MOG2"), (partial(decode_video, video), "decoding")

    def create_frangi_baseline(name: str) -> tuple[Callable[[], object], str]:
        return lambda: frangi(np.asarray(Image.open(directory / name))[..., 1]), "Frangi"

    def multiply_matrices() -> jax.Array:
        """About as many multiplications as the tiny model's steps."""
        return jnp.ones((round(100 * scale) * 128, 512)) @ jnp.ones((512, 512))

    def read_masks_twice() -> list[float]:
        return [np.asarray(Image.open(path)).max() for path in [*truth.glob("*.png")] * 2]

    all_outputs = ["masks", "probabilities", "overlay", "objects", "clips", "report"]
    return {
        "segment": Command([video], {}, *peer),
        "segment, all outputs": Command([video], {"save": all_outputs}, *peer),
        "background": Command([video], {}, *decoding),
        "suggest": Command([video], {}, *peer),
        "finetune": Command([video], {"labels": directory / "labels", "steps": 30}, *peer),
        "evaluate": Command([truth, truth], {}, read_masks_twice, "decoding"),
        "vessels": Command([directory / "retina.jpg"], {}, *create_frangi_baseline("retina.jpg")),
        "cracks": Command([directory / "wall.jpg"], {}, *create_frangi_baseline("wall.jpg")),
        "train": Command([directory / "tiny.toml"], {}, multiply_matrices, "product"),
        **({"demo": Command([], {}, *peer)} if scale == 1 else {}),
    }


def _create_histograms(
    scale: float,
) -> tuple[jax.Array, np.ndarray, tuple[Callable[[], object], str]]:
    x = jax.random.uniform(jax.random.key(0), (round(20_000 * scale), BIN_COUNT))
    return (
        x,
        np.linspace(-1, 1, BIN_COUNT),
        (partial(jnp.matmul, x, jnp.ones((BIN_COUNT, BIN_COUNT))), "product"),
    )


def _create_arithmetic_case(name: str, scale: float) -> Case:
    x, grid, baseline = _create_histograms(scale)
    function = getattr(jaxdist, name)
    if name in ("push_forward", "mass_outside", "DistributionLayer"):
        function = partial(function, jnp.hypot)
    if name.endswith("Layer"):
        return Case(partial(function(grid, rngs=nnx.Rngs(0)), x), *baseline)
    return Case(partial(function, x, x[0], grid), *baseline)


def _create_fit_case(scale: float) -> Case:
    x, grid, (product, _) = _create_histograms(scale / 10)
    objective = jaxdist.Objective(
        lambda rng, size: np.asarray(x), lambda layer, x, key: {"loss": (layer(x) ** 2).mean()}
    )
    layer, config = jaxdist.SumLayer(grid, rngs=nnx.Rngs(0)), jaxdist.TrainingConfig(steps=200)
    return Case(
        partial(jaxdist.fit, layer, objective, config),
        lambda: [product().block_until_ready().size for _ in range(2 * config.steps)],
        "products",
    )


def _create_sample_case(name: str, scale: float) -> Case:
    x, grid, _ = _create_histograms(scale)
    if name == "check_gradients":
        check = partial(jaxdist.check_gradients, jaxdist.sum_distribution, x[::10], x[0], grid)
        return Case(
            check, lambda: [x[::10] @ x[:BIN_COUNT] for _ in range(100)][-1], "100 products"
        )
    if name == "shard":
        return Case(partial(jaxdist.shard, np.array(x)), np.array(x).copy, "copy")
    return Case(partial(jaxdist.soft_histogram, x, grid), partial(np.histogram, x, grid), "NumPy")


def _create_frame_case(name: str, scale: float) -> Case:
    shape, key = tuple(round(side * scale**0.5) for side in SHAPE), jax.random.key(0)
    scene = list(synthesize_scene(np.random.default_rng(2), 24, SHAPE))
    frames, masks = (
        np.stack([resize_image(x, shape) for x in part]) for part in zip(*scene, strict=True)
    )
    clip, mask, subtractor = (
        jnp.asarray(frames),
        masks[9] > 127,
        cv2.createBackgroundSubtractorMOG2(),
    )
    peer = lambda: [subtractor.apply(frame) for frame in frames], "MOG2"
    if name == "Subtractor":
        apply = jaxdist.Subtractor().apply
        return Case(lambda: list(map(apply, frames)), *peer)
    if name == "model.step":
        model = jaxdist.load_model()
        state, run = model.init(key, clip[0]), jax.jit(partial(jax.lax.scan, model.step))
        return Case(partial(run, state, clip), *peer)
    if name == "estimate_background":
        return Case(partial(jaxdist.estimate_background, clip), *peer)
    if name == "find_objects":
        label = partial(cv2.connectedComponentsWithStats, masks[9])
        return Case(partial(jaxdist.find_objects, masks[9]), label, "OpenCV")
    if name == "difference_histogram":
        planes = jnp.moveaxis(clip, -1, 1)
        count = partial(jaxdist.difference_histogram, planes, planes[0], (4, 12, 34))
        return Case(count, lambda: jnp.abs(jnp.int16(planes) - planes[0]), "differences")
    if name.endswith("refinement"):
        smooth = partial(cv2.bilateralFilter, frames[9], 9, 30, 3)
        return Case(partial(getattr(jaxdist, name), clip[9], mask), smooth, "bilateral filter")
    strip = clip[:, : len(mask) // 30]
    arguments = (key, strip, strip[0]) if name == "rpotp" else (key, strip[0])
    function = partial(getattr(jaxdist, name), *arguments)
    value_count = strip[0].size * (25**2 if name == "rpotp" else 5 * 15**2)
    indices = np.random.default_rng(0).integers(1000, size=value_count, dtype=np.int16)
    return Case(function, partial(np.take, np.ones(1000, np.float32), indices), "NumPy's gather")


def _create_storage_case(name: str, scale: float) -> Case:
    model = create_model(AdnnConfig(hidden=round(5000 * scale)), jax.random.key(0))
    temp_directory = tempfile.TemporaryDirectory()
    jaxdist.save_model(model, path := Path(temp_directory.name, "model"))

    def copy_file() -> int:
        return Path(temp_directory.name, "copy").write_bytes(path.read_bytes())

    save = partial(jaxdist.save_model, model, path)
    return Case(
        save if name == "save_model" else partial(jaxdist.load_model, path), copy_file, "copy"
    )


_CASE_FACTORIES: dict[Callable[[str, float], Case], list[str]] = {
    _create_arithmetic_case: [
        *(x for x in jaxdist.__all__ if x.endswith(("_distribution", "Layer")) or "density" in x),
        *("push_forward", "mass_outside"),
    ],
    _create_sample_case: ["soft_histogram", "check_gradients", "shard"],
    _create_frame_case: [
        *("Subtractor", "model.step", "estimate_background", "find_objects"),
        *("difference_histogram", "bayesian_refinement", "improved_bayesian_refinement"),
        *("rpotp", "rposp"),
    ],
    _create_storage_case: ["load_model", "save_model"],
}
FUNCTIONS: dict[str, Callable[[float], Case]] = {
    **{
        name: partial(create_case, name)
        for create_case, names in _CASE_FACTORIES.items()
        for name in names
    },
    "fit": _create_fit_case,
}
