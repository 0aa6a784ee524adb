"""Line crossings and zone visits."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from jaxdist.analysis.counting import LineCounter, ZoneCounter
from jaxdist.config.jobs import JobConfig
from jaxdist.errors import JaxdistError
from jaxdist.inference.streaming import Arrays
from jaxdist.io.spreadsheets import format_csv_lines, write_csv
from jaxdist.outputs.frame_result import FrameResult
from jaxdist.outputs.writer import JobContext, OutputWriter
from jaxdist.video.sources import SourceInfo
from jaxdist.video.timeline import Location


class _CounterWriter(OutputWriter):
    """Runs a counter for each shape. A live job formats each completed row only once."""

    table: ClassVar[str]
    columns: ClassVar[tuple[str, ...]]
    option: ClassVar[str]
    counter_type: ClassVar[type]

    @classmethod
    def validate_options(cls, config: JobConfig, info: SourceInfo) -> None:
        if not [cls.counter_type(shape, info.shape) for shape in getattr(config, cls.option)]:
            raise JaxdistError(f"{cls.table}.csv needs at least one --{cls.option}")

    def __init__(self, context: JobContext) -> None:
        super().__init__(context)
        saved = context.checkpoint.get(self.table)
        states = {} if saved is None else json.loads(saved.tobytes())
        frame_shape, shapes = context.source.info.shape, getattr(context.config, self.option)
        self.counters = [self.counter_type(x, frame_shape, states.get(x.name)) for x in shapes]
        context.journal.create_table(self.table, ["row"])
        self._rows: list[Sequence[Any]] = []
        self._lines: list[str] = []
        self._add_rows(
            [json.loads(x) for (x,) in context.journal.query(f"select * from {self.table}")]
        )

    def write_frame(self, result: FrameResult) -> None:
        objects = result.tracks
        live_keys = set(map(str, self.context.tracker.live_tracks))
        for counter in self.counters:
            rows = counter.update(result.frame.number, result.frame.time, objects)
            ended_keys = [key for key in counter.state if key not in live_keys]
            rows += counter.get_open_rows(ended_keys)
            for key in ended_keys:
                del counter.state[key]
            self.context.journal.insert(self.table, [(json.dumps(row),) for row in rows])
            self._add_rows(rows)

    def save_state(self) -> Arrays:
        states = json.dumps({counter.name: counter.state for counter in self.counters})
        return {self.table: np.frombuffer(states.encode(), np.uint8)}

    def get_rows(self) -> list[Sequence[Any]]:
        """Every row, as if all tracks ended now."""
        return [*self._rows, *self._get_open_rows()]

    def write_summary(self, *, final: bool) -> None:
        open_rows = self._get_open_rows() if final else []
        lines = [*self._lines, *format_csv_lines(map(self._extend_row, open_rows))]
        if final:
            rows = list(map(tuple, self._rows + open_rows))
            lines = [line for _, line in sorted(zip(rows, lines, strict=True))]
        write_csv(self.context.directory, f"{self.table}.csv", self.columns, lines, has_text=True)

    def _get_open_rows(self) -> list[Sequence[Any]]:
        return [row for counter in self.counters for row in counter.get_open_rows()]

    def _add_rows(self, rows: Sequence[Sequence[Any]]) -> None:
        self._rows += rows
        self._lines += format_csv_lines(map(self._extend_row, rows)) if rows else ()

    def _extend_row(self, row: Sequence[Any]) -> Sequence[Any]:
        return row


class CountWriter(_CounterWriter):
    file_pattern = r"(counts|crossings)\.csv"
    option, counter_type = "line", LineCounter
    table = "crossings"
    columns = ("time", "frame", "line", "direction", "track", "x", "y", *Location._fields)

    def __init__(self, context: JobContext) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()
        super().__init__(context)

    def get_counts(self, *, final: bool = False) -> list[tuple[str, str, int]]:
        """Each line's name with each direction and its count. `final` adds pending crossings."""
        pending = Counter((row[2], row[3]) for row in (self._get_open_rows() if final else ()))
        keys = [(line.name, direction) for line in self.counters for direction in line.directions]
        return [(*key, self._counts[key] + pending[key]) for key in keys]

    def write_summary(self, *, final: bool) -> None:
        super().write_summary(final=final)
        columns, lines = (
            ("line", "direction", "count"),
            format_csv_lines(self.get_counts(final=final)),
        )
        write_csv(self.context.directory, "counts.csv", columns, lines, has_text=True)

    def _add_rows(self, rows: Sequence[Sequence[Any]]) -> None:
        super()._add_rows(rows)
        self._counts.update((row[2], row[3]) for row in rows)

    def _extend_row(self, row: Sequence[Any]) -> Sequence[Any]:
        return *row, *self.context.locate_time(row[0])


class ZoneWriter(_CounterWriter):
    file_pattern = r"zones\.csv"
    option, counter_type = "zone", ZoneCounter
    table, columns = "zones", ("zone", "track", "entries", "seconds", "first_time", "last_time")

    def __init__(self, context: JobContext) -> None:
        super().__init__(context)
        context.journal.create_table("occupancy", ["zone", "time", "count"])

    def write_frame(self, result: FrameResult) -> None:
        super().write_frame(result)
        rows = [(x.name, result.frame.time, x.occupancy) for x in self.counters if x.occupancy]
        self.context.journal.insert("occupancy", rows)
