"""The table of events."""

from typing import Any

from jaxdist.io.spreadsheets import format_csv_lines, format_json_lines, write_csv, write_json
from jaxdist.outputs.clips import get_clip_name
from jaxdist.outputs.frame_result import FrameResult
from jaxdist.outputs.writer import JobContext, OutputWriter

EVENT_COLUMNS = (
    *("event", "start", "end", "peak", "peak_frame", "peak_share", "clip"),
    *("start_datetime", "end_datetime", "peak_datetime", "file", "offset", "time_source"),
)


def get_event_records(context: JobContext, first_index: int = 0) -> list[dict[str, Any]]:
    """The rows of events.json, from `first_index` on. `file` and `offset` are of the start."""
    records = []
    for number, event in enumerate(context.journal.get_events(first_index), first_index + 1):
        start, end, peak = map(context.locate_time, (event.start, event.end, event.peak))
        row = number, *event, get_clip_name(number, context.config)
        times = start.datetime, end.datetime, peak.datetime
        location = start.file, start.offset, start.time_source
        records.append(dict(zip(EVENT_COLUMNS, (*row, *times, *location), strict=True)))
    return records


class EventWriter(OutputWriter):
    """A live job rewrites the table at each checkpoint, so final events are formatted only once."""

    file_pattern = r"events\.(csv|json)"
    needs_full_size = False

    def __init__(self, context: JobContext) -> None:
        super().__init__(context)
        self._csv_lines: list[str] = []
        self._json_lines: list[str] = []
        self._final_count = 0
        self._format_new_events()

    def write_frame(self, result: FrameResult) -> None:
        self.context.journal.add_motion(result)

    def write_summary(self, *, final: bool) -> None:
        self._format_new_events()
        directory = self.context.directory
        write_csv(directory, "events.csv", EVENT_COLUMNS, self._csv_lines)
        write_json(directory, "events", self.context.get_json_header(), self._json_lines)

    def _format_new_events(self) -> None:
        first_index, journal = self._final_count, self.context.journal
        rows = [record.values() for record in get_event_records(self.context, first_index)]
        self._csv_lines[first_index:] = format_csv_lines(rows)
        self._json_lines[first_index:] = format_json_lines(EVENT_COLUMNS, rows)
        self._final_count = journal.event_detector.final_count
