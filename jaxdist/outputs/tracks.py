"""Tracks as CSV tables, and in MOTChallenge's text format."""

from itertools import groupby

from jaxdist.analysis.trajectories import summarise_trajectory
from jaxdist.io.spreadsheets import format_csv_lines, write_csv
from jaxdist.outputs.frame_result import FrameResult
from jaxdist.outputs.writer import JobContext, OutputWriter

_COLUMNS = (
    "frame",
    "time",
    "track",
    "x",
    "y",
    "width",
    "height",
    "area",
    "centroid_x",
    "centroid_y",
)
_SUMMARY_COLUMNS = (
    "track",
    "first_time",
    "last_time",
    "distance",
    "mean_speed",
    "peak_speed",
    "unit",
)


class TrackWriter(OutputWriter):
    file_pattern = r"(tracks|track_summary)\.csv"

    def __init__(self, context: JobContext) -> None:
        super().__init__(context)
        context.journal.create_table("tracks", _COLUMNS)

    def write_frame(self, result: FrameResult) -> None:
        rows = ((result.frame.number, result.frame.time, *found) for found in result.tracks)
        self.context.journal.insert("tracks", rows)

    def write_summary(self, *, final: bool) -> None:
        if not final:
            return
        directory, query, config = (
            self.context.directory,
            self.context.journal.query,
            self.context.config,
        )
        write_csv(
            directory, "tracks.csv", _COLUMNS, format_csv_lines(query("select * from tracks"))
        )
        points = query(
            "select track, time, centroid_x, centroid_y from tracks order by track, rowid"
        )
        rows = (
            (
                track,
                *summarise_trajectory((row[1:] for row in track_rows), config.pixel_size or 1),
                config.unit or "px",
            )
            for track, track_rows in groupby(points, lambda row: row[0])
        )
        lines = format_csv_lines(rows)
        write_csv(directory, "track_summary.csv", _SUMMARY_COLUMNS, lines, has_text=True)


class MotWriter(OutputWriter):
    """MOTChallenge counts pixels from 1. Confidence, class and visibility are always 1."""

    file_pattern = r"mot\.txt"
    requires = ("tracks",)

    def write_summary(self, *, final: bool) -> None:
        if final:
            rows = self.context.journal.query(
                "select frame, track, x + 1, y + 1, width, height, 1, 1, 1, -1 from tracks"
            )
            with self.context.directory.write_file("mot.txt") as path, path.open("w") as file:
                file.writelines(",".join(map(str, row)) + "\n" for row in rows)
