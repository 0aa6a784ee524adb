"""The video with masks, tracks, lines and zones drawn on."""

from itertools import groupby

import numpy as np

from jaxdist.inference.streaming import Arrays
from jaxdist.outputs.drawing import Canvas, draw_overlay
from jaxdist.outputs.frame_result import FrameResult
from jaxdist.outputs.writer import JobContext, OutputWriter

_TRAIL_SECONDS = 2


class SegmentedVideoOutput(OutputWriter):
    """A writer that encodes frames as they come, and finishes a segment at each checkpoint."""

    def __init__(self, context: JobContext, directory_name: str) -> None:
        from jaxdist.video.segments import SegmentedVideoWriter  # Other outputs need no PyAV.

        super().__init__(context)
        self.video = SegmentedVideoWriter(
            context.work_path / directory_name, context.source.info, context.journal.last_time
        )

    def save_state(self) -> Arrays:
        self.video.finish_segment()
        return {}

    def close(self) -> None:
        self.video.discard_open_segment()


class OverlayWriter(SegmentedVideoOutput):
    file_pattern = r"overlay\.mp4"

    def __init__(self, context: JobContext) -> None:
        super().__init__(context, "overlay")
        # Rows of track, time, x and y.
        self._trail_points = context.checkpoint.get("trails", np.zeros((0, 4)))

    def write_frame(self, result: FrameResult) -> None:
        time, config = result.frame.time, self.context.config
        points = [(x.track, time, x.centroid_x, x.centroid_y) for x in result.tracks]
        recent = self._trail_points[self._trail_points[:, 1] > time - _TRAIL_SECONDS]
        self._trail_points = np.concatenate([recent, np.reshape(points, (-1, 4))])
        image = draw_overlay(result.image, result.mask)
        if points or config.line or config.zone:
            canvas = Canvas(image)
            for shape, label in zip([*config.line, *config.zone], self._get_labels(), strict=True):
                canvas.draw_shape(shape.points, label)
            for found in result.tracks:
                trail = self._trail_points[self._trail_points[:, 0] == found.track, 2:]
                canvas.draw_path(found.track, trail)
                canvas.draw_box(found)
            image = np.asarray(canvas.image)
        self.video.add_frame(time, image)

    def save_state(self) -> Arrays:
        return super().save_state() | {"trails": self._trail_points}

    def _get_labels(self) -> list[str]:
        """The running counts of each line, and then the occupancy of each zone."""
        lines, zones = (self.context.writers.get(name) for name in ("counts", "zones"))
        counts = groupby(lines.get_counts() if lines else (), lambda row: row[0])
        labels = [
            f"{name}: " + ", ".join(f"{n} {way}" for _, way, n in rows) for name, rows in counts
        ]
        return labels + [
            f"{zone.name}: {zone.occupancy}" for zone in (zones.counters if zones else ())
        ]

    def write_summary(self, *, final: bool) -> None:
        if final:
            with self.context.directory.write_file("overlay.mp4") as path:
                self.video.export(path)
