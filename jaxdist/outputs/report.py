"""The HTML report of a job."""

import json
from base64 import b64encode
from itertools import groupby

import numpy as np

from jaxdist.inference.streaming import Arrays
from jaxdist.io.atomic import write_bytes
from jaxdist.io.images import Frame, encode_image, fit_shape, resize_image
from jaxdist.outputs.clips import SUMMARY_VIDEO_FILENAME
from jaxdist.outputs.drawing import Canvas, draw_heatmap, draw_overlay
from jaxdist.outputs.events import get_event_records
from jaxdist.outputs.frame_result import FrameResult
from jaxdist.outputs.html import ReportData, Series, render_page, render_section
from jaxdist.outputs.writer import JobContext, OutputWriter
from jaxdist.sampling import get_uniform_indices

REPORT_DATA_FILENAME = "report.json"
_THUMBNAIL_ROWS, _HEATMAP_ROWS, _CHART_BAR_COUNT = 180, 360, 500
_PATH_STEP_SECONDS = 0.2


class ReportWriter(OutputWriter):
    file_pattern = r"report\.html"
    requires = ("events",)
    needs_full_size = False

    def __init__(self, context: JobContext) -> None:
        super().__init__(context)
        context.journal.encode_thumbnail = _encode_thumbnail
        context.journal.create_table("paths", ["track", "x", "y"])
        # `heat` counts each pixel's foreground frames. `backdrop` is the first frame, with its
        # `occluded` pixels replaced once they are background.
        keys = [key for key in ("heat", "backdrop", "occluded") if key in context.checkpoint]
        self._state: Arrays = {key: context.checkpoint[key].copy() for key in keys}
        self._previous_time = context.journal.last_time

    def write_frame(self, result: FrameResult) -> None:
        state, step = self._state, -(-min(result.mask.shape) // _HEATMAP_ROWS)
        foreground, shape = result.mask[::step, ::step] > 0, self._get_backdrop_shape()
        if not state:
            state["heat"], state["occluded"] = (
                np.zeros(foreground.shape, np.uint32),
                np.ones(shape, bool),
            )
            state["backdrop"] = result.frame.render_frame(shape).copy()
        state["heat"] += foreground
        scale = shape[0] / len(result.mask)
        points = [(x.track, x.centroid_x * scale, x.centroid_y * scale) for x in result.tracks]
        previous_time, self._previous_time = self._previous_time, result.frame.time
        if previous_time // _PATH_STEP_SECONDS != result.frame.time // _PATH_STEP_SECONDS:
            self.context.journal.insert("paths", points)
            if "occluded" in state and state["occluded"].any():
                from scipy import ndimage

                is_covered = ndimage.maximum_filter(resize_image(result.mask, shape), 9) > 0
                if (revealed := state["occluded"] & ~is_covered).any():
                    state["backdrop"][revealed] = result.frame.render_frame(shape)[revealed]
                    state["occluded"] &= is_covered

    def save_state(self) -> Arrays:
        return self._state

    def write_summary(self, *, final: bool) -> None:
        if not final:
            return
        context, journal, info = self.context, self.context.journal, self.context.source.info
        events, heat = journal.get_events(), self._state["heat"] / journal.frame_count
        bar_seconds = (journal.end_time - info.start) / _CHART_BAR_COUNT
        statement = "select min(time), max(share) from frames group by cast(time / ? as integer)"
        activity = journal.query(statement, bar_seconds)
        data = ReportData(
            title=info.name,
            time_range=(info.start, journal.end_time),
            events=events,
            gaps=journal.gaps,
            records=get_event_records(context),
            thumbnails=[b64encode(journal.get_thumbnail(event)).decode() for event in events],
            activity=sorted([*activity, *((gap.start, 0) for gap in journal.gaps)]),
            heatmap=b64encode(encode_image(draw_heatmap(self._state["backdrop"], heat))).decode(),
            max_heat=float(heat.max()),
            trajectories=b64encode(encode_image(self._draw_trajectories())).decode(),
            line_counts=self._get_line_counts(),
            zone_occupancy=self._get_zone_occupancy(bar_seconds),
            began=context.locate_time(0).datetime,
            time_sources=sorted({x.start_time.source for x in context.spans if x.start_time}),
            video=SUMMARY_VIDEO_FILENAME if events and "summary" in context.config.save else None,
        )
        data_path = context.directory.state_path / REPORT_DATA_FILENAME
        write_bytes(data_path, json.dumps(data._asdict()).encode())
        context.directory.write_bytes("report.html", render_page(info.name, [render_section(data)]))

    def _get_backdrop_shape(self) -> tuple[int, ...]:
        return fit_shape(self.context.source.info.shape, _HEATMAP_ROWS)

    def _draw_trajectories(self) -> Frame:
        config, backdrop = self.context.config, self._state["backdrop"]
        canvas = Canvas(backdrop // 4 * 3)
        rows = self.context.journal.query("select * from paths order by track, rowid")
        for track, points in groupby(rows, lambda row: row[0]):
            canvas.draw_path(track, [point[1:] for point in points])
        canvas = Canvas(np.asarray(canvas.image), len(backdrop) / self.context.source.info.shape[0])
        for shape in (*config.line, *config.zone):
            canvas.draw_shape(shape.points, shape.name)
        return np.asarray(canvas.image)

    def _get_line_counts(self) -> list[Series]:
        """The cumulative count of each line and direction."""
        if not (writer := self.context.writers.get("counts")):
            return []
        series, crossings = [], sorted(map(tuple, writer.get_rows()))
        for line, direction, count in writer.get_counts(final=True):
            times = [row[0] for row in crossings if row[2:4] == (line, direction)]
            points = [
                (times[index], index + 1) for index in get_uniform_indices(count, _CHART_BAR_COUNT)
            ]
            series.append((f"{line}, {direction}: {count}", points))
        return series

    def _get_zone_occupancy(self, bar_seconds: float) -> list[Series]:
        """The largest number of objects in each zone, for each bar of the chart."""
        series = []
        statement = """
            select min(time), coalesce(max(count), 0) from frames
            left join (select time, count from occupancy where zone = ?) using (time)
            group by cast(time / ? as integer) order by 1
        """
        for zone in self.context.config.zone:
            visits = [
                row for row in self.context.writers["zones"].get_rows() if row[0] == zone.name
            ]
            entry_count, seconds = (sum(visit[column] for visit in visits) for column in (2, 3))
            points = self.context.journal.query(statement, zone.name, bar_seconds).fetchall()
            series.append((f"{zone.name}: {entry_count} entries, {seconds:.1f} s", points))
        return series


def _encode_thumbnail(result: FrameResult) -> bytes:
    shape = fit_shape(result.frame.image.shape, _THUMBNAIL_ROWS)
    mask = resize_image(result.mask, shape) // 128
    return encode_image(draw_overlay(result.frame.render_frame(shape), mask))
