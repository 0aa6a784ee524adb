"""Each model's settings. A model file stores them beside the weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from jaxdist.config.schema import Bounds, Config, NonNegativeFloat, PositiveInt, UnitInterval
from jaxdist.errors import JaxdistError

DEFAULT_FPS = 25.0
"""Assumed where no frame rate is known."""

BACKGROUND_SAMPLE_COUNT = 200

FUNDUS_DIAMETER_PIXELS = 540
"""The vessel models work where the field of view is this many pixels across, as in DRIVE."""

# Counts over the history are kept in uint8.
ByteCount = Annotated[int, Bounds(1, 255)]


@dataclass(frozen=True)
class ArithmeticConfig(Config):
    """The arithmetic layers. With neither, the histogram goes straight to the classifier."""

    kernels: PositiveInt = 2
    product: bool = True
    sum: bool = True


Refinement = Literal["none", "bayesian", "improved"]


class ModelConfig(Config):
    """The settings of a model. In a file, the key `kind` selects the subclass."""

    types_by_kind: ClassVar[dict[str, Any]] = {}
    kind: Any = None
    task: Any = None


@dataclass(frozen=True)
class VideoConfig(ModelConfig):
    """The settings of every video model.

    A subclass is a frozen dataclass too. Its fields may be `bool`, `int`, `float`, `str`,
    `Literal`, dataclasses, and tuples or unions of those.
    """

    task = "segment"
    clip_samples = 200
    working_pixels: Annotated[int, Bounds(64)] = 512 * 384
    """Larger frames are downscaled by an integer factor, to this many pixels or fewer."""
    refinement: Refinement = "none"
    """Which of the thesis's refinements follows the network."""


@dataclass(frozen=True)
class DefaultConfig(VideoConfig):
    """The default video model."""

    kind: Literal["default"] = "default"
    working_pixels: Annotated[int, Bounds(64)] = 640 * 360
    history: ByteCount = 24
    """Background samples kept for each pixel."""
    recent_history: Annotated[int, Bounds(0, 255)] = 0
    """Samples of recent frames, kept whatever their labels. With any, the network also reads
    temporal statistics, outputs the update mask, and is trained in closed loop."""
    thresholds: tuple[ByteCount, ...] = (2, 4, 7, 12, 20, 34, 60)
    """Upper edges of the histogram's bins, in grey levels; the last bin is unbounded."""
    arithmetic: ArithmeticConfig = ArithmeticConfig()
    widths: tuple[PositiveInt, ...] = (8, 16, 32, 48)
    """The network's channels at half size, quarter size and so on."""
    depths: tuple[Annotated[int, Bounds(0, 16)], ...] = (0, 1, 2, 2)
    """The refinement's 3x3 convolutions at half size and below."""
    memory: PositiveInt = 200
    """The mean age of a sample, in frames."""
    patience: NonNegativeFloat = 60.0
    """After this many seconds as foreground, a pixel starts to join the background."""
    rule_version: Annotated[int, Bounds(1, 2)] = 1
    """1 gives the masks of jaxdist 0.1.0. With 2, a stopped object times out as a whole, one object
    cannot pass for camera motion, and a whole-clip background omits an object that rests."""
    clip_samples: ByteCount = 160
    """Frames sampled to initialise the state for a whole clip."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if list(self.thresholds) != sorted(set(self.thresholds)):
            raise JaxdistError(f"model.thresholds must increase, not {list(self.thresholds)}")
        _validate_levels(self.widths, self.depths)


@dataclass(frozen=True)
class AdnnConfig(VideoConfig):
    """The thesis's ADNN. The defaults are its sizes."""

    kind: Literal["adnn"] = "adnn"
    arithmetic: ArithmeticConfig = ArithmeticConfig()
    hidden: PositiveInt = 512
    refinement: Refinement = "improved"
    clip_samples: Annotated[int, Bounds(1, 10_000)] = 200


@dataclass(frozen=True)
class DdpdlConfig(VideoConfig):
    """The thesis's D-DPDL. The defaults are its sizes."""

    kind: Literal["ddpdl"] = "ddpdl"
    widths: tuple[PositiveInt, ...] = (64, 128, 1024)
    kernel: Annotated[int, Bounds(2)] = 7
    pool: PositiveInt = 4
    refinement: Refinement = "bayesian"
    clip_samples: Annotated[int, Bounds(1, 10_000)] = 625
    """Frames kept as history, from which each feature draws `side**2`."""

    @property
    def side(self) -> int:
        """The side of the RPoTP feature: what the network reduces to one position."""
        return len(self.widths) * (self.kernel + self.pool - 2) - self.pool + 2


@dataclass(frozen=True)
class GlbmConfig(ModelConfig):
    """G-LBM, at a size that a CPU fits in a minute or two."""

    task = "background"
    kind: Literal["glbm"] = "glbm"
    size: tuple[PositiveInt, ...] = (62, 78)
    """The height and width that every frame is resized to."""
    widths: tuple[PositiveInt, ...] = (16, 32, 32, 32)
    dense: tuple[PositiveInt, ...] = (128, 64)
    latent: PositiveInt = 16
    precision: Annotated[float, Bounds(1e-6)] = 1.0
    coupling: NonNegativeFloat = 0.1
    """The prior's precision is `precision * I + 2 * coupling * Laplacian`."""
    rank: NonNegativeFloat = 10.0
    sparsity: NonNegativeFloat = 0.002
    """The weights of the nuclear norm, and of the L1 error on moving pixels."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.size) != 2 or min(self.sizes[-1]) < 1:
            min_side = 3 * 2 ** len(self.widths) - 2
            raise JaxdistError(f"model.size must be a height and a width of at least {min_side}")

    @property
    def sizes(self) -> list[tuple[int, ...]]:
        """The size of the input, and after each convolution."""
        sizes = [self.size]
        for _ in self.widths:
            sizes.append(tuple(side // 2 - 1 for side in sizes[-1]))
        return sizes


ImageTask = Literal["vessels", "cracks"]


@dataclass(frozen=True)
class ImageModelConfig(ModelConfig):
    """The settings of every image model."""

    task: ImageTask = "cracks"
    mix: tuple[UnitInterval, ...] = (0.3, 0.5, 0.2)
    """The weights of red, green and blue in grey."""
    margin: UnitInterval = 0.0
    """Pixels by which the training labels overshoot each edge. Eroded from finer images."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.mix) != 3:
            raise JaxdistError(f"model.mix must hold three weights, not {list(self.mix)}")


@dataclass(frozen=True)
class HistogramImageConfig(ImageModelConfig):
    """The default model for vessels and cracks."""

    kind: Literal["tracer"] = "tracer"
    radii: tuple[Annotated[int, Bounds(1, 64)], ...] = (2, 4, 8)
    """Of the rings of neighbours that give the histograms, in blocks of 2x2 pixels."""
    arithmetic: ArithmeticConfig = ArithmeticConfig()
    widths: tuple[PositiveInt, ...] = (16, 24, 32, 48, 64)
    depths: tuple[Annotated[int, Bounds(0, 16)], ...] = (0, 2, 2, 2, 2)
    """As in `DefaultConfig`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _validate_levels(self.widths, self.depths)


@dataclass(frozen=True)
class RpospConfig(ImageModelConfig):
    """The thesis's RPoSP networks. The defaults are its vessel network's, except `windows`."""

    kind: Literal["rposp"] = "rposp"
    side: PositiveInt = 15
    windows: tuple[Annotated[int, Bounds(1, 255)], ...] = (15, 21, 31, 45, 63)
    hidden: PositiveInt = 10024
    separate: bool = False
    """Whether each window has a hidden layer of its own, as in the crack network."""
    channels: Literal["colour", "lines"] = "colour"
    """The input channels: raw colours as in the thesis, or grey relative to its local
    mean, with its means along short lines."""
    surroundings: Annotated[int, Bounds(2, 64)] = 8
    """The window of the local mean is about three times this many pixels wide."""

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_windows(self.windows, self.side)


def validate_windows(windows: Sequence[int], side: int) -> None:
    if not len(windows) or any(size < side or size % 2 == 0 for size in windows):
        raise JaxdistError(f"windows must be odd and at least {side}: {list(windows)}")


def _validate_levels(widths: tuple[int, ...], depths: tuple[int, ...]) -> None:
    if len(depths) != len(widths) or len(widths) > 6:
        raise JaxdistError("model.widths and model.depths must be equally long, and at most 6")


ModelConfig.types_by_kind.update(
    default=DefaultConfig,
    adnn=AdnnConfig,
    ddpdl=DdpdlConfig,
    glbm=GlbmConfig,
    tracer=HistogramImageConfig,
    rposp=RpospConfig,
)
