"""The writer of each `--save` value."""

from jaxdist.config.jobs import JobConfig
from jaxdist.errors import JaxdistError
from jaxdist.outputs.clips import ClipWriter, SummaryVideoWriter
from jaxdist.outputs.coco import CocoWriter
from jaxdist.outputs.counts import CountWriter, ZoneWriter
from jaxdist.outputs.event_command import EventCommandWriter, parse_command
from jaxdist.outputs.images import MaskWriter, ProbabilityWriter
from jaxdist.outputs.objects import ObjectWriter
from jaxdist.outputs.overlay import OverlayWriter
from jaxdist.outputs.report import ReportWriter
from jaxdist.outputs.tracks import MotWriter, TrackWriter
from jaxdist.outputs.writer import OutputWriter

WRITERS: dict[str, type[OutputWriter]] = {
    "masks": MaskWriter,
    "probabilities": ProbabilityWriter,
    "tracks": TrackWriter,
    "mot": MotWriter,
    "coco": CocoWriter,
    "counts": CountWriter,
    "zones": ZoneWriter,
    "overlay": OverlayWriter,
    "objects": ObjectWriter,
    "clips": ClipWriter,
    "summary": SummaryVideoWriter,
    "events": EventCommandWriter,
    "report": ReportWriter,
}
"""Writers run in this order, so the events table never names a clip that is yet to be written."""


def resolve_outputs(config: JobConfig) -> tuple[str, ...]:
    """The requested outputs and those that they require, in the order of `WRITERS`."""
    names = [config.save] if isinstance(config.save, str) else list(config.save) or ["nothing"]
    names += ["counts"] * bool(config.line) + ["zones"] * bool(config.zone)
    if config.on_event is not None:
        parse_command(config.on_event)
        names.append("events")
    for name in names:
        if name not in WRITERS:
            raise JaxdistError(f"save must be among {', '.join(WRITERS)}, not {name}")
        names += [required for required in WRITERS[name].requires if required not in names]
    return tuple(name for name in WRITERS if name in names)
