"""The base class of output writers."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from jaxdist.analysis.tracking.tracker import Tracker
from jaxdist.config.jobs import JobConfig
from jaxdist.inference.streaming import Arrays
from jaxdist.io.results import OutputDirectory
from jaxdist.outputs.frame_result import FrameResult
from jaxdist.outputs.journal import Journal
from jaxdist.video.sources import FrameSource, SourceInfo
from jaxdist.video.timeline import FileSpan, Location, locate_time


class JobContext(NamedTuple):
    directory: OutputDirectory
    work_path: Path
    """A directory for temporary files, which is kept while the job can continue."""
    config: JobConfig
    source: FrameSource
    journal: Journal
    tracker: Tracker
    writers: dict[str, Any]
    """The job's writers, by their `--save` values."""
    checkpoint: Arrays
    """What `save_state` returned at the last checkpoint. It is empty in a new job."""
    spans: Sequence[FileSpan]

    def locate_time(self, time: float) -> Location:
        """The date and time, the file and the offset in that file, of a time in seconds."""
        return locate_time(self.spans, time)

    def get_json_header(self) -> dict[str, Any]:
        info, origin = self.source.info, self.locate_time(0)
        return {
            "input": info.name,
            "width": info.shape[1],
            "height": info.shape[0],
            "start": info.start,
            "end": self.journal.end_time,
            "began": origin.datetime,
            "time_source": origin.time_source,
            "missing": [
                {"start": start, "end": None if math.isinf(end) else end, "cause": cause}
                for start, end, cause in self.journal.gaps
            ],
        }


class OutputWriter:
    """One `--save` value. Subclass it, and add the subclass to `jaxdist.WRITERS`.

    Attributes:
        file_pattern: a regular expression for its file names, to detect earlier results.
        requires: other `--save` values that it implies.
        needs_full_size: whether it reads masks in the input's own pixels.
        context: the job's `directory`, `journal`, `source`, `config` and last `checkpoint`.
    """

    file_pattern: ClassVar[str] = ""
    requires: ClassVar[tuple[str, ...]] = ()
    needs_full_size: ClassVar[bool] = True

    def __init__(self, context: JobContext) -> None:
        self.context = context

    @classmethod
    def validate_options(cls, config: JobConfig, info: SourceInfo) -> None:
        """Called before any earlier result is replaced."""

    def write_frame(self, result: FrameResult) -> None:
        """Called for each frame, in order."""

    def save_state(self) -> Arrays:
        """Called before each checkpoint. A resumed job has these arrays in `context.checkpoint`."""
        return {}

    def write_summary(self, *, final: bool) -> None:
        """Called at the end of a run, with `final`, and after each checkpoint of a live job."""

    def close(self) -> None:
        """Called last, even if the job failed."""
