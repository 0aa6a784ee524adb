"""A job's results so far, in SQLite. Rows and the checkpoint are committed together."""

import sqlite3
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import safetensors.numpy

from jaxdist.analysis.events import Event, EventDetector, merge_events
from jaxdist.analysis.tracking.tracker import MAX_MOTION_LOOKBACK_SECONDS
from jaxdist.config.jobs import EventsConfig
from jaxdist.errors import translate_errors
from jaxdist.inference.streaming import Arrays
from jaxdist.outputs.frame_result import FrameResult
from jaxdist.video.frames import Gap, merge_gaps
from jaxdist.video.sources import SourceInfo

_SCHEMA = """
begin;
create table if not exists frames (frame, time, share);
create table if not exists bursts (start, end, peak, peak_frame, peak_share, thumbnail);
create index if not exists peaks on bursts (peak_frame);
create table if not exists gaps (start, end, cause);
create index if not exists gap_starts on gaps (start);
create table if not exists checkpoint (arrays);
"""


class Journal:
    """Holds frames, gaps and motion intervals. A writer may add tables of its own."""

    def __init__(
        self, database: sqlite3.Connection, config: EventsConfig, info: SourceInfo
    ) -> None:
        self._database, self._config, self._info = database, config, info
        database.executescript(_SCHEMA)
        row = self.query("select rowid, frame, time from frames order by rowid desc").fetchone()
        self.frame_count: int = row[0] if row else 0
        self.last_number: int = row[1] if row else 0
        self.last_time: float = row[2] if row else -1
        self.gaps = merge_gaps(Gap(*row) for row in self.query("select * from gaps"))
        self.event_detector = EventDetector(config, info.start)
        for row in self.query("select start, end, peak, peak_frame, peak_share from bursts"):
            self.event_detector.add_interval(Event(*row))
        self.encode_thumbnail: Callable[[FrameResult], bytes | None] = lambda _: None
        self._open_interval: tuple[Event, FrameResult] | None = None

    @property
    def end_time(self) -> float:
        return self._info.end or round(self.last_time + 1 / self._info.fps, 6)

    def create_table(self, table: str, columns: Sequence[str]) -> None:
        self.query(f"create table if not exists {table} ({', '.join(columns)})")

    def insert(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        for row in rows:
            self.query(f"insert into {table} values ({', '.join('?' * len(row))})", *row)

    def query(self, statement: str, *values: Any) -> sqlite3.Cursor:
        return self._database.execute(statement, values)

    def add_result(self, result: FrameResult) -> None:
        self.frame_count += 1
        self.last_number, self.last_time = result.frame.number, result.frame.time
        self.insert("frames", [(self.last_number, self.last_time, result.foreground_fraction)])

    def add_gap(self, gap: Gap) -> None:
        """A live source revises the end of its last gap: while it lasts, or in the next run."""
        if self._info.is_live and self.gaps and self.gaps[-1].end > gap.start:
            last_gap = self.gaps.pop()
            self.query("delete from gaps where start >= ?", last_gap.start)
            gap = last_gap._replace(end=gap.end) if last_gap.start < gap.start else gap
        self.insert("gaps", [gap])
        first_index = max(bisect_left(self.gaps, gap) - 1, 0)
        self.gaps[first_index:] = merge_gaps([*self.gaps[first_index:], gap])

    def add_motion(self, result: FrameResult) -> None:
        """Extend or end the open motion interval."""
        time, period = result.frame.time, 1 / self._info.fps
        start, max_pause = (
            result.get_motion_start(self._config.trigger),
            max(self._config.gap, period),
        )
        if self._open_interval and (
            start is None or start - self._open_interval[0].end > max_pause
        ):
            self._close_interval()
        if start is not None:
            start = min(max(start, self.event_detector.motion_end), time)
            current = Event(
                start, time + period, time, result.frame.number, result.foreground_fraction
            )
            earlier, peak_result = self._open_interval or (current, result)
            interval = merge_events(earlier, current)._replace(start=min(earlier.start, start))
            self._open_interval = interval, result if interval.peak == time else peak_result

    def get_settled_time(self) -> float:
        """An event that ends before this time is complete, and no new event will start earlier."""
        now = max([self.end_time, *(gap.end for gap in self.gaps[-1:])])
        lookback = MAX_MOTION_LOOKBACK_SECONDS * (self._config.trigger == "motion")
        return self.event_detector.get_settled_time(now - lookback)

    def get_events(self, first_index: int = 0) -> list[Event]:
        return self.event_detector.get_events(self.end_time, first_index)

    def get_thumbnail(self, event: Event) -> bytes:
        statement = "select thumbnail from bursts where peak_frame = ?"
        return self.query(statement, event.peak_frame).fetchone()[0]

    def read_checkpoint(self) -> Arrays:
        row = self.query("select arrays from checkpoint").fetchone()
        return safetensors.numpy.load(row[0]) if row else {}

    def commit(self, checkpoint: Arrays) -> None:
        self._close_interval()
        self.query("delete from checkpoint")
        self.insert("checkpoint", [(safetensors.numpy.save(checkpoint),)])
        self._database.commit()

    def _close_interval(self) -> None:
        if self._open_interval:
            (interval, peak_result), self._open_interval = self._open_interval, None
            self.insert("bursts", [(*interval, self.encode_thumbnail(peak_result))])
            self.event_detector.add_interval(interval)


@contextmanager
def open_journal(path: Path, config: EventsConfig, info: SourceInfo) -> Iterator[Journal]:
    """Rows that are not committed by the end of the block are discarded."""
    with (
        translate_errors(path, "cannot be used", sqlite3.Error, safetensors.SafetensorError),
        closing(sqlite3.connect(path)) as database,
    ):
        yield Journal(database, config, info)
