"""Training settings, and the TOML file that holds them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from jaxdist.config.models import DefaultConfig, GlbmConfig, ModelConfig
from jaxdist.config.schema import (
    Bounds,
    Config,
    NonNegativeFloat,
    PositiveInt,
    UnitInterval,
    parse_value,
)
from jaxdist.config.settings_file import read_toml
from jaxdist.errors import JaxdistError


@dataclass(frozen=True)
class OptimizerConfig(Config):
    """The `[optimizer]` table of a config."""

    name: Literal["muon", "adam", "sgd"] = "adam"
    learning_rate: NonNegativeFloat = 1e-3
    schedule: Literal["cosine", "constant"] = "cosine"
    """`cosine` warms up for 3% of the steps, then falls to zero."""
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: NonNegativeFloat = 1.0
    """Limit on the gradient's norm; 0 for none."""


@dataclass(frozen=True)
class CropsConfig(Config):
    """Examples for a model that sees neighbourhoods."""

    size: Annotated[int, Bounds(16, 512)] = 96
    frames_per_scene: PositiveInt = 128
    scales: tuple[Annotated[float, Bounds(0.05, 4)], ...] = (1.0, 0.7, 0.45)
    """Each real scene is used at these sizes."""
    synthetic_scenes: Annotated[int, Bounds(0)] = 240
    synthetic_share: UnitInterval = 0.3
    sprites: PositiveInt = 3000
    """Objects to paste: half cut from labelled frames, half drawn."""


@dataclass(frozen=True)
class EpisodesConfig(Config):
    """Closed-loop examples, for a default model with `recent_history`."""

    size: Annotated[int, Bounds(16, 512)] = 96
    length: Annotated[int, Bounds(2, 1000)] = 48
    """The frames that the model runs on in each episode."""
    snapshots: PositiveInt = 16
    """The examples taken from each episode."""
    count: PositiveInt = 32
    refresh_every: PositiveInt = 100
    """Every this many steps, the current weights run on `count` new episodes at once."""
    capacity: PositiveInt = 8
    """The latest refreshes that examples are drawn from. A resumed run starts with none."""
    scales: tuple[Annotated[float, Bounds(0.05, 4)], ...] = (0.45, 1.35)
    """Real scenes are resized by a factor between the minimum and the maximum of these."""
    synthetic_share: UnitInterval = 0.6
    """The fraction of episodes with a synthetic or static background."""
    sprites: PositiveInt = 3000

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.snapshots > self.length:
            raise JaxdistError(f"episodes.snapshots must be at most the length, {self.length}")


@dataclass(frozen=True)
class PixelsConfig(Config):
    """Examples for a model that classifies each pixel alone."""

    frames: tuple[Annotated[int, Bounds(0)], ...] = ()
    """The numbers of the frames to train on. By default, `frames_per_scene` evenly spaced."""
    frames_per_scene: PositiveInt = 40
    per_scene: PositiveInt = 1_000_000
    """The maximum number of labelled pixels taken from one scene."""
    dynamic: bool = True
    """Whether D-DPDL sees new permutations each time a pixel is sampled."""


@dataclass(frozen=True)
class PatchesConfig(Config):
    """Examples for a model of photographs."""

    size: Annotated[int, Bounds(16, 1024)] = 128
    step: PositiveInt = 1
    """Learn from every `step`th pixel, down and across. It makes RPoSP's batches more varied."""
    zoomed_share: UnitInterval = 0.5
    zoom: tuple[Annotated[float, Bounds(0.1, 10)], ...] = (0.7, 1.4)
    """The minimum and the maximum."""
    altered_share: UnitInterval = 0.6
    """The fraction of patches with augmented colour, illumination, blur and noise."""
    noise: Annotated[float, Bounds(0.5)] = 4.0
    """The maximum standard deviation, in grey levels."""
    drawn_share: UnitInterval = 0.0
    """The fraction of patches used for synthetic cracks."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.zoom) != 2 or self.zoom[0] > self.zoom[1]:
            raise JaxdistError("patches.zoom must hold the minimum and then the maximum")


@dataclass(frozen=True)
class RunsConfig(Config):
    """Examples for G-LBM: runs of consecutive frames, which the paper calls clips."""

    length: PositiveInt = 10
    per_video: PositiveInt = 60
    motion_mask: bool = True
    motion_factor: NonNegativeFloat = 0.15
    least_motion: NonNegativeFloat = 0.2
    """A pixel moves if its flow exceeds both this many pixels and the factor times the mean."""


@dataclass(frozen=True)
class TrainingConfig(Config):
    """A config file's settings. `fit` leaves `model` and the tables of examples to its caller."""

    seed: Annotated[int, Bounds(0, 2**32 - 1)] = 0
    steps: PositiveInt = 1000
    batch: PositiveInt = 16
    checkpoint_every: PositiveInt = 500
    log_every: PositiveInt = 50
    workers: Annotated[int, Bounds(0, 256)] = 0
    """Processes that prepare batches, to keep an accelerator busy. Not on Windows."""
    model: ModelConfig = field(default_factory=DefaultConfig)
    initial_model: str = ""
    """A model's name or file to start from. Weights that it lacks start at zero."""
    optimizer: OptimizerConfig = OptimizerConfig()
    crops: CropsConfig = CropsConfig()
    episodes: EpisodesConfig = EpisodesConfig()
    pixels: PixelsConfig = PixelsConfig()
    patches: PatchesConfig = PatchesConfig()
    runs: RunsConfig = RunsConfig()


def read_training_config(path: Path) -> TrainingConfig:
    table = read_toml(path)
    if not table:
        raise JaxdistError(f"{path}: holds no settings")
    try:
        return parse_value(TrainingConfig, table)
    except JaxdistError as error:
        raise JaxdistError(f"{path}: {error}") from None


_PIXEL_FINETUNING = TrainingConfig(
    steps=500, batch=1000, optimizer=OptimizerConfig(learning_rate=1e-3)
)
FINETUNING_CONFIGS = {
    "default": TrainingConfig(steps=300, batch=12, optimizer=OptimizerConfig(learning_rate=3e-4)),
    "adnn": _PIXEL_FINETUNING,
    "ddpdl": _PIXEL_FINETUNING,
    "tracer": TrainingConfig(steps=300, batch=4, optimizer=OptimizerConfig(learning_rate=3e-4)),
    "rposp": TrainingConfig(steps=500, batch=8, patches=PatchesConfig(step=8)),
}
"""By model kind."""

GLBM_TRAINING_CONFIG = TrainingConfig(
    steps=1500, batch=2, model=GlbmConfig(), optimizer=OptimizerConfig(learning_rate=2e-3)
)
"""How `--model glbm` is fitted to its inputs."""
