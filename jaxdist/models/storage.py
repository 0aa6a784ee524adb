"""The model file: one safetensors file with the weights, the settings and a format version."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax import nnx
from jaxtyping import PRNGKeyArray

from jaxdist.config.limits import MAX_MODEL_BYTES, check_file_size_limit
from jaxdist.config.models import (
    AdnnConfig,
    DdpdlConfig,
    DefaultConfig,
    GlbmConfig,
    HistogramImageConfig,
    ImageModelConfig,
    ModelConfig,
    RpospConfig,
    VideoConfig,
)
from jaxdist.config.schema import parse_value
from jaxdist.errors import JaxdistError, require_version, translate_errors
from jaxdist.forking import require_unforked_process
from jaxdist.io.atomic import write_bytes
from jaxdist.models.arrays import export_arrays, get_weight_key, import_arrays
from jaxdist.models.default.model import DefaultModel
from jaxdist.models.glbm import Glbm
from jaxdist.models.images.base import HistogramImageModel, StillModel
from jaxdist.models.images.rposp_model import Rposp
from jaxdist.models.pixelwise.adnn import Adnn
from jaxdist.models.pixelwise.ddpdl import Ddpdl
from jaxdist.models.structure import (
    create_abstract_model,
    describe_structure,
    find_difference,
    get_abstract_model,
)
from jaxdist.models.video import VideoModel

Model = VideoModel | StillModel | Glbm

FORMAT_VERSION = 2
_WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")
_MODEL_TYPES: dict[str, Any] = {}
_VERSION_1_CONFIG_KEYS = {
    "default": "working_pixels refinement history thresholds arithmetic widths depths memory "
    "patience clip_samples",
    "adnn": "working_pixels refinement arithmetic hidden clip_samples",
    "ddpdl": "working_pixels refinement widths kernel pool clip_samples",
    "glbm": "size widths dense latent precision coupling rank sparsity",
    "tracer": "task mix margin radii arithmetic widths depths",
    "rposp": "task mix margin side windows hidden separate channels surroundings",
}
"""Always part of a digest. Any other key is part of it only if its value is not the default."""


def register_model(kind: str, config_type: type, model_type: type) -> None:
    """Let models of another class be saved, loaded, and run by `Subtractor` and the commands.

    A model file stores `kind` and no import path, so register the class before loading one.

    Args:
        kind: the name in model files. Registering it again replaces it, unless it is built in.
        config_type: a frozen dataclass that extends `VideoConfig`, or `ImageModelConfig`.
        model_type: a `VideoModel`, or a `StillModel`, built as `model_type(config, rngs=rngs)`.
    """
    if kind in _VERSION_1_CONFIG_KEYS and kind in _MODEL_TYPES:
        raise JaxdistError(f"kind {kind!r} is built in; choose another name")
    bases = [(VideoConfig, VideoModel), (ImageModelConfig, StillModel), (GlbmConfig, Glbm)]
    if not any(issubclass(config_type, x) and issubclass(model_type, y) for x, y in bases):
        raise JaxdistError(
            "config_type and model_type must extend VideoConfig and VideoModel, or "
            f"ImageModelConfig and StillModel, not {config_type} and {model_type}"
        )
    config_class: Any = config_type
    if "__dataclass_fields__" not in vars(config_type):
        raise JaxdistError(f"decorate {config_type.__name__} with @dataclass(frozen=True)")
    has_own_kind = "kind" in vars(config_type).keys() | config_class.__dataclass_fields__
    if has_own_kind and config_class.kind != kind:
        raise JaxdistError(
            f"{config_type.__name__}.kind is {config_class.kind!r}; use a subclass that declares "
            f"`kind: str = {kind!r}`"
        )
    config_class.kind = kind
    ModelConfig.types_by_kind[kind], _MODEL_TYPES[kind] = config_type, model_type


register_model("default", DefaultConfig, DefaultModel)
register_model("adnn", AdnnConfig, Adnn)
register_model("ddpdl", DdpdlConfig, Ddpdl)
register_model("glbm", GlbmConfig, Glbm)
register_model("tracer", HistogramImageConfig, HistogramImageModel)
register_model("rposp", RpospConfig, Rposp)


def create_model(config: ModelConfig, key: PRNGKeyArray) -> Any:
    """An untrained model."""
    size = sum(4 * leaf.size for leaf in jax.tree.leaves(_create_template(config)))
    if size > MAX_MODEL_BYTES:
        raise JaxdistError(
            f"this model would take {size // 2**20} MiB; the limit is {MAX_MODEL_BYTES // 2**20}"
        )
    return _MODEL_TYPES[config.kind](config, rngs=nnx.Rngs(key))


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Store a model's weights and settings as one safetensors file.

    A model with layers or attributes other than those that its config builds is refused.
    """
    write_bytes(Path(path), serialize_model(model))


def serialize_model(model: Model, arrays: Mapping[str, np.ndarray] = {}, **entries: Any) -> bytes:
    """A model file, with any further arrays and entries for its header."""
    require_storable(model)
    header = {
        "version": FORMAT_VERSION,
        "task": model.config.task,
        "config": {"kind": model.config.kind} | dataclasses.asdict(model.config),
        **entries,
    }
    return safetensors.numpy.save(
        export_weights(model) | dict(arrays), {"jaxdist": json.dumps(header)}
    )


def compute_model_digest(model: Model) -> str:
    """A SHA-256 of the config and weights. A new config field at its default does not change it."""
    config = model.config
    settings = _get_settings(config, _VERSION_1_CONFIG_KEYS.get(config.kind, "").split())
    digest = hashlib.sha256(json.dumps(settings | {"kind": config.kind}, sort_keys=True).encode())
    model_type = _MODEL_TYPES.get(config.kind, type(model))
    if find_difference(model, get_abstract_model(model_type, config)):
        digest.update(json.dumps(describe_structure(model), sort_keys=True).encode())
    for key, weights in sorted(export_weights(model).items()):
        digest.update(f"{key} {weights.dtype.name} {weights.shape}".encode())
        digest.update(weights.tobytes())
    return digest.hexdigest()


def _get_settings(config: Any, required_keys: Container[str] = ()) -> dict[str, Any]:
    """The fields of `config` that are in `required_keys`, or differ from their defaults."""
    return {
        field.name: _get_settings(value) if dataclasses.is_dataclass(value) else value
        for field in dataclasses.fields(config)
        if (value := getattr(config, field.name)) != field.default or field.name in required_keys
    }


@contextmanager
def open_model_file(path: Path, expected: str = "model") -> Iterator[tuple[Any, dict[str, Any]]]:
    """A model file and its header. Errors in the block are attributed to the file."""
    errors = safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError, RecursionError
    with translate_errors(path, f"not a jaxdist {expected}", *errors):
        check_file_size_limit(path, MAX_MODEL_BYTES)
        with safetensors.safe_open(path, "np") as file:
            header = json.loads((file.metadata() or {})["jaxdist"])
            require_version(path, header["version"], FORMAT_VERSION)
            yield file, header


def load_model(name: str | os.PathLike[str] = "default") -> Model:
    """Load a shipped model by its name, or a model file by its path.

    The names are `default`, `fast` and `adnn` for video, and `vessels`, `cracks`, `vessels-rposp`
    and `cracks-rposp` for photographs.
    """
    require_unforked_process()
    shipped = {path.stem: path for path in sorted(_WEIGHTS_DIRECTORY.glob("*.safetensors"))}
    path = shipped.get(name, Path(name)) if isinstance(name, str) else Path(name)
    if not path.is_file():
        raise JaxdistError(f"{name}: neither a model file nor one of {', '.join(shipped)}")
    with open_model_file(path) as (file, header):
        return restore_model(_read_config(path, header), file.get_tensor)


def restore_model(config: ModelConfig, read_array: Callable[[str], np.ndarray]) -> Any:
    """The model of `config`, with the weights that `export_weights` gave."""

    def read_weights(key: str) -> np.ndarray:
        if not np.isfinite(weights := read_array(key)).all():
            raise ValueError(f"{key} is not finite")
        return weights

    template = _create_template(config)
    return import_arrays(template, partial(get_weight_key, template), read_weights)


def require_storable(model: Model) -> None:
    """Refuse a model that `restore_model` would rebuild differently."""
    config = model.config
    is_registered = ModelConfig.types_by_kind.get(config.kind) is type(config)
    if path := find_difference(model, _create_template(config)) if is_registered else "model":
        raise JaxdistError(
            f"{path} is not what the registered kind {config.kind!r} builds from its config, so "
            "it would load as another model; define a class for it and call register_model"
        )


def _create_template(config: ModelConfig) -> Any:
    return create_abstract_model(_MODEL_TYPES[config.kind], config)


def load_model_for_task(task: str, source: str | os.PathLike[str] | Model, *others: str) -> Any:
    """`load_model`, refusing a model whose task is neither `task` nor in `others`."""
    model = source if isinstance(source, Model) else load_model(source)
    if model.config.task not in (task, *others):
        name = "this" if isinstance(source, Model) else f"{source}:"
        raise JaxdistError(f"{name} is a model for `{model.config.task}`, not for `{task}`")
    return model


def _read_config(path: Path, header: dict) -> ModelConfig:
    if header["task"] not in ("segment", "background", "vessels", "cracks"):
        raise JaxdistError(f"{path}: is a model for `{header['task']}`, which this jaxdist lacks")
    if (kind := header["config"]["kind"]) not in _MODEL_TYPES:
        raise JaxdistError(
            f"{path}: has the unknown kind {kind!r}; call register_model, or upgrade"
        )
    try:
        return parse_value(ModelConfig, header["config"], "model")
    except JaxdistError as error:
        raise JaxdistError(f"{path}: {error}") from None


def export_weights(model: Model) -> dict[str, np.ndarray]:
    return export_arrays(model, partial(get_weight_key, model))
