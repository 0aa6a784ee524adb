"""The options of `segment`, declared once for Python and the command line."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from jaxdist.config.models import Refinement
from jaxdist.config.schema import Bounds, NonNegativeFloat, PositiveInt, UnitInterval, parse_value
from jaxdist.config.shapes import parse_named_shapes
from jaxdist.errors import JaxdistError

AnyPath = str | Path
Time = float | str
"""Seconds, or text such as "1:02:03.5"."""
DateTime = str | datetime
"""A datetime, or text such as "2024-03-05T21:30:00+01:00"."""
Region = Any
"""A mask image's path, a mask array, or a polygon: (x, y) vertices, or text like "0,0 9,0 9,9"."""
PositiveFloat = Annotated[float, Bounds(1e-3)]


def parse_seconds(time: Time, name: str) -> float:
    """
    >>> parse_seconds("1:02:03.5", "start"), parse_seconds(90, "start")
    (3723.5, 90.0)
    """
    try:
        parts = [float(part) for part in str(time).split(":")]
    except ValueError:
        parts = []
    if not 0 < len(parts) < 4 or not all(0 <= part < math.inf for part in parts):
        raise JaxdistError(f"{name} must be seconds or hours:minutes:seconds, not {time!r}")
    return sum(part * 60**power for power, part in enumerate(reversed(parts)))


def _normalize_start_time(value: object) -> str:
    try:
        parsed = datetime.fromisoformat(str(value)) if isinstance(value, str | date) else None
    except ValueError:
        parsed = None
    if parsed is None or not date.min.year < parsed.year < 9000:
        raise JaxdistError(f"start_time must be like 2024-03-05T21:30:00, not {value!r}")
    return parsed.isoformat()


@dataclass(frozen=True)
class _Options:
    def __post_init__(self) -> None:
        """Check each bounded or enumerated field against its annotation, and parse each time."""
        for field in fields(self):
            value, expected = getattr(self, field.name), field.type
            if value is None and field.default is None:
                continue
            if expected in (Time, Time | None):
                object.__setattr__(self, field.name, parse_seconds(value, field.name))
            expected = get_args(expected)[0] if get_origin(expected) is Union else expected
            if get_origin(expected) in (Annotated, Literal):
                object.__setattr__(self, field.name, parse_value(expected, value, field.name))


@dataclass(frozen=True)
class DetectionConfig(_Options):
    """
    Args:
        sensitivity: From 0 to 1. A higher value finds fainter objects, and more false positives.
        min_size: Remove objects of fewer pixels. Without it, masks keep every object, and an event
            needs an object that fills 1/2000 of the frame.
        watch: Regions outside which nothing counts: mask images, or polygons like "0,0 99,0 99,50".
        ignore: Regions inside which nothing counts.
    """

    sensitivity: UnitInterval = 0.5
    min_size: PositiveInt | None = None
    watch: Sequence[Region] = ()
    ignore: Sequence[Region] = ()


@dataclass(frozen=True)
class EventsConfig(_Options):
    """
    Args:
        min_length: The minimum seconds of motion in an event.
        gap: Motion that pauses for up to this many seconds stays one event.
        padding: Seconds added before and after each event.
        trigger: What makes an event: an object that travels, or any foreground object.
    """

    min_length: NonNegativeFloat = 0.25
    gap: NonNegativeFloat = 2.0
    padding: NonNegativeFloat = 0.5
    trigger: Literal["motion", "presence"] = "motion"


@dataclass(frozen=True)
class ScaleConfig(_Options):
    """
    Args:
        pixel_size: The side of a pixel, in your unit.
        unit: That unit's name, such as mm.
    """

    pixel_size: Annotated[float, Bounds(1e-30)] | None = None
    unit: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.pixel_size is None) != (self.unit is None):
            raise JaxdistError("--pixel-size and --unit go together: --pixel-size 0.2 --unit mm")


@dataclass(frozen=True)
class TrackingConfig(_Options):
    """
    Args:
        line: Count the objects that cross these lines, each like "gate=0,480 640,480".
        zone: Measure entries and dwell time in these polygons, each like "nest=0,0 99,0 99,50".
        object_count: There are exactly this many objects, which may rest and touch.
    """

    line: Sequence[Any] = ()
    zone: Sequence[Any] = ()
    object_count: Annotated[int, Bounds(1, 1000)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for option in ("line", "zone"):
            shapes = getattr(self, option)
            if not isinstance(shapes, Sequence | Mapping):
                raise JaxdistError(f"{option} must be text or a list of text, not {shapes!r}")
            object.__setattr__(self, option, parse_named_shapes(shapes, option))


@dataclass(frozen=True)
class JobConfig(EventsConfig, DetectionConfig, TrackingConfig, ScaleConfig):
    """
    Args:
        save: Any of masks, probabilities, overlay, objects, events, clips, summary, report,
            tracks, mot and coco. --line adds counts, and --zone adds zones.
        config: A TOML file of options. Those given directly override it.
        model: default, fast, adnn, glbm, or a model file.
        causal: Use only earlier frames, as a live input does.
        refine: One of the thesis's refinements, in place of the model's own.
        concatenate: Treat the inputs, or a directory's videos, as one recording.
        start_time: The date and time of the first frame, in ISO 8601. By default it is read from
            the container, EXIF data or the file name.
        start: The time of the first frame to process: seconds, or hours:minutes:seconds.
        end: The time at which to stop. For live input, the duration of this run.
        stride: Process one frame in this many.
        resolution: Run the model with the shorter side at this many pixels, from 16 to 1080.
        fps: The frame rate of input that has no timestamps. By default, 25.
        patience: The seconds for which a stationary object stays foreground: 60 by default, or inf.
        freeze: Stop updating the background this long after the start.
        empty: An image of the empty scene, to initialise the background from.
        reconnect: The seconds for which to retry when a live input is lost.
        ca_file: A PEM certificate to trust for an https or rtsps input, such as a camera's own.
        on_event: A program and its arguments, run without a shell when an event ends. It gets the
            event as JSON on its standard input.
        distributed: Divide the inputs among the processes of a multi-host launch.
        overwrite: Replace the results of an earlier run.
    """

    save: Sequence[str] = ("masks",)
    config: AnyPath | None = None
    model: AnyPath = "default"
    causal: bool = False
    refine: Refinement | None = None
    concatenate: bool = False
    start_time: DateTime | None = None
    start: Time = 0
    end: Time | None = None
    stride: PositiveInt = 1
    resolution: Annotated[int, Bounds(16, 1080)] | None = None
    fps: PositiveFloat | None = None
    patience: Annotated[float, Bounds(1e-3, math.inf)] | None = None
    freeze: Time | None = None
    empty: AnyPath | None = None
    reconnect: Annotated[float, Bounds(0, math.inf)] = 60
    ca_file: AnyPath | None = None
    on_event: str | None = None
    distributed: bool = False
    overwrite: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.start_time is not None:
            object.__setattr__(self, "start_time", _normalize_start_time(self.start_time))
        start, end = self.time_range
        if end <= start:
            raise JaxdistError(f"end ({end:g} s) must come after start ({start:g} s)")

    @property
    def time_range(self) -> tuple[float, float]:
        return float(self.start), math.inf if self.end is None else float(self.end)
