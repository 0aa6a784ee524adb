"""The table of each frame's connected components."""

from jaxdist.io.spreadsheets import format_csv_lines, format_json_lines, write_csv, write_json
from jaxdist.outputs.frame_result import FrameResult
from jaxdist.outputs.writer import JobContext, OutputWriter

_COLUMNS = ("frame", "time", "x", "y", "width", "height", "area", "centroid_x", "centroid_y")


class ObjectWriter(OutputWriter):
    file_pattern = r"objects\.(csv|json)"

    def __init__(self, context: JobContext) -> None:
        super().__init__(context)
        context.journal.create_table("objects", _COLUMNS)

    def write_frame(self, result: FrameResult) -> None:
        rows = ((result.frame.number, result.frame.time, *found) for found in result.objects)
        self.context.journal.insert("objects", rows)

    def write_summary(self, *, final: bool) -> None:
        if final:
            directory, query = self.context.directory, self.context.journal.query
            lines = format_csv_lines(query("select * from objects"))
            write_csv(directory, "objects.csv", _COLUMNS, lines)
            lines = format_json_lines(_COLUMNS, query("select * from objects"))
            write_json(directory, "objects", self.context.get_json_header(), lines)
